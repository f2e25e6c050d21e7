#!/usr/bin/env bash
# Fills a small file system under the daemon. It runs in a mount namespace of its own.
set -eu
mkdir "$HCC_HOME"
mount -t tmpfs -o size=8m tmpfs "$HCC_HOME"
trap 'hccctl down >/dev/null' EXIT
head -c 4000000 /dev/zero >"$HCC_HOME/ballast"
daemon=$(hccctl --json up | sed -n 's/.*"pid": \([0-9]*\).*/\1/p')
hccctl lock acquire --peer a --resource src >/dev/null

acknowledged=0
while head -c 50000 /dev/zero | tr '\0' x | hccctl msg send --peer a --to a --body - >/dev/null 2>../error; do
    acknowledged=$((acknowledged + 1))
done
grep -q 'the disk is full' ../error
stored() { hccctl msg inbox --peer a --limit 1000 | grep -c '^  > x'; }
test "$acknowledged" -gt 0
test "$(stored)" = "$acknowledged"
hccctl lock list | grep -q src
hccctl backup ../elsewhere.db >/dev/null

# Even a crash now loses nothing.
kill -KILL "$daemon"
test "$(stored)" = "$acknowledged"

rm "$HCC_HOME/ballast"
hccctl msg send --peer a --to a --body x >/dev/null
test "$(stored)" = $((acknowledged + 1))
hccd check >/dev/null
echo passed
