#!/usr/bin/env bash
# Two agents of the provider in $1. The owner edits a file and waits, and the other then tries to overwrite it.
. "$(dirname "$0")/steps.sh"

mkfifo ../edited ../finished
hccctl up
# Codex's sandbox would keep its shell from the FIFOs and from the undo, for which a real user gives approval.
[ "$1" != codex ] || sed -i '1i sandbox_mode = "danger-full-access"' "$HOME/.codex/config.toml"

headless "$1" "You are the OWNER." hccctl run --peer owner -- &
owner=$!
read -r <../edited
headless "$1" "You are the OTHER." hccctl run --peer other --
echo >../finished
wait "$owner"

keep changes change list
