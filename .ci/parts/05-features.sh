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

# A toolchain of its own, since a target's library must match its compiler exactly.
wasm=$PWD/target/wasm
[ -x "$wasm/rust/bin/cargo" ] || micromamba create -q -y -p "$wasm/rust" -c conda-forge --no-deps rust=1.96 \
  rust-std-wasm32-unknown-unknown=1.96 "rust-std-$(uname -m)-unknown-linux-gnu=1.96"
PATH=$wasm/rust/bin:$PATH cargo check --locked --no-default-features --target wasm32-unknown-unknown --target-dir "$wasm/build"
