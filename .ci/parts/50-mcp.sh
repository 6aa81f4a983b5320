#!/usr/bin/env bash
# The MCP proxy between the official clients and the reference servers, and under the conformance scenarios.
set -euo pipefail
cd "$(dirname "$0")/../.."
tools=$PWD/target/mcp real=$PWD/tests/mcp/real gatewright=$PWD/target/debug/gatewright
mkdir -p "$tools"

# The conformance runner needs Node 22.
[ -x "$tools/node/bin/node" ] || micromamba create -y -q -p "$tools/node" -c conda-forge nodejs=22
export PATH=$tools/node/bin:$PATH PYTHONDONTWRITEBYTECODE=1
cp "$real/package.json" "$real/client.mjs" "$tools"
npm install --prefix "$tools" --no-audit --no-fund --silent
[ -x "$tools/venv/bin/python" ] || python3 -m venv "$tools/venv"
"$tools/venv/bin/pip" install -q mcp==2.4.1
[ -x target/debug/gatewright ] || cargo build --locked

"$tools/venv/bin/python" "$real/client.py" "$gatewright" "$tools/node_modules"
node "$tools/client.mjs" "$gatewright"
"$tools/venv/bin/python" "$real/conformance.py" "$gatewright" "$tools/node_modules"
