#!/usr/bin/env bash
# Fuzzes each parser that is named, or all, at once, for SECONDS_EACH (600). Findings land in target/fuzz/PARSER.
set -euo pipefail
cd "$(dirname "$0")/../.."
host=$(rustc --print host-tuple)
coverage=(level=4 inline-8bit-counters pc-table trace-compares)
RUSTFLAGS="-Copt-level=1 -Cpasses=sancov-module ${coverage[*]/#/-Cllvm-args=-sanitizer-coverage-}" \
    cargo build --locked -p hcc-fuzz --target "$host" --target-dir target/fuzz

[ $# != 0 ] || set -- patches resources codes frames
# shellcheck disable=SC2016 # for the inner shell
printf '%s\n' "$@" | xargs -P 0 -n 1 bash -c '
    mkdir -p "target/fuzz/$2/corpus" && cd "target/fuzz/$2"
    PARSER=$2 "$0" -max_total_time="$1" -timeout=10 corpus 2>log
    status=$?; echo "$2: $(tail -n 1 log)"; exit $status' \
    "$PWD/target/fuzz/$host/debug/hcc-fuzz" "${SECONDS_EACH:-600}"
