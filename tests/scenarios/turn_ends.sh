#!/usr/bin/env bash
# The provider in $1 has a turn that fails, one that its user interrupts, and then a new session in the same terminal.
. "$(dirname "$0")/steps.sh"

# OpenCode needs the key twice.
interrupt() { user send-keys Escape && soon prints '"status": "idle"' hccctl --json peers; }

hccctl up
open_sandboxes
open_with "$1" "You are the AGENT."
eventually prints error hccctl needs
keep failed peers

say "Please go on."
eventually test -e ../sleeps
keep working peers
eventually interrupt

say /new
has_cleared() { ! prints "Please go on." user capture-pane -p; }
eventually has_cleared
say "You are the SUCCESSOR."
eventually prints ALL-DONE user capture-pane -p
keep peers peers
keep locks lock list
