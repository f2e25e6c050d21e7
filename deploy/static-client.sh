#!/bin/sh
# Runs rustc for cargo, and links hccctl statically. That program starts for every tool call of every agent, and loading
# libraries and relocating would be a third of its time.
[ "${CARGO_BIN_NAME:-}" != hccctl ] || set -- "$@" -Ctarget-feature=+crt-static -Crelocation-model=static
exec "$@"
