#!/usr/bin/env bash
# Tests gym:metaworld/NAME and gym:ogbench/NAME on the real packages, which need an older MuJoCo and so a Python of their own.
set -euo pipefail
cd "$(dirname "$0")/../.."
python3 -m venv target/benchmarks
target/benchmarks/bin/pip install --quiet --disable-pip-version-check --no-compile \
    metaworld==3.1.2 ogbench==1.2.2 dm_control==1.0.28
export ZPOLICY_PYTHON="$PWD/target/benchmarks/bin/python"
.venv/bin/pytest --quiet scripts/checks/test_metaworld.py scripts/checks/test_ogbench.py
