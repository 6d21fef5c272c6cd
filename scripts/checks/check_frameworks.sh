#!/usr/bin/env bash
# Tests learners in PyTorch and JAX, which are too large for the usual tests. Run scripts/test first, for its wheel.
set -euo pipefail
cd "$(dirname "$0")/../.."
python3 -m venv target/frameworks
pip=(target/frameworks/bin/pip install --quiet --disable-pip-version-check --no-compile)
"${pip[@]}" gymnasium jax optax pytest torch
"${pip[@]}" --force-reinstall --no-deps target/wheels/*.whl
XDG_STATE_HOME="$PWD/target/state" target/frameworks/bin/pytest --quiet scripts/checks/test_frameworks.py
