#!/usr/bin/env bash
# Usage: run.sh SCENARIO SCRATCH [arguments...]
# Runs a scenario in which the real agent CLIs talk to the mock model with a made-up key.
# See isolate.sh for the namespaces and the scratch layout.
. "$(dirname "$0")/isolate.sh"

export HCC_HOME=$scratch/hcc
mkdir -p "$HOME"/.{claude,codex,copilot,gemini,pi/agent,qwen}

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

export COPILOT_OFFLINE=true COPILOT_AUTO_UPDATE=false COPILOT_MODEL=mock
export COPILOT_PROVIDER_BASE_URL=$mock_url/v1 COPILOT_PROVIDER_API_KEY=dummy-key-for-mock
echo "{\"trustedFolders\": [\"$PWD\"]}" >"$HOME/.copilot/config.json"

# With a plugin, OpenCode waits for an npm install at its start. Offline, that fails at once.
export OPENCODE_DISABLE_AUTOUPDATE=1 OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_DISABLE_LSP_DOWNLOAD=1 npm_config_offline=true
mkdir -p "$HOME/.config/opencode"
cat >"$HOME/.config/opencode/opencode.json" <<JSON
{
  "model": "mock/mock",
  "share": "disabled",
  "enabled_providers": ["mock"],
  "provider": {
    "mock": {
      "npm": "@ai-sdk/openai-compatible",
      "models": {"mock": {}, "gpt-5": {}},
      "options": {"baseURL": "$mock_url/v1", "apiKey": "dummy-key-for-mock"}
    }
  }
}
JSON

export PI_OFFLINE=1 PI_TELEMETRY=0
cat >"$HOME/.pi/agent/models.json" <<JSON
{
  "providers": {
    "mock": {"baseUrl": "$mock_url/v1", "api": "openai-completions", "apiKey": "dummy-key-for-mock", "models": [{"id": "mock"}]}
  }
}
JSON

export OPENAI_BASE_URL=$mock_url/v1 OPENAI_API_KEY=dummy-key-for-mock OPENAI_MODEL=mock
cat >"$HOME/.qwen/settings.json" <<JSON
{
  "security": {"auth": {"selectedType": "openai"}},
  "general": {"enableAutoUpdate": false},
  "memory": {"enableManagedAutoMemory": false},
  "ui": {"enableFollowupSuggestions": false},
  "privacy": {"usageStatisticsEnabled": false},
  "telemetry": {"enabled": false}
}
JSON

"$cli" "$@"
