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

# After a new session has been opened, a turn for mail must be one that the user sees.
say "$([ "$1" = pi ] && echo /new || echo /clear)"
has_cleared() { ! prints GOT-IT user capture-pane -p; }
eventually has_cleared
if [ "$1" = copilot ]; then
    # It sends no hook before the next prompt.
    has_no_waker() { ! pgrep -f -- --wake; }
    eventually has_no_waker
    keep sent msg send --from person agent GNOP
    say "Go on."
else
    eventually pgrep -f -- --wake
    keep sent msg send --from person agent GNOP
fi
eventually prints SEEN-TOO user capture-pane -p
