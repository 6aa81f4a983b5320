#!/usr/bin/env bash
# Every shipped policy's invariants are proved, and so is the design's example until it is weakened.
set -euo pipefail
cd "$(dirname "$0")/../.."
[ -x target/debug/gatewright ] || cargo build --locked
for policy in policies/*.gate; do
  "${CARGO_TARGET_DIR:-target}/debug/gatewright" prove "$policy"
done
cargo test --locked --test analysis -- --ignored
