"""Gives every learner the same time on the lift, with skills and flat. Prints the table of
docs/results.md, and draws its figure as FOLDER/learners.png.

Usage: PYTHONPATH=scripts python scripts/results/compare_learners.py PROGRAM FOLDER
Each run takes one core, and two run at once. The budget is in seconds, so keep the machine quiet.
"""

import sys
from pathlib import Path
from statistics import median

from common.command import header, row
from common.learners import tuned
from trials import ON_TEST, Trials, before_and_after, cost, percents, thousands

SECONDS = 120
# These are the episodes between validations. A learner that needs fewer is validated more often.
LEARNERS = {"reinforce": 320, "ppo": 160, "sac": 40, "planner": 8, "bc": 32, "dagger": 32}
BUDGET = f"train.seconds={SECONDS} train.validation_episodes=20 eval.episodes=50"


def main() -> None:
    trials = Trials(Path(sys.argv[1]), Path(sys.argv[2]))
    controls = {"skills": trials.skills("lift"), "flat": ""}
    settings = {
        f"{learner}-{control}": (
            f"{tuned(learner, control == 'flat')} {words} {BUDGET} train.validate_every={every}"
        )
        for learner, every in LEARNERS.items()
        for control, words in controls.items()
    }
    # Its skills are its own, and their pretraining is left out of the budget as the others' is.
    published = trials.skills("published", "--config reference")
    found = trials.many(settings | {"reference-skills": f"reference {published} {BUDGET} eval.episodes=10"})

    header("learner", "control", "before", "after", "return", "steps", "time", "steps to 90% on `val`")
    for name, seeds in found.items():
        learner, control = name.split("-")
        # The reference preset learns from another reward.
        score = "" if learner == "reference" else f"{median(t.tested['return'] for t in seeds):.0f}"
        reached = thousands(trial.steps_to(0.9) for trial in seeds)
        row(f"`{learner}`", control, *before_and_after(seeds), score, *cost(seeds), reached)
    alone = f"train {controls['skills']} policy.from_prior=true train.episodes=0 --out {trials.folder}/prior"
    trials.once("prior", *alone.split(), "train.pictures=false")
    agents = {name: ["--agent", name, "--out", str(trials.folder)] for name in ("random", "scripted")}
    for name, words in (agents | {"the prior alone": [f"{trials.folder}/prior"]}).items():
        score = trials.once(f"{name.split()[-1]}-test", "eval", *words, *ON_TEST)
        row(name, "", "", percents([score["success"]]), f"{score['return']:.0f}", "", "", "")

    runs = [trial.run for name in settings for trial in found[name]]
    figure = (
        "--metric val_success --group-by learner.name --panel-by skills.decoder --log-x --statistic median"
    )
    trials.zpolicy("plot", *runs, *figure.split(), "--size", "7x3", "--out", trials.folder / "learners.png")


if __name__ == "__main__":
    main()
