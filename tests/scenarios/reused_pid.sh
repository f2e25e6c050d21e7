#!/usr/bin/env bash
# Runs as pid 1 of a namespace of its own, where the next pid can be chosen. A holder dies while the daemon is down,
# and another process gets its pid.
set -euo pipefail

sleep 600 &
holder=$!
hccctl join --peer holder --pid "$holder" >/dev/null
hccctl lock acquire --peer holder --resource src --ttl 1d >/dev/null
hccctl down >/dev/null
kill -9 "$holder"
wait "$holder" 2>/dev/null || true

# Start times count in hundredths of a second, which no real reuse of a pid fits into.
read -r killed_at _ </proc/uptime
while read -r now _ </proc/uptime && [ "$now" = "$killed_at" ]; do :; done
echo $((holder - 1)) >/proc/sys/kernel/ns_last_pid
sleep 600 &
[ $! = "$holder" ]

hccctl lock acquire --peer next --resource src >/dev/null
hccctl --json peers
