#!/usr/bin/env bash
# The provider in $1 calls a daemon over TLS, as from a container, and is killed while it holds locks.
. "$(dirname "$0")/steps.sh"

host() { env -u HCC_RUNTIME_URL -u HCC_TOKEN -C ../other HCC_HOME="$HOME/../host" hccctl "$@"; }
for checkout in . ../other; do git -C "$checkout" remote add origin https://example.com/team/repo.git; done
mkdir ../host
echo 'remote.listen = "127.0.0.1:7443"' >../host/config.toml
host init
HCC_TOKEN=$(host --json token create --scope agent --name far | node -p 'JSON.parse(fs.readFileSync(0)).data.token')
export HCC_TOKEN HCC_RUNTIME_URL=https://127.0.0.1:7443 HCC_RUNTIME_CA=$HOME/../host/certificate.pem
hccctl up
open_sandboxes

headless "$1" "You are the AGENT." &
eventually test -e ../waits
eventually prints live hccctl peers
keep peers peers
keep locks lock list

# The scenario has a pid namespace of its own, so this finds only its agent.
pid=$(pgrep -af -- '--keep-aliv[e]' | awk '{print $NF; exit}')
killed_ms=$(date +%s%3N)
kill -KILL "$pid"
eventually prints "(none)" hccctl lock list
echo $(($(date +%s%3N) - killed_ms)) >../delay-ms.txt
