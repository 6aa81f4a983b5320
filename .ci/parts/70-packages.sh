#!/usr/bin/env bash
# Formatting and clippy for the benchmarks and the fuzz targets, which are packages of their own.
set -euo pipefail
cd "$(dirname "$0")/../.."
for package in benches fuzz; do
  cargo fmt --check --manifest-path "$package/Cargo.toml"
  cargo clippy --locked --all-targets --all-features --manifest-path "$package/Cargo.toml" --target-dir target -- --deny warnings
done
