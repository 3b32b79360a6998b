#!/usr/bin/env bash
# What each agent is asked to do. `scripts/record-logs` runs this in namespaces of its own, with the agent's name and a
# scratch folder. Each scene has a tool call, and whichever of a resume, a subagent and a fork the agent can do unattended.
set -euo pipefail

ip link set lo up
mount --bind "$2" /mnt
export HOME=/mnt/ada
mkdir -p ~/shop /mnt/model
cd ~/shop

: >/mnt/model/steps
directed /mnt/model &
started=($!)
trap 'kill "${started[@]}" 2>/dev/null || true' EXIT
until [ -s /mnt/model/url ]; do sleep 0.1; done
url=$(cat /mnt/model/url)
SPINE_HOME=/mnt/spine spine import --watch >/mnt/watch.log 2>&1 &
watcher=$!
started+=("$watcher")

# The model's next steps. The last argument, if given, must be in the request.
calls() { printf '{"tool": "%s", "args": %s, "cue": "%s"}\n' "$1" "$2" "${3:-}" >>/mnt/model/steps; }
says() { printf '{"text": "%s", "cue": "%s"}\n' "$1" "${2:-}" >>/mnt/model/steps; }
put() { mkdir -p "$(dirname ~/"$1")" && cat >~/"$1"; }
run() { timeout 300 "$@" >>/mnt/agent.log 2>&1; }

openclaw_scene() {
  put .openclaw/openclaw.json <<END
{"update": {"checkOnStart": false}, "tools": {"toolSearch": false}, "plugins": {"enabled": false}, "discovery": {"mdns": {"mode": "off"}},
 "gateway": {"mode": "local", "bind": "loopback", "auth": {"mode": "token", "token": "dummy"}},
 "models": {"providers": {"mock": {"baseUrl": "$url", "apiKey": "dummy", "api": "anthropic-messages",
                                   "models": [{"id": "claude-sonnet-4-5", "name": "mock"}]}}},
 "agents": {"defaults": {"heartbeat": {"every": "0m"}, "model": {"primary": "mock/claude-sonnet-4-5"}}}}
END
  openclaw gateway run >/mnt/gateway.log 2>&1 &
  local gateway=$!
  started+=("$gateway")
  timeout 300 sh -c 'until grep -q "\[gateway\] ready" /mnt/gateway.log; do sleep 1; done'
  # The output is long enough to be stored compressed.
  calls exec '{"command": "yes basket | head -n 400"}'
  says Counted.
  run openclaw agent --agent main --message "Count the basket"
  calls sessions_spawn '{"task": "Look around"}'
  run openclaw agent --agent main --message "Once more"
  # The subagent answers, and its parent is told.
  timeout 120 sh -c 'until sed -n 6p /mnt/model/served | grep -q .; do sleep 1; done'
  sleep 5
  run openclaw gateway call sessions.reset --timeout 120000 --params '{"key": "agent:main:main"}'
  run openclaw agent --agent main --message "Another way"
  kill "$gateway"
  wait "$gateway" || true
}

gemini_scene() {
  export GOOGLE_GEMINI_BASE_URL=$url GEMINI_API_KEY=dummy GEMINI_MODEL=gemini-2.5-pro GEMINI_CLI_TRUST_WORKSPACE=true
  put .gemini/settings.json <<END
{"security": {"auth": {"selectedType": "gemini-api-key"}}, "general": {"maxAttempts": 1, "enableAutoUpdate": false},
 "privacy": {"usageStatisticsEnabled": false}}
END
  calls run_shell_command '{"command": "echo basket"}'
  says Counted.
  run gemini --yolo -p "Count the basket"
  calls invoke_agent '{"agent_name": "generalist", "prompt": "Look around"}'
  calls complete_task '{"result": {"response": "Looked."}}'
  run gemini --yolo --resume latest -p "Once more"
}

opencode_scene() {
  export OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_DISABLE_AUTOUPDATE=1 OPENCODE_DISABLE_DEFAULT_PLUGINS=1
  put .config/opencode/opencode.json <<END
{"model": "anthropic/claude-sonnet-4-5",
 "provider": {"anthropic": {"options": {"baseURL": "$url/v1", "apiKey": "dummy"}},
              "google": {"options": {"baseURL": "$url/v1beta", "apiKey": "dummy"}}}}
END
  calls bash '{"command": "echo basket", "description": "Count"}'
  says Counted.
  run opencode run "Count the basket"
  calls task '{"description": "Look", "prompt": "Look around", "subagent_type": "general"}'
  run opencode run --continue "Once more"
  run opencode run --continue --fork -m google/gemini-2.5-pro "Another way"
}

pi_scene() {
  export PI_OFFLINE=1
  put .pi/agent/models.json <<END
{"providers": {"anthropic": {"baseUrl": "$url", "apiKey": "dummy"}, "google": {"baseUrl": "$url/v1beta", "apiKey": "dummy"}}}
END
  calls bash '{"command": "echo basket"}'
  says Counted.
  run pi --model anthropic/claude-sonnet-4-5 -p "Count the basket"
  run pi --model anthropic/claude-sonnet-4-5 --continue -p "Once more"
  run pi --model google/gemini-2.5-pro --fork ~/.pi/agent/sessions/*/*.jsonl -p "Another way"
}

qwen_scene() {
  export ANTHROPIC_BASE_URL=$url ANTHROPIC_API_KEY=dummy ANTHROPIC_MODEL=claude-sonnet-4-5
  export GOOGLE_GEMINI_BASE_URL=$url GEMINI_API_KEY=dummy GEMINI_MODEL=gemini-2.5-pro
  put .qwen/settings.json <<END
{"security": {"auth": {"selectedType": "anthropic"}}, "general": {"enableAutoUpdate": false},
 "privacy": {"usageStatisticsEnabled": false}}
END
  calls run_shell_command '{"command": "echo basket"}'
  says Counted.
  run qwen --yolo -p "Count the basket"
  calls agent '{"description": "Look", "prompt": "Look around", "subagent_type": "general-purpose", "run_in_background": false}'
  run qwen --yolo --continue -p "Once more"
  run qwen --yolo --continue --fork-session --auth-type gemini -m gemini-2.5-pro -p "Another way"
}

copilot_scene() {
  export COPILOT_OFFLINE=true COPILOT_AUTO_UPDATE=false COPILOT_PROVIDER_API_KEY=dummy
  export COPILOT_PROVIDER_BASE_URL=$url COPILOT_PROVIDER_TYPE=anthropic COPILOT_MODEL=claude-sonnet-4-5
  calls bash '{"command": "echo basket", "description": "Count"}'
  says Counted.
  run copilot --yolo -p "Count the basket"
  calls task '{"description": "Look", "prompt": "Look around", "agent_type": "general-purpose", "name": "look", "mode": "sync"}'
  run copilot --yolo --continue -p "Once more"
  export COPILOT_PROVIDER_BASE_URL=$url/v1 COPILOT_PROVIDER_TYPE=openai COPILOT_MODEL=gpt-5.5 COPILOT_PROVIDER_WIRE_API=responses
  run copilot --yolo -p "Another way"
}

# It resumes a session only in a terminal.
cline_scene() {
  put .cline/data/settings/providers.json <<END
{"version": 1, "lastUsedProvider": "anthropic",
 "providers": {"anthropic": {"updatedAt": "2026-01-01T00:00:00.000Z", "tokenSource": "manual",
   "settings": {"provider": "anthropic", "apiKey": "dummy", "model": "claude-sonnet-4-5", "baseUrl": "$url/v1"}}}}
END
  calls run_commands '{"commands": ["echo basket; sleep 2"]}'
  calls spawn_agent '{"systemPrompt": "Be brief", "task": "Look around"}'
  says Looked.
  says Counted.
  run cline --act --auto-approve true --timeout 60 "Count the basket"
}

hermes_scene() {
  put .hermes/config.yaml <<END
model: {default: claude-sonnet-4-5, provider: custom, base_url: "$url", api_key: dummy, api_mode: anthropic_messages, context_length: 200000}
END
  calls terminal '{"command": "echo basket"}'
  says Counted.
  run hermes chat --yolo -Q -q "Count the basket"
  # The subagent works in the background, so its parent must stay for a while.
  calls delegate_task '{"goal": "Look around"}'
  calls terminal '{"command": "sleep 15"}' "Once more"
  run hermes chat --yolo -Q --continue -q "Once more"
}

"${1%-jsonl}_scene"

sleep 3
kill "$watcher"
wait "$watcher" || true
SPINE_HOME=/mnt/spine spine cost --json >/mnt/watched.json
