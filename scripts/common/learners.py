"""The words that choose a learner together with its own settings."""

import tomllib
from pathlib import Path

WORDS = tomllib.loads((Path(__file__).parents[2] / "presets/suites.toml").read_text())["words"]


def tuned(learner: str) -> str:
    return f"{WORDS['ppo' if learner == 'appo' else learner]} learner.name={learner}"
