"""The words that choose a learner together with its own settings."""

import tomllib
from pathlib import Path

TUNED = tomllib.loads((Path(__file__).parents[1] / "results/learners.toml").read_text())
SHARED = {"appo": "ppo", "dagger": "bc"}


def tuned(learner: str, flat: bool = False) -> str:
    own = TUNED[SHARED.get(learner, learner)]
    words = f"learner.name={learner} {own['skills']}"
    return f"{words} skills.decoder=none {own['flat']}" if flat else words
