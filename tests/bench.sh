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
need_program npm npm
need_program pgrep procps
need_program chromium chromium
need_postgres
install_needs
need_tool jj jujutsu
need_tool node
need_packages tests/console
[ -d target/safety-net ] || npm install --silent --prefix target/safety-net cc-safety-net@2.4.5
[ -x target/hcom/bin/hcom ] || { python3 -m venv target/hcom && target/hcom/bin/pip install --quiet hcom==0.7.31; }

PROFILE=release deploy/build.sh
cargo build --release --locked -p hcc-tests
# PostgreSQL refuses to run as root, so another user must stay itself in the namespace.
own_user=()
[ "$(id -u)" = 0 ] || own_user=(--map-current-user --keep-caps)
# shellcheck disable=SC2016 # for the inner shell
SAFETY_NET="$PWD/target/tools/bin/node $PWD/target/safety-net/node_modules/.bin/cc-safety-net" JJ=$PWD/target/tools/bin/jj \
    NODE=$PWD/target/tools/bin/node HCOM=$PWD/target/hcom/bin/hcom unshare "${own_user[@]}" --net \
    sh -c 'ip link set lo up && exec "$@"' - target/release/hcc-bench "$@"
