#!/usr/bin/env bash
# Tests the MuJoCo Warp backend, on a GPU if there is one. Run scripts/test first.
# Warp brings a MuJoCo of its own, so it gets its own Python.
set -euo pipefail
cd "$(dirname "$0")/../.."
python3 -m venv target/warp
target/warp/bin/pip install --quiet --disable-pip-version-check mujoco-warp==4.2.0
export ZPOLICY_PYTHON=$PWD/target/warp/bin/python XDG_STATE_HOME=$PWD/target/state
export ZPOLICY_TEST_PYTHON=$ZPOLICY_PYTHON
cargo test --release --locked --no-fail-fast -- --ignored on_warp
