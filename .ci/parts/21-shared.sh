#!/usr/bin/env bash
# The reference verdicts, ordinary spellings and recorded transcripts in ../shared.
set -euo pipefail
cd "$(dirname "$0")/../.."
cargo test --test shared --test transcripts -- --ignored --nocapture
cargo test --test init the_shared -- --ignored --nocapture
