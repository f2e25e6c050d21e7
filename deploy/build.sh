#!/usr/bin/env bash
# Builds hccd and hccctl in target/release, or with PROFILE=dev in target/debug.
set -euo pipefail
cd "$(dirname "$0")/.."

# hccctl starts for every tool call of every agent. Loading libraries and relocating would be a third of its time.
linking=()
[ "$(uname)" != Linux ] || linking=(-Ctarget-feature=+crt-static -Crelocation-model=static)
cargo build --profile "${PROFILE:-release}" --locked -p hccd
cargo rustc --profile "${PROFILE:-release}" --locked -p hccctl --bin hccctl -- ${linking[@]+"${linking[@]}"}
