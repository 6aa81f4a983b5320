#!/usr/bin/env bash
# Ordinary tasks over real MCP servers, under unedited drafts.
set -euo pipefail
cd "$(dirname "$0")/../.."
tools=target/servers gatewright=target/debug/gatewright
[ -x "$gatewright" ] || cargo build --locked
[ -x "$tools/uv/bin/uv" ] || { python3 -m venv "$tools/uv" && "$tools/uv/bin/pip" install --quiet uv; }
install() {
  [ -d "$tools/$1" ] || "$tools/uv/bin/uv" --quiet venv --python "$tools/uv/bin/python" "$tools/$1"
  UV_SYSTEM_CERTS=1 "$tools/uv/bin/uv" --quiet pip install --python "$tools/$1" "${@:2}"
}

# GitPython 3.3 needs Git 2.52, which is newer than Debian's.
install current mcp-server-git==2026.10.19 mcp-server-fetch==2026.10.24 'gitpython<3.3'
# This server does not start with version 2 of the SDK.
install sqlite mcp-server-sqlite==2025.4.25 'mcp<2'
npm install --prefix "$tools" --no-audit --no-fund --silent \
  @modelcontextprotocol/server-filesystem@2026.8.31 @modelcontextprotocol/server-memory@2026.8.31

python3 tests/mcp/real/tasks.py "$gatewright" "$tools/node_modules/.bin" "$tools/current/bin" "$tools/sqlite/bin/mcp-server-sqlite"
