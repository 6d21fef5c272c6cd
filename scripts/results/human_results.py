"""Measures what is learned from human demonstrations alone, and prints the tables of docs/results.md.

Usage: PYTHONPATH=scripts python scripts/results/human_results.py PROGRAM FOLDER TABLE [DATA]
TABLE is kitchen, orders or reinforce, which need the Kitchen demonstrations as DATA, or lift.
"""

import sys
from pathlib import Path
from statistics import median

from common.command import header, row
from trials import UNTUNED, Trial, Trials, before_and_after, cost, decimals, percents

# Settings were tuned with seeds 0 to 2.
FIVE = range(3, 8)
# Each trial is scored on `test` under exact physics anyway.
BRIEFER = "train.score_on_exact=false"
ORDERS = [
    "microwave,light,slide,hinge",
    "top_burner,light,slide,hinge",
    "microwave,bottom_burner,light,hinge",
]

trials = Trials(Path(sys.argv[1]), Path(sys.argv[2]))


def table(first: str, runs: dict[str, list[Trial]]) -> None:
    header(first, "the prior alone", "before", "after", "median", "steps", "time", "memory")
    for name, seeds in runs.items():
        earlier = (
            decimals(trial.trained[f"score_{when}"] for trial in seeds) for when in ("prior", "before")
        )
        after = [trial.tested["score"] for trial in seeds]
        memory = median(trial.trained["megabytes"] for trial in seeds)
        row(name, *earlier, decimals(after), f"{median(after):.2f}", *cost(seeds), f"{memory:.0f} MB")


def defaults() -> dict[str, list[Trial]]:
    return trials.many({"standard": f"kitchen skills.demos={sys.argv[4]}"}, FIVE)


def variants(settings: dict[str, str], seeds: range) -> dict[str, list[Trial]]:
    """Trains each variant with the skills that the default run of its seed pretrained."""
    defaults()
    skills = f"skills.demos={sys.argv[4]} skills.file={trials.folder}/standard-SEED/skills.safetensors"
    return trials.many(
        {name: f"kitchen {skills} {words} {BRIEFER}" for name, words in settings.items()}, seeds
    )


def kitchen() -> None:
    table("run", defaults() | variants({"none-replayed": "learner.demo_share=0"}, FIVE))


def orders() -> None:
    settings = {order: f"task.goals={order} train.env_steps=198000" for order in ORDERS}
    table("`task.goals`", variants(settings, UNTUNED))


def reinforce() -> None:
    words = "recipe=kitchen-ppo learner.name=reinforce learner.critic_learning_rate=0.003"
    table("learner", variants({"reinforce": f"{words} policy.variable_nseg=true"}, UNTUNED))


def lift() -> None:
    seeds = trials.many({"human-lift": "human-lift"}, UNTUNED)["human-lift"]
    header("the prior alone", "before", "after", "steps", "time")
    row(percents(trial.trained["success_prior"] for trial in seeds), *before_and_after(seeds), *cost(seeds))


if __name__ == "__main__":
    {job.__name__: job for job in (kitchen, orders, reinforce, lift)}[sys.argv[3]]()
