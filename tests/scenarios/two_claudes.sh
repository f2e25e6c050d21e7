#!/usr/bin/env bash
# Two agents start as people start them. The mock model's script makes them take turns through the FIFOs.
. "$(dirname "$0")/steps.sh"

mkfifo ../held ../asked ../mailed ../finished
hccctl up

headless claude "You are the HOLDER." &
holder=$!
read -r <../held
keep peers-while-held peers
keep scan scan
headless claude "You are the WRITER."
echo >../finished
wait "$holder"

keep locks-at-the-end lock list
keep peers-at-the-end peers
