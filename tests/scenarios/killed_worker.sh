#!/usr/bin/env bash
# A Claude Code is killed in the middle of a task, and an idle one finishes that.
. "$(dirname "$0")/steps.sh"

hccctl up
hccctl task create Port the lexer
mkfifo ../go
interactive first claude --permission-mode acceptEdits --allowedTools Bash -- "You are FIRST."
eventually prints first hccctl task list
interactive second claude --permission-mode acceptEdits --allowedTools Bash -- "You are SECOND."
eventually prints "done" user capture-pane -p -t second

kill -9 "$(user display -p -t first '#{pane_pid}')"
eventually prints owner_gone hccctl needs
keep needs needs
echo >../go
eventually prints "(none)" hccctl task list
keep task task show 1
keep needs-at-the-end needs
