#!/usr/bin/env bash
# The provider in $1 sits idle in its terminal with half a line typed, and gets mail.
. "$(dirname "$0")/steps.sh"

hccctl up
open_with "$1" "You are the AGENT."
eventually prints READY-NOW user capture-pane -p
eventually prints '"status": "idle"' hccctl --json peers
user send-keys -l "half typed"
eventually prints "half typed" user capture-pane -p

# The waker may take a moment to connect, and then finds the mail.
hccctl msg send --from person agent GNIP
eventually prints GOT-IT user capture-pane -p
eventually prints "(none)" hccctl msg inbox --peer agent
user capture-pane -p >../screen.txt
keep peers peers
keep status status
