#!/usr/bin/env bash
# The turn that mail starts in an interactive Claude Code fails with a rate limit.
. "$(dirname "$0")/steps.sh"

hccctl up
interactive agent env CLAUDE_CODE_MAX_RETRIES=0 claude "You are the AGENT."
eventually prints "done" user capture-pane -p
eventually prints idle hccctl peers
keep first msg send --from person agent FIRST-GNIP
eventually prints error hccctl needs
keep needs needs
keep unread msg inbox --peer agent
keep second msg send --from person agent SECOND-GNIP

prompt agent "Please go on."
eventually prints "Nothing needs you" hccctl needs
eventually grep -q SECOND-GNIP ../requests.jsonl
eventually prints "(none)" hccctl msg inbox --peer agent
