#!/usr/bin/env bash
# The TypeScript client and its adapters, in the real frameworks. Then the wheel and the npm package, installed elsewhere.
set -euo pipefail
cd "$(dirname "$0")/../.."
gatewright=target/debug/gatewright
[ -x "$gatewright" ] || cargo build --locked

(cd clients/typescript && npm install --no-audit --no-fund --silent && npm test)

rm -rf target/dist
strip -o target/gatewright-stripped "$gatewright"
python3 packaging/build_packages.py --out target/dist target/gatewright-stripped
python3 packaging/try_packages.py target/dist
