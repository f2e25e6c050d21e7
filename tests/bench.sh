#!/usr/bin/env bash
# Times the release binaries, built as deploy/install.sh builds them. Arguments select parts of the benchmark.
# It exits 1 if a target is missed.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo build --release --locked -p hccd -p hccctl
cargo run --release --locked -p hcc-tests --bin hcc-bench -- "$@"
