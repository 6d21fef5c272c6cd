#!/usr/bin/env bash
# Tests `zpolicy play` in Chromium and Firefox, which it installs from Debian if need be. Run scripts/test first.
set -euo pipefail
cd "$(dirname "$0")/../.."
command -v chromium >/dev/null || scripts/checks/install_from_debian.sh chromium
command -v firefox-esr firefox >/dev/null || scripts/checks/install_from_debian.sh firefox-esr
# Playwright 1.66 sends a command that Firefox ESR 153 does not know.
.venv/bin/pip install --quiet --disable-pip-version-check playwright==1.63.0
PYTHONPATH=scripts .venv/bin/pytest --quiet scripts/checks/test_play.py "$@"
