#!/usr/bin/env bash
# The public test vectors, and our reading of commands against Bash's.
set -euo pipefail
cd "$(dirname "$0")/../.."
cargo test --locked --test vectors --test bash -- --ignored
