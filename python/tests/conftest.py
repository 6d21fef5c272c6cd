import json
import subprocess
import sys
from pathlib import Path

import pytest
import zpolicy

ARM = Path(__file__).parents[2] / "examples/arm/reach.toml"
BRIEF = {
    "skills.steps": 200,
    "skills.prior_steps": 5,
    "skills.scripted": 20,
    "eval.episodes": 4,
    "train.episodes": 64,
    "train.validation_episodes": 4,
    "train.pictures": False,
}


def command(*words):
    """Runs the command that the wheel installs."""
    done = subprocess.run([Path(sys.executable).with_name("zpolicy"), *words, "--json"], capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="session")
def reach_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "a 'run' = é"
    zpolicy.train("baxter-reach", BRIEF, out=run)
    return run
