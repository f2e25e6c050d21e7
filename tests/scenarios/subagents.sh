#!/usr/bin/env bash
# One Claude Code starts two subagents, which take turns through the FIFOs.
. "$(dirname "$0")/steps.sh"

mkfifo ../edited ../finished
hccctl up
headless claude "You are the PARENT." hccctl run --peer parent --
keep changes change list
