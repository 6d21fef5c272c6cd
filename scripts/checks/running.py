"""Runs the built program for the tests on real benchmarks."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).parents[2] / "target/release/zpolicy"


def run(folder: Path, words: str) -> subprocess.CompletedProcess[str]:
    own = os.environ | {"ZPOLICY_CACHE": str(folder / "cache")}
    command = [str(PROGRAM), *words.split(), "--json"]
    return subprocess.run(command, cwd=folder, env=own, capture_output=True, text=True)


def result(folder: Path, words: str) -> Any:
    done = run(folder, words)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
