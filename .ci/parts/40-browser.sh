#!/usr/bin/env bash
# The approval page in headless Chromium. With SCREENSHOTS=DIR it keeps a picture of each page.
set -euo pipefail
cd "$(dirname "$0")/../.."
if [[ -z ${CHROMIUM:-} ]] && ! command -v chromium >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null
fi
if ! command -v nginx >/dev/null || ! compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends nginx-light postgresql openssl >/dev/null
fi
[[ -x target/browser/bin/pip ]] || python3 -m venv target/browser
target/browser/bin/pip install --quiet --disable-pip-version-check 'playwright~=1.66' 'pytest~=9.2'
cp tests/browser/package.json target/browser/
npm install --prefix target/browser --silent --no-audit --no-fund --no-package-lock
[ -x target/debug/gatewright ] || cargo build --locked
target/browser/bin/pytest --quiet tests/browser "$@"
