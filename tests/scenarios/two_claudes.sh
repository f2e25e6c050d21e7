#!/usr/bin/env bash
# Runs inside providers/run_claude.sh, with the path of the real Claude Code as its argument. Two agents start as
# people start them; the mock model's script makes them take turns through the FIFOs.
set -euo pipefail
claude=$1
export HCC_HOME=$HOME/../hcc

mkfifo ../held ../asked ../mailed ../finished
mkdir -p "$HOME/.claude"
hccctl up

agent() {
    "$claude" -p "$1" --permission-mode acceptEdits --allowedTools Bash </dev/null
}
agent "You are the HOLDER." &
holder=$!
read -r <../held
hccctl --json peers >../peers-while-held.json
agent "You are the WRITER."
echo >../finished
wait "$holder"

hccctl --json lock list >../locks-at-the-end.json
hccctl --json peers >../peers-at-the-end.json
hccctl down
