#!/usr/bin/env bash
# Two agents of the provider in $1. The owner edits a file and waits, and the other then tries to overwrite it.
. "$(dirname "$0")/steps.sh"

mkfifo ../edited ../finished
hccctl up
open_sandboxes

headless "$1" "You are the OWNER." hccctl run --peer owner -- &
owner=$!
read -r <../edited
headless "$1" "You are the OTHER." hccctl run --peer other --
echo >../finished
wait "$owner"

keep changes change list
