#!/usr/bin/env bash
# Tests gym:metaworld/NAME on the real package, which needs an older MuJoCo and so a Python of its own.
set -euo pipefail
cd "$(dirname "$0")/../.."
python3 -m venv target/metaworld
target/metaworld/bin/pip install --quiet --disable-pip-version-check metaworld==3.1.2
ZPOLICY_PYTHON="$PWD/target/metaworld/bin/python" .venv/bin/pytest --quiet scripts/checks/test_metaworld.py
