#!/usr/bin/env bash
# Fuzzes each parser that is named, or all, at once, for SECONDS_EACH (600). Findings land in target/fuzz/PARSER.
set -euo pipefail
cd "$(dirname "$0")/../.."
host=$(rustc --print host-tuple)
coverage=(level=4 inline-8bit-counters pc-table trace-compares)
RUSTFLAGS="-Copt-level=1 -Cpasses=sancov-module ${coverage[*]/#/-Cllvm-args=-sanitizer-coverage-}" \
    cargo build --locked -p hcc-fuzz --target "$host" --target-dir target/fuzz

[ $# != 0 ] || set -- patches resources codes frames plans shell

# Text with a grammar needs examples to start from.
mkdir -p target/fuzz/{plans,shell}/corpus
cat tests/fixtures/{shell,work}-lines.txt | grep -v '^#' | split -l 1 -a 3 - target/fuzz/shell/corpus/seed
printf '[[tasks]]\nkey = "%s"\ntitle = "t"\n%s\n' a 'to = "x"' b 'after = ["a", "#1"]' c 'parent = "b"' \
    >target/fuzz/plans/corpus/toml
echo '{"tasks": [{"key": 1, "title": "t", "parent": 2}, {"key": 2, "title": "t", "after": [3]}, {"key": 3, "title": "t"}]}' \
    >target/fuzz/plans/corpus/json

# shellcheck disable=SC2016 # for the inner shell
printf '%s\n' "$@" | xargs -P 0 -n 1 bash -c '
    mkdir -p "target/fuzz/$2/corpus" && cd "target/fuzz/$2"
    env -i HOME=/ PARSER="$2" unshare --map-root-user "$0" -max_total_time="$1" -timeout=10 corpus 2>log
    status=$?; echo "$2: $(tail -n 1 log)"; exit $status' \
    "$PWD/target/fuzz/$host/debug/hcc-fuzz" "${SECONDS_EACH:-600}"
