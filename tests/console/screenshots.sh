#!/usr/bin/env bash
# Saves pictures of the console in the folder $1, from a scratch home. Run tests/run.sh first.
set -euo pipefail
pictures=$(realpath "$1")
cd "$(dirname "$0")/../.."
scratch=$(mktemp -d)
git init --quiet --initial-branch main "$scratch/compiler"
printf '[user]\nname = test\nemail = test@example.com\n' >"$scratch/.gitconfig"
# shellcheck disable=SC2016 # for the inner shell
env -i -C "$scratch/compiler" HOME="$scratch" HCC_HOME="$scratch/hcc" PATH="$PWD/target/debug:/usr/bin:/bin" \
    unshare --map-root-user --uts bash -c \
    'trap "hccctl down; tmux -S \$HCC_HOME/tmux.sock kill-server" EXIT; hostname laptop; "$@"' - \
    "$PWD/target/tools/bin/node" "$PWD/tests/console/screenshots.js" "$pictures"
rm -rf "$scratch"
