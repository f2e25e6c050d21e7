#!/usr/bin/env bash
# An interactive agent CLI sits at a permission prompt until its user allows the tool.
. "$(dirname "$0")/steps.sh"

mkdir -p "$HCC_HOME"
cat >"$HCC_HOME/config.toml" <<TOML
notify.command = ["tee", "-a", "$PWD/../calls.jsonl"]
TOML
hccctl up
case $1 in
claude)
    interactive agent claude --permission-mode default "You are the AGENT."
    question="Do you want to proceed"
    ;;
codex)
    interactive agent codex --dangerously-bypass-hook-trust "You are the AGENT."
    question="Would you like to run"
    ;;
gemini)
    interactive agent gemini -m gemini-2.5-pro -i "You are the AGENT."
    question="Allow once"
    ;;
copilot)
    interactive agent copilot -i "You are the AGENT."
    question="Do you want to run"
    ;;
opencode)
    OPENCODE_PERMISSION='{"bash": "ask"}' interactive agent opencode --prompt "You are the AGENT."
    question="Allow once"
    ;;
qwen)
    interactive agent qwen --approval-mode default -i "You are the AGENT."
    question="allow once"
    ;;
esac
eventually prints "$question" user capture-pane -p
shown_ms=$(date +%s%3N)
eventually prints permission hccctl needs
echo $(($(date +%s%3N) - shown_ms)) >../delay-ms.txt
keep needs needs
keep peers peers
keep sent msg send --from person agent GNIP
eventually test -s ../calls.jsonl

allow() { user send-keys Enter && test -e allowed.txt; }
eventually allow
eventually prints "Nothing needs you" hccctl needs
eventually grep -q GNIP ../requests.jsonl
