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
    copilot) "$@" copilot --allow-all -p "$prompt" ;;
    opencode) "$@" opencode run "$prompt" ;;
    pi) "$@" pi --provider mock --model mock -p "$prompt" ;;
    qwen) "$@" qwen --yolo -p "$prompt" ;;
    esac </dev/null
}

# Lets the agents' shells reach the daemon and the FIFOs beside the repository, for which a real user gives approval.
open_sandboxes() {
    sed -i '1i sandbox_mode = "danger-full-access"' "$HOME/.codex/config.toml"
    export OPENCODE_PERMISSION='{"external_directory": "allow"}'
}

user() { tmux -S ../user.sock "$@"; }

# NAME COMMAND...: starts an interactive agent as the peer NAME, in the user's tmux session of that name.
interactive() {
    user new-session -d -s "$1" -x 120 -y 40 hccctl run --peer "$1" -- "${@:2}"
}

# PROVIDER PROMPT: starts one of these as the interactive peer `agent`, allowed to use its tools.
open_with() {
    case $1 in
    copilot) interactive agent copilot --experimental --allow-all -i "$2" ;;
    opencode) interactive agent opencode --prompt "$2" ;;
    pi) interactive agent pi --provider mock --model mock "$2" ;;
    qwen) interactive agent qwen --yolo -i "$2" ;;
    esac
}

# NAME TEXT: types a prompt into that session, and sends it once it is on the screen.
prompt() {
    user send-keys -t "$1" -l "$2"
    eventually prints "$2" user capture-pane -p -t "$1"
    user send-keys -t "$1" Enter
}

# Waits about a second for a command to succeed.
soon() {
    for _ in $(seq 20); do
        ! "$@" || return 0
        sleep 0.05
    done
    return 1
}

# A CLI drops what is typed while it redraws, so the text is typed until it shows.
type_again() { user send-keys C-u && user send-keys -l "$1" && soon prints "$1" user capture-pane -p; }
say() { eventually type_again "$1" && user send-keys Enter; }

# TEXT COMMAND...
prints() {
    [[ $("${@:2}") == *"$1"* ]]
}

# NAME COMMAND...: keeps the command's JSON for the test to read.
keep() {
    hccctl --json "${@:2}" >"$HOME/../$1.json" || true
}
