#!/usr/bin/env bash
# Builds the packages for this machine in target/packages, and prints their paths. PROFILE=dev skips optimising.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/needs.sh

profile=${PROFILE:-release}
target=${CARGO_TARGET_DIR:-target}
tools=$target/tools/packing
[ -x "$tools/bin/pip" ] || python3 -m venv "$tools" >&2
"$tools/bin/pip" install --quiet --disable-pip-version-check --requirement deploy/requirements.txt >&2
# The notices quote the licences of the console's packages.
need_packages daemon/console >&2
HCC_REQUIRE_CONSOLE=1 deploy/build.sh

man_pages=$(mktemp -d)
trap 'rm -rf "$man_pages"' EXIT
cargo run --quiet --locked -p hccctl --example man_pages -- "$man_pages"
"$tools/bin/python" deploy/pack.py "$target/${profile/#dev/debug}" "$man_pages" "$target/packages"
