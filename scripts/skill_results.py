"""Measures what skills achieve beyond the default lift, and prints the tables of docs/results.md.

Usage: python scripts/skill_results.py PROGRAM FOLDER two-demos | tasks | transfer
"""

import sys
from pathlib import Path

from command import header, row
from trials import ON_TEST, SEEDS, Trials, before_and_after, cost, percents, thousands

trials = Trials(Path(sys.argv[1]), Path(sys.argv[2]))


def two_demos() -> None:
    header(
        "seed",
        "before RL",
        "after",
        "return before",
        "after",
        "multiplying",
        "training",
        "validating",
        "time",
    )
    for seed, trial in zip(SEEDS, trials.many({"two-demos": "two-demos"})["two-demos"], strict=True):
        before = trials.once(f"two-demos-{seed}-before", "eval", trial.run, "--checkpoint", "0", *ON_TEST)
        scores = [before, trial.tested]
        steps = [f"{trial.trained[f'{kind}_steps']:,}" for kind in ("preparation", "env", "validation")]
        successes, returns = (
            (percents([s["success"]]) for s in scores),
            (f"{s['return']:.1f}" for s in scores),
        )
        row(seed, *successes, *returns, *steps, f"{trial.trained['seconds']:.0f} s")


def tasks() -> None:
    header("task", "before", "after", "steps", "time", "the prior alone")
    names = ["sawyer-stack", "sawyer-lift", "baxter-peg-in-hole"]
    for name, seeds in trials.many({name: name for name in names}).items():
        alone = "policy.from_prior=true train.episodes=0 train.pictures=false"
        priors = [
            trials.once(
                f"{trial.run.name}-prior",
                *f"train {name} {alone} skills.file={trial.run}/skills.safetensors".split(),
                *("--out", f"{trial.run}-prior"),
            )
            for trial in seeds
        ]
        row(
            f"`{name}`",
            *before_and_after(seeds),
            *cost(seeds),
            percents(prior["success"] for prior in priors),
        )


def transfer() -> None:
    """Only the skills differ, but flat control has PPO's own defaults for it."""
    episodes = {"baxter-lift": 11200, "baxter-peg-in-hole": 4800}
    shared = {
        "play and reaching": trials.skills("play", "--config transfer"),
        "untrained decoder": trials.skills(
            "untrained", "--config transfer skills.steps=0 skills.prior_steps=0"
        ),
    }
    settings = {}
    for task, count in episodes.items():
        own = trials.skills(task, f"--config transfer task.name={task} skills.scripted_tasks=none")
        kinds = {kind: f"transfer {file}" for kind, file in (shared | {"the task's own": own}).items()}
        kinds["none (flat)"] = "learner.name=ppo skills.decoder=none learner.decay_episodes=9600"
        for kind, words in kinds.items():
            settings[task, kind] = f"{words} task.name={task} train.episodes={count} train.validate_every=800"
    names = {key: f"{key[0]}-{key[1].split()[0]}" for key in settings}
    found = trials.many({names[key]: words for key, words in settings.items()})

    header("task", "skills", "before", "after", "steps to 80% on `val`")
    for (task, kind), name in names.items():
        row(
            f"`{task}`", kind, *before_and_after(found[name]), thousands(t.steps_to(0.8) for t in found[name])
        )


if __name__ == "__main__":
    {"two-demos": two_demos, "tasks": tasks, "transfer": transfer}[sys.argv[3]]()
