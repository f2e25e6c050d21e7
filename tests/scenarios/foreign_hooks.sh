#!/usr/bin/env bash
# Copilot has none of hcc's hooks, but the project has those for Claude Code, which Copilot runs too.
. "$(dirname "$0")/steps.sh"

hccctl init
CLAUDE_CONFIG_DIR=$PWD/.claude hccctl install-hooks --provider claude
hccctl lock acquire --peer holder --resource src
headless copilot "You are the AGENT."

keep peers peers
