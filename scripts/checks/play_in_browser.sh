#!/usr/bin/env bash
# Tests `zpolicy play` in Chromium, which it installs from Debian if need be. Run scripts/test first.
set -euo pipefail
cd "$(dirname "$0")/../.."
if ! command -v chromium >/dev/null; then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -qq
    $as_root apt-get install -qq --no-install-recommends chromium >/dev/null
fi
.venv/bin/pip install --quiet --disable-pip-version-check 'playwright>=1.50'
PYTHONPATH=scripts .venv/bin/pytest --quiet scripts/checks/test_play.py "$@"
