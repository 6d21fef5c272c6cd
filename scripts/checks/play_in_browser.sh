#!/usr/bin/env bash
# Tests `zpolicy play` in Chromium, which it installs from Debian if need be. Run scripts/test first.
set -euo pipefail
cd "$(dirname "$0")/../.."
command -v chromium >/dev/null || scripts/checks/install_from_debian.sh chromium
.venv/bin/pip install --quiet --disable-pip-version-check 'playwright>=1.50'
PYTHONPATH=scripts .venv/bin/pytest --quiet scripts/checks/test_play.py "$@"
