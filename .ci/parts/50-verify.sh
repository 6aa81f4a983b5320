#!/usr/bin/env bash
# The smallest chat model, run by the embedded decoder and by a real llama.cpp server.
set -euo pipefail
cd "$(dirname "$0")/../.."
work=target/verify
mkdir -p "$work"

[ -x "$work/llama/bin/llama-server" ] || micromamba create -q -y -p "$PWD/$work/llama" -c conda-forge 'llama.cpp=*=cpu*'
[ -d "$work/venv" ] || python3 -m venv "$work/venv"
"$work/venv/bin/pip" install -q gguf huggingface_hub safetensors
[ -f "$work/model.gguf" ] || "$work/venv/bin/python" tests/verify/to_gguf.py "$work/model.gguf"

port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
export LLAMA_URL=http://127.0.0.1:$port
"$work/llama/bin/llama-server" --model "$work/model.gguf" --port "$port" --ctx-size 2048 --threads 1 >"$work/llama.log" 2>&1 &
trap "kill $!" EXIT
curl --silent --fail --output /dev/null --retry 60 --retry-delay 1 --retry-all-errors "$LLAMA_URL/health"

cargo test --locked --test verify -- --ignored --skip the_default_model
