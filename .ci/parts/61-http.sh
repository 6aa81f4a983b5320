#!/usr/bin/env bash
# The server against its OpenAPI document, and against clients that stall.
set -euo pipefail
cd "$(dirname "$0")/../.."
env=$PWD/target/venv-openapi config=$PWD/tests/schemathesis.toml
[ -x "$env/bin/st" ] || { python3 -m venv "$env" && "$env/bin/pip" install --quiet schemathesis==4.32.5; }
cargo test --test connections -- --ignored

state=$(mktemp -d)
exec 3< <(exec target/debug/gatewright serve policies/bills.gate --listen 127.0.0.1:0 --state "$state" --verifier off)
server=$!
trap 'kill "$server"; rm -rf "$state"' EXIT
read -r _ _ url _ <&3
cd "$state"
"$env/bin/st" --config-file "$config" run "${url%;}/openapi.json" --header "Authorization: Bearer $(cat "${TOKEN:-host}.token")" \
  --checks all --seed "${SEED:-1}" --max-examples "${EXAMPLES:-20}"
