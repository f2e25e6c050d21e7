#!/usr/bin/env bash
# An interactive Claude Code, started through its shim, sits idle with half a line typed.
. "$(dirname "$0")/steps.sh"

mkfifo ../go
hccctl up
hccctl shim install
HCC_PEER=sleeper user new-session -d -x 120 -y 40 'bash -ic "claude --permission-mode acceptEdits --allowedTools Bash -- READY; echo exit code \$?; read"'
stops() { [ "$(hccctl --json peers | grep -c '"status": "idle"')" = "$1" ]; }
eventually prints "done" hccctl peer tail sleeper
eventually stops 1
user send-keys -l "half typed"
eventually prints "half typed" user capture-pane -p

# The turn that this starts lasts until all twenty are sent.
for number in $(seq 20); do
    keep "sent-$number" msg send --from person --to sleeper --body "GNIP-$number."
done
echo >../go
eventually prints "(none)" hccctl msg inbox --peer sleeper
eventually stops 2
user capture-pane -p >../screen.txt
keep events event tail --limit 1000
keep terminals peer list

# A headless run exits, though its settings name the waker too.
headless claude "Say done."

user send-keys C-u
user send-keys -l /exit
eventually prints "/exit" user capture-pane -p
user send-keys Enter
eventually prints "exit code 0" user capture-pane -p
keep terminals-at-the-end peer list
