#!/usr/bin/env bash
# Times the release binaries beside their baselines, cut off from the network. Arguments select parts of the
# benchmark. It exits 1 if a target is missed.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/needs.sh

need_program etcd etcd-server
need_program curl curl
need_program tmux tmux
need_program ip iproute2
python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
install_needs
[ -x target/hcom/bin/hcom ] || { python3 -m venv target/hcom && target/hcom/bin/pip install --quiet hcom==0.7.31; }

PROFILE=release deploy/build.sh
cargo build --release --locked -p hcc-tests
# shellcheck disable=SC2016 # for the inner shell
HCOM=$PWD/target/hcom/bin/hcom unshare --map-root-user --net \
    sh -c 'ip link set lo up && exec "$@"' - target/release/hcc-bench "$@"
