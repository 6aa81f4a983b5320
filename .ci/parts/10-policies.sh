#!/usr/bin/env bash
# Every shipped policy is formatted, free of warnings, and passes its tests. The documented pre-commit hook works.
set -euo pipefail
cd "$(dirname "$0")/../.."
[ -x target/debug/gatewright ] || cargo build --locked
gatewright="${CARGO_TARGET_DIR:-target}/debug/gatewright"

"$gatewright" fmt --check policies
for policy in policies/*.gate; do
  "$gatewright" check --strict "$policy"
  "$gatewright" test "$policy"
done
cargo test --locked --test lang -- --ignored
