#!/usr/bin/env bash
# Installs hcc outside the checkout in each way that the manual offers, and runs the README's first example with it.
# The builds are unoptimised unless PROFILE=release. `cargo install` takes the last commit.
# Given package files, by their paths from the top of the checkout, it tests only those and builds nothing.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/needs.sh
export PROFILE=${PROFILE:-dev}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
    echo "packages.sh: $1" >&2
    exit 1
}

# Neither folder has Rust in it, and the example runs without the installers.
need_tool uv >&2
python=$(python3 -c 'import sys; print(sys.executable)')
mkdir "$scratch/programs" "$scratch/installers"
ln -s "$(command -v git)" "$(command -v sh)" "$(command -v bash)" "$scratch/programs"
ln -s "$PWD/target/tools/bin/uv" "$(command -v node)" "$(command -v npm)" "$scratch/installers"

# The example's agent is a stand-in that tries to edit a locked file through the hook that `up` installed.
example=$(awk '/^```sh$/ { inside = 1; next } inside && /^```$/ { exit } inside' README.md)
cat >"$scratch/programs/claude" <<AGENT
#!$python
import json, os, shlex, shutil, subprocess, sys
if sys.argv[1:]:
    sys.exit()
subprocess.run("hccctl lock acquire --peer other --resource a.rs".split(), check=True)
settings = json.load(open(os.path.expanduser("~/.claude/settings.json")))
hook = settings["hooks"]["PreToolUse"][0]["hooks"][0]
words = [hook["command"], *hook["args"]] if "args" in hook else shlex.split(hook["command"])
named = next(word for word in words if word.endswith("/hccctl"))
assert os.path.samefile(named, shutil.which("hccctl")), f"the hook names {named}, which was not installed"
for program in named, os.path.join(os.path.dirname(os.path.realpath(named)), "hccd"):
    assert open(program, "rb").read(4) in (b"\x7fELF", b"\xcf\xfa\xed\xfe"), f"{program} is neither ELF nor Mach-O"
edit = {"session_id": "s", "cwd": os.getcwd(), "hook_event_name": "PreToolUse", "tool_name": "Write",
        "tool_input": {"file_path": os.path.abspath("a.rs")}}
command = words if "args" in hook else ["sh", "-c", hook["command"]]
subprocess.run(command, input=json.dumps(edit), text=True, check=True)
AGENT
chmod +x "$scratch/programs/claude"

# Runs a command as a user who has nothing but a home and these programs.
# HOME PROGRAMS COMMAND...
as_user() (
    cd /
    env -i HOME="$1" HCC_HOME="$1/hcc" TMUX_TMPDIR="$1" PATH="$2:$scratch/programs" "${@:3}"
)

# HOME PREFIX
run_example() {
    git init --quiet "$1/code/my-repo"
    as_user "$1" "$2/bin" bash -ec "trap 'hccctl down' EXIT; $example" >"$1/said"
    grep -q 'was not changed: other holds a lock' "$1/said" || fail "the edit was not stopped: $(cat "$1/said")"
}

# FOLDER
check_notices() {
    local notices works=('The Rust standard library' @xterm/xterm @xterm/addon-fit preact @dagrejs/dagre SQLite ring tokio tree-sitter)
    notices=$(find "$1" -name THIRD-PARTY-NOTICES.txt)
    [ -f "$notices" ] || fail "$1 has no notices"
    [ "$(uname)" != Linux ] || works+=('The GNU C Library' 'GNU LESSER GENERAL PUBLIC LICENSE')
    for work in "${works[@]}" 'Permission is hereby granted' 'Mozilla Public License'; do
        grep -Eq "^ *$work( |,|\$)" "$notices" || fail "$notices lacks $work"
    done
}

# PREFIX
check_extras() {
    for file in man/man1/{hccd,hccctl,hccctl-lock-acquire}.1.gz bash-completion/completions/hccctl; do
        [ -s "$1/share/$file" ] || fail "$1 lacks share/$file"
    done
}

# FILE
test_package() {
    local file home prefix
    home=$(mktemp -d "$scratch/XXXXXX")
    prefix=$home/.local
    file=$home/${1##*/}
    cp "$1" "$file"
    mkdir "$prefix"
    case $file in
    *.tar.gz)
        tar -xzf "$file" -C "$prefix"
        check_extras "$prefix"
        ;;
    *.deb)
        mkdir -p "$home/var/lib/dpkg"/{info,updates}
        : >"$home/var/lib/dpkg/status"
        dpkg --root="$home" --log=/dev/null --force-not-root,depends --install "$file" >/dev/null 2>&1
        prefix=$home/usr
        check_extras "$prefix"
        ;;
    *.whl)
        as_user "$home" "$scratch/installers" uv tool install --quiet --offline --python "$python" "$file"
        ;;
    *.tgz)
        as_user "$home" "$scratch/installers" npm install -g --offline --prefix "$prefix" "$file" >/dev/null
        ;;
    *) fail "$1 is not a package" ;;
    esac
    check_notices "$prefix"
    run_example "$home" "$prefix"
    echo "${1##*/}: passed"
}

if [ $# != 0 ]; then
    for package in "$@"; do
        test_package "$package"
    done
    exit
fi

deploy/package.sh >"$scratch/built"
for kind in tar.gz whl tgz deb; do
    package=$(grep "\.$kind\$" "$scratch/built") || fail "no .$kind was built"
    test_package "$package"
done

# A repository of its own, since this one may be a shallow clone.
git init --quiet "$scratch/source"
git archive HEAD | tar -x -C "$scratch/source"
git -C "$scratch/source" add --all
git -C "$scratch/source" -c user.name=test -c user.email=test@example.com commit --quiet --no-gpg-sign --message source
# Cargo takes a checkout of its own to be unchanged, and would reuse hcc's crates from an earlier run.
cargo clean --quiet --profile "$PROFILE" -p hcc-proto -p hcc-platform -p hcc-replica -p hccd -p hccctl
cargo install --quiet --locked --profile "$PROFILE" --git "file://$scratch/source" --root "$scratch/cargo" \
    --target-dir target hccd hccctl
run_example "$scratch/home" "$scratch/cargo"
echo "cargo: passed"
