"""Measures flow skills, discrete skills and offline learning, and prints that table of docs/results.md.

Usage: PYTHONPATH=scripts python scripts/results/benchmarks.py PROGRAM FOLDER KITCHEN_DATA PUSHT_DATA
"""

import sys
from collections.abc import Iterable
from pathlib import Path
from statistics import median

from common.command import header, row
from trials import UNTUNED, Trials, cost, percents

FLAT_CLONING = "learner.name=bc skills.decoder=none policy.width=256"


def listed(scores: Iterable[float | None]) -> str:
    return ", ".join(f"{score:.2f}" for score in scores if score is not None)


def main(program: str, folder: str, kitchen_data: str, pusht_data: str) -> None:
    trials = Trials(Path(program), Path(folder))
    # Each trial is scored on `test` under exact physics anyway.
    kitchen = f"kitchen skills.demos={kitchen_data} train.score_on_exact=false"
    pusht = f"pusht skills.demos={pusht_data}"
    first = {
        "pusht-flow": f"{pusht} train.episodes=0",
        "kitchen-dqn": f"{kitchen} learner.name=dqn",
        "kitchen-iql": f"{kitchen} learner.name=iql",
    }
    # These reuse the skills of the runs above.
    skills = f"skills.file={trials.folder}/{{}}-SEED/skills.safetensors"
    then = {
        "pusht-flow-sac": f"pusht {skills.format('pusht-flow')}",
        "kitchen-bc": f"{kitchen} {skills.format('kitchen-iql')} learner.name=bc",
        "kitchen-flat-bc": f"{kitchen} {FLAT_CLONING}",
        "pusht-flat-bc": f"{pusht} {FLAT_CLONING} train.episodes=960 learner.decay_episodes=960",
    }
    header("run", "the prior alone", "before", "after", "median", "success", "steps", "time")
    for settings in (first, then):
        for name, seeds in trials.many(settings, UNTUNED).items():
            earlier = (
                listed(trial.trained[f"score_{when}"] for trial in seeds) for when in ("prior", "before")
            )
            after = [trial.tested["score"] for trial in seeds]
            success = percents(trial.tested["success"] for trial in seeds)
            row(name, *earlier, listed(after), f"{median(after):.2f}", success, *cost(seeds))


if __name__ == "__main__":
    main(*sys.argv[1:])
