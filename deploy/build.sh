#!/usr/bin/env bash
# Builds hccd and hccctl in target/release, or with PROFILE=dev in target/debug.
set -euo pipefail
cd "$(dirname "$0")/.."

# One run of cargo builds both, so that each crate that they share is compiled once.
[ "$(uname)" != Linux ] || export RUSTC_WORKSPACE_WRAPPER=$PWD/deploy/rustc-wrapper.sh
cargo build --profile "${PROFILE:-release}" --locked -p hccd -p hccctl
