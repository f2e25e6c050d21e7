#!/usr/bin/env bash
# The provider in $1 meets a lock, and has mail waiting.
. "$(dirname "$0")/steps.sh"

hccctl up
hccctl lock acquire --peer holder --resource src --reason "moving the parser"
hccctl join --peer agent
hccctl msg send --from holder --to agent --body GNIP

headless "$1" "You are the AGENT." hccctl run --peer agent --

keep events event tail --limit 1000
keep changes change list
keep peers peers
keep unread msg inbox --peer agent
