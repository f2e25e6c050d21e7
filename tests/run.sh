#!/usr/bin/env bash
# Runs all tests, or those that the arguments select, as `cargo test` does. What they need is installed first where
# that is possible, and named where it is not.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/needs.sh

need_program cc build-essential
need_program git git
need_program git-lfs git-lfs
need_program curl curl
need_program python3 python3
need_program npm npm
need_program ip iproute2
need_program unshare util-linux
need_program faketime faketime
need_program pgrep procps
need_program tmux tmux
need_program zsh zsh
need_program fish fish
need_program chromium chromium
need_program openssl openssl
need_program prometheus prometheus
need_program systemd-analyze systemd
need_postgres
install_needs
need_tool grpcurl
need_tool node
# pi and Qwen Code need a newer Node.js than Debian has.
need_version nodejs 26
need_version tmux 3.2a
need_version tmux 3.5a

if [ "$(id -u)" != 0 ] && ! unshare --map-root-user --net true; then
    echo "the tests need user namespaces, to cut the agent CLIs off from the network; allow them, or run as root" >&2
    exit 1
fi
need_packages tests/providers tests/console

cargo build --workspace --locked
env -u HCC_TOKEN cargo test --workspace --locked "$@"
