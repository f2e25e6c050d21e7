#!/usr/bin/env bash
# Two Codex terminals in two projects. The second is served by the first's server, with the first's variables.
. "$(dirname "$0")/steps.sh"

hccctl up >../up.txt
(cd ../other && hccctl up)
keep doctor-before doctor

user new-session -d -s first -x 120 -y 40 -e HCC_PEER=launched -e "HCC_ROOT=$PWD" codex "You are FIRST."
eventually prints "Trust all" user capture-pane -p -t first
trust() { user send-keys -t first 2 Enter && grep -q trusted_hash ~/.codex/config.toml; }
eventually trust
eventually prints first.txt hccctl lock list
user new-session -d -s second -x 120 -y 40 -c ../other codex "You are SECOND."
eventually prints second.txt hccctl lock list --root ../other
pgrep -fc 'codex app-server --listen' >../servers.txt

eventually prints idle hccctl peers --root ../other
keep peers peers
keep other-peers peers --root ../other
keep locks lock list
keep other-locks lock list --root ../other
keep doctor-after doctor

second=$(hccctl lock list --root ../other | awk '/second.txt/ {print $2}')
eventually pgrep -f 'hook --provider codex --wake'
woken() { prints "were woken" hccctl msg send --root ../other --from person --to "$second" --body GNIP; }
eventually woken
eventually prints "(none)" hccctl msg inbox --root ../other --peer "$second"
eventually grep -q GNIP ../requests.jsonl
