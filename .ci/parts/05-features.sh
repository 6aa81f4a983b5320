#!/usr/bin/env bash
# The library with no feature: small, with no runtime or database, and passing its tests. The other builds that users make.
set -euo pipefail
cd "$(dirname "$0")/../.."
crates=$(cargo tree --locked --no-default-features --edges normal,build --prefix none | cut -d' ' -f1,2 | sort -u)
echo "$(wc -l <<<"$crates") crates with no feature"
[ "$(wc -l <<<"$crates")" -le 160 ]
if grep -E '^(tokio|rusqlite|rten|anyhow|getrandom)' <<<"$crates"; then exit 1; fi

cargo test --locked --no-default-features
for features in permit gate cli; do
  cargo clippy --locked --no-default-features --features "$features" -- --deny warnings
done
if rustup target list --installed 2>/dev/null | grep -q wasm32-unknown-unknown; then
  cargo check --locked --no-default-features --target wasm32-unknown-unknown
else
  echo "not checked for wasm32-unknown-unknown: that target is not installed"
fi
