# shellcheck shell=bash
# What the scenarios with real agent CLIs share. They run inside providers/run.sh, whose time limit ends any wait.
set -euo pipefail

eventually() {
    echo "waiting for: $*" >&2
    until "$@" >/dev/null 2>&1; do sleep 0.05; done
}

# PROVIDER PROMPT [LAUNCHER...]
headless() {
    local provider=$1 prompt=$2
    shift 2
    case $provider in
    claude) "$@" claude -p "$prompt" --permission-mode acceptEdits --allowedTools Bash mcp__hcc ;;
    codex) "$@" codex exec --dangerously-bypass-hook-trust "$prompt" ;;
    gemini) "$@" gemini -m gemini-2.5-pro --yolo -p "$prompt" ;;
    esac </dev/null
}

# TEXT COMMAND...
prints() {
    [[ $("${@:2}") == *"$1"* ]]
}

# NAME COMMAND...: keeps the command's JSON for the test to read.
keep() {
    hccctl --json "${@:2}" >"$HOME/../$1.json" || true
}
