#!/usr/bin/env bash
# Claude Code leads and Codex works. Each waits for the other's mail, lock or handoff through hcc itself.
. "$(dirname "$0")/steps.sh"

hccctl up
headless claude "You are the LEAD." hccctl run --peer lead -- &
lead=$!
eventually hccctl task show 1
headless codex "You are the WORKER." hccctl run --peer worker --
wait "$lead"
keep events event tail --limit 1000
