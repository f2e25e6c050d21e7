#!/usr/bin/env bash
# Builds the last release from git history, and tests the upgrade from it. It needs a clone with that history.
set -euo pipefail
cd "$(dirname "$0")/.."

release=19efa00
folder=$PWD/target/release-$release
if [ ! -x "$folder/target/debug/hccctl" ]; then
    mkdir -p "$folder"
    git archive $release | tar -x -C "$folder"
    (cd "$folder" && cargo build --locked -p hccd -p hccctl \
        --config 'profile.dev.package.libsqlite3-sys.opt-level=0')
fi
RELEASED_BUILD=$folder/target/debug tests/run.sh --test e2e -- --ignored upgrade::
