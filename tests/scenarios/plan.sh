#!/usr/bin/env bash
# The three agent CLIs, all interactive, work through ../plan.json with no keystroke.
. "$(dirname "$0")/steps.sh"

hccctl up
interactive claude claude --permission-mode acceptEdits --allowedTools Bash -- "You are CLAUDE."
interactive codex codex --dangerously-bypass-hook-trust "You are CODEX."
interactive gemini gemini -m gemini-2.5-pro --yolo -i "You are GEMINI."
are_idle() { [ "$(hccctl peers | grep -c idle)" = 2 ]; }
eventually are_idle
eventually pgrep -f 'task next --wait'

hccctl task load --peer lead ../plan.json
eventually prints "(none)" hccctl task list
keep events event tail --limit 10000
keep tasks task list --all
keep told msg inbox --peer lead --limit 100
