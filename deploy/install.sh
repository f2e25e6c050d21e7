#!/usr/bin/env bash
# Builds hccd and hccctl, installs them in PREFIX/bin (default ~/.local/bin), and runs `hccctl up` in REPO.
set -euo pipefail

fail() {
    echo "install.sh: $1" >&2
    exit "${2:-1}"
}

[[ $# = 1 && $1 != -* ]] || fail "usage: [PREFIX=DIR] $0 REPO" 2
[ -d "$1" ] || fail "$1 is not a directory" 2
command -v cargo >/dev/null || fail "cargo is missing; install Rust from https://rustup.rs"
command -v cc >/dev/null || fail "a C compiler is missing; on Debian: apt-get install build-essential"

repo=$(cd "$1" && pwd)
mkdir -p "${PREFIX:-$HOME/.local}/bin"
bin=$(cd "${PREFIX:-$HOME/.local}/bin" && pwd)
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-target}
PROFILE=release deploy/build.sh

# By renaming, so that a running agent's hook never meets half a file.
for program in hccd hccctl; do
    install -m 755 "$target/release/$program" "$bin/$program.new"
    mv -f "$bin/$program.new" "$bin/$program"
done
echo "installed hccd and hccctl in $bin"

cd "$repo"
# A daemon from an earlier install makes way. Its locks are on disk.
"$bin/hccctl" down >/dev/null
"$bin/hccctl" --root . up
[ "$(command -v hccctl)" = "$bin/hccctl" ] || echo "add $bin to the front of your PATH to use hccctl by name"
