#!/usr/bin/env bash
# Installs hcc outside the checkout in each way that the README offers, and runs the README's first example with it.
# The builds are unoptimised unless PROFILE=release. `cargo install` takes the last commit.
set -euo pipefail
cd "$(dirname "$0")/.."
export PROFILE=${PROFILE:-dev}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

{ read -r tarball && read -r deb; } < <(deploy/package.sh)
mkdir -p "$scratch/tarball" "$scratch/deb/var/lib/dpkg"/{info,updates}
tar -xzf "$tarball" -C "$scratch/tarball"
: >"$scratch/deb/var/lib/dpkg/status"
PATH=$PATH:/usr/sbin:/sbin dpkg --root="$scratch/deb" --log=/dev/null --force-not-root,depends --install "$deb" >/dev/null 2>&1
for file in man/man1/{hccd,hccctl,hccctl-lock-acquire}.1.gz bash-completion/completions/hccctl; do
    test -s "$scratch/deb/usr/share/$file"
    test -s "$scratch/tarball/share/$file"
done
# A repository of its own, since this one may be a shallow clone.
git init --quiet "$scratch/source"
git archive HEAD | tar -x -C "$scratch/source"
git -C "$scratch/source" add --all
git -C "$scratch/source" -c user.name=test -c user.email=test@example.com commit --quiet --no-gpg-sign --message source
cargo install --quiet --locked --profile "$PROFILE" --git "file://$scratch/source" --root "$scratch/cargo" \
    --target-dir target hccd hccctl

# The example's agent is a stand-in that tries to edit a locked file through the hook that `up` installed.
# shellcheck disable=SC2016 # backticks
example=$(sed -n '/^```sh$/,/^```$/{/^```$/q;/^```/d;p}' README.md)
mkdir "$scratch/programs"
ln -s "$(command -v git)" "$(command -v sh)" "$(command -v bash)" "$scratch/programs"
cat >"$scratch/programs/claude" <<AGENT
#!$(python3 -c 'import sys; print(sys.executable)')
import json, os, subprocess
subprocess.run("hccctl lock acquire --peer other --resource a.rs".split(), check=True)
settings = json.load(open(os.path.expanduser("~/.claude/settings.json")))
hook = settings["hooks"]["PreToolUse"][0]["hooks"][0]
edit = {"session_id": "s", "cwd": os.getcwd(), "hook_event_name": "PreToolUse", "tool_name": "Write",
        "tool_input": {"file_path": os.path.abspath("a.rs")}}
command = [hook["command"], *hook["args"]] if "args" in hook else ["sh", "-c", hook["command"]]
subprocess.run(command, input=json.dumps(edit), text=True, check=True)
AGENT
chmod +x "$scratch/programs/claude"
for prefix in deb/usr tarball cargo; do
    home=$scratch/home-${prefix%/*}
    git init --quiet "$home/code/my-repo"
    env -i -C / HOME="$home" HCC_HOME="$home/hcc" PATH="$scratch/$prefix/bin:$scratch/programs" \
        bash -ec "trap 'hccctl down' EXIT; $example" >"$scratch/said"
    grep -q 'was not changed: other holds a lock' "$scratch/said"
    echo "$prefix: passed"
done
