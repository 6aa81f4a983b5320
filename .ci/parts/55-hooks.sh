#!/usr/bin/env bash
# The hook under the real Claude Code, Codex and Gemini CLI, in a network that has only loopback and a scripted model.
set -euo pipefail
cd "$(dirname "$0")/../.."
agents=$PWD/target/agents
mkdir -p "$agents"
cp tests/hook/real/package.json "$agents"
npm install --prefix "$agents" --no-audit --no-fund --ignore-scripts --silent
[ -x "$agents/venv/bin/python" ] || python3 -m venv "$agents/venv"
"$agents/venv/bin/pip" install -q pyte==0.8.2
[ -x target/debug/gatewright ] || cargo build --locked

export GATEWRIGHT=$PWD/target/debug/gatewright NODE_MODULES=$agents/node_modules PYTHONDONTWRITEBYTECODE=1
unshare --map-root-user --net "$agents/venv/bin/python" -m unittest discover --start-directory tests/hook/real "$@"
