#!/usr/bin/env bash
# The providers in the arguments join one repository in turn. Each stays in its turn until the last has come.
. "$(dirname "$0")/steps.sh"

hccctl up
open_sandboxes
for provider in "$@"; do
    headless "$provider" "You are AGENT-$provider." hccctl run --peer "$provider" -- &
    eventually test -e "../$provider-waits"
done
keep peers peers
keep scan scan
touch ../finish
wait

keep changes change list
