#!/usr/bin/env bash
# Lints all the Python, then tests the client's wheel: alone in an empty environment, in each framework, and in the tutorial.
set -euo pipefail
cd "$(dirname "$0")/../.."
env=target/venv-client
[ -x "$env/bin/uv" ] || { python3 -m venv "$env" && "$env/bin/pip" install --quiet uv; }
uv() { UV_SYSTEM_CERTS=1 "$env/bin/uv" --quiet "$@"; }

rm -rf target/wheel
uv build --wheel --python "$env/bin/python" --out-dir target/wheel clients/python
wheel=$(ls target/wheel/*.whl)
uv venv --clear --python "$env/bin/python" target/venv-empty
uv pip install --python target/venv-empty --reinstall-package gatewright "$wheel"
target/venv-empty/bin/python -c 'import gatewright'

uv pip install --python "$env" --reinstall-package gatewright "$wheel[openai-agents,langchain,pydantic-ai]" pytest ruff mypy numpy
"$env/bin/ruff" check .
"$env/bin/ruff" format --check .
"$env/bin/mypy" --strict clients/python/src
git ls-files '*.py' | grep -v -e '^clients/' -e '^tests/' | xargs "$env/bin/mypy" --disallow-untyped-defs --ignore-missing-imports
[ -x target/debug/gatewright ] || cargo build --locked
"$env/bin/pytest" --quiet clients/python
PATH="$PWD/target/debug:$PWD/$env/bin:$PATH" python tests/tutorial.py
