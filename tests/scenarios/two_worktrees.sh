#!/usr/bin/env bash
# Claude Code and Codex each edit in a worktree of their own. Their scripts take turns through the FIFOs.
. "$(dirname "$0")/steps.sh"

mkfifo ../first-edited ../second-edited
printf 'top\n2\n3\n4\nbottom\n' >clean.txt
git add . && git commit -qm clean
git worktree add -q ../one && git worktree add -q ../two
hccctl up
open_sandboxes

(cd ../one && headless claude "You are the FIRST." hccctl run --peer first --) &
first=$!
read -r <../first-edited
(cd ../two && headless codex "You are the SECOND." hccctl run --peer second --)
wait "$first"

keep conflicts conflicts
