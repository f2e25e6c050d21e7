#!/usr/bin/env bash
# Checks the GitHub Actions workflows without running them. actionlint also passes their scripts to shellcheck.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/needs.sh

need_tool actionlint
target/tools/bin/actionlint .github/workflows/*.yml
