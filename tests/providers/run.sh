#!/usr/bin/env bash
# Usage: run.sh SCENARIO SCRATCH [arguments...]
# Runs a scenario in which the real claude, codex and gemini talk to the mock model with a
# made-up key. See isolate.sh for the namespaces and the scratch layout.
. "$(dirname "$0")/isolate.sh"

export HCC_HOME=$scratch/hcc
mkdir -p "$HOME"/.{claude,codex,gemini}

export ANTHROPIC_BASE_URL=$mock_url ANTHROPIC_API_KEY=dummy-key-for-mock
export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 DISABLE_AUTOUPDATER=1 DISABLE_TELEMETRY=1 DISABLE_ERROR_REPORTING=1
cat >"$HOME/.claude.json" <<JSON
{
  "hasCompletedOnboarding": true,
  "customApiKeyResponses": {"approved": ["dummy-key-for-mock"]},
  "projects": {"$PWD": {"hasTrustDialogAccepted": true}}
}
JSON

export MOCK_API_KEY=dummy-key-for-mock
cat >"$HOME/.codex/config.toml" <<TOML
model_provider = "mock"
check_for_update_on_startup = false
features = { daemon_updates = false, plugins = false }
analytics.enabled = false
feedback.enabled = false

[model_providers.mock]
name = "mock"
base_url = "$mock_url/v1"
env_key = "MOCK_API_KEY"
wire_api = "responses"

[projects."$PWD"]
trust_level = "trusted"

[projects."$scratch/other"]
trust_level = "trusted"
TOML

export GOOGLE_GEMINI_BASE_URL=$mock_url GEMINI_API_KEY=dummy-key-for-mock GEMINI_CLI_TRUST_WORKSPACE=true
cat >"$HOME/.gemini/settings.json" <<JSON
{
  // Gemini allows comments.
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
  "privacy": {"usageStatisticsEnabled": false},
  "telemetry": {"enabled": false}
}
JSON

"$cli" "$@"
