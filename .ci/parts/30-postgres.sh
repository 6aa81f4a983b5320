#!/usr/bin/env bash
# The store's suite on a real PostgreSQL, and the long and disruptive tests of both stores.
set -euo pipefail
cd "$(dirname "$0")/../.."

if ! compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || ! command -v openssl >/dev/null || [ ! -x /usr/sbin/pgbouncer ]; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends postgresql pgbouncer openssl
fi

dir=$(mktemp -d)
trap 'bash .ci/postgres.sh "$dir" stop || true; rm -rf "$dir"' EXIT
# Below the range that the system hands out.
port=$((20000 + RANDOM % 10000))
TEST_DATABASE_URL=$(bash .ci/postgres.sh "$dir" init "$port")
bash .ci/postgres.sh "$dir" start

# Unoptimised, all of the transcripts take minutes on each store.
export TEST_DATABASE_URL PARITY_EVERY=${PARITY_EVERY:-15}
cargo test --locked --test store -- --ignored --test-threads 4 "$@"
