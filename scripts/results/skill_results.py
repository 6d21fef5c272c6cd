"""Measures what skills achieve beyond the default lift, and prints the tables of docs/results.md.

Usage: PYTHONPATH=scripts python scripts/results/skill_results.py PROGRAM FOLDER TABLE
TABLE is two-demos, tasks, transfer, steps, residual or others.
"""

import sys
from pathlib import Path

from common.command import header, row
from common.learners import tuned
from trials import ON_TEST, UNTUNED, Trials, before_and_after, cost, percents, thousands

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
    for seed, trial in zip(
        UNTUNED, trials.many({"two-demos": "two-demos"}, UNTUNED)["two-demos"], strict=True
    ):
        before = trials.once(f"two-demos-{seed}-before", "eval", trial.run, "--checkpoint", "0", *ON_TEST)
        scores = [before, trial.tested]
        steps = [f"{trial.trained[f'{kind}_steps']:,}" for kind in ("preparation", "env", "validation")]
        successes = (percents([s["success"]]) for s in scores)
        returns = (f"{s['return']:.1f}" for s in scores)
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
    """The task's own skills and flat control each have PPO's own settings."""
    untrained = "--config transfer skills.steps=0 skills.prior_steps=0"
    kinds = {
        "play and reaching": f"transfer {trials.skills('play', '--config transfer')}",
        "untrained decoder": f"transfer {trials.skills('untrained', untrained)}",
        "own demonstrations": tuned("ppo"),
        "none (flat)": tuned("ppo", flat=True),
    }
    tasks = {"baxter-lift": "", "baxter-peg-in-hole": "train.episodes=4800 learner.decay_episodes=4800"}
    names = {(task, kind): f"{task}-{kind.split()[0]}" for task in tasks for kind in kinds}
    found = trials.many(
        {name: f"{kinds[kind]} task.name={task} {tasks[task]}" for (task, kind), name in names.items()}
    )
    header("task", "skills", "before", "after", "steps", "steps to 80% on `val`")
    for (task, kind), name in names.items():
        reached = thousands(trial.steps_to(0.8) for trial in found[name])
        row(f"`{task}`", kind, *before_and_after(found[name]), cost(found[name])[0], reached)


def steps() -> None:
    """Compares sample efficiency on one skill file. Each run has a decay that fits its length."""
    lift = trials.skills("lift")
    prior = "learner.kl_target=prior"
    runs = {
        "sac": (tuned("sac"), 480),
        "reinforce-prior": (prior, 480),
        "reinforce-long": ("learner.kl_target=standard", 5 * 480),
    }
    settings = {
        name: f"{lift} {words} train.episodes={count} learner.decay_episodes={count}"
        for name, (words, count) in runs.items()
    }
    header("settings", "before", "after", "steps")
    for name, seeds in trials.many(settings).items():
        row(name, *before_and_after(seeds), cost(seeds)[0])


def residual() -> None:
    """Trains PPO on a decoder that is too poor for the task, with and without corrections."""
    poor = trials.skills("poor", "task.name=baxter-reach skills.latent=1 skills.prior_steps=0")
    settings = {size: f"baxter-reach {tuned('ppo')} {poor} policy.residual={size}" for size in ("none", "1")}
    header("`policy.residual`", "before", "after", "steps")
    for size, seeds in trials.many(settings).items():
        row(size, *before_and_after(seeds), cost(seeds)[0])


def others() -> None:
    """ZPOLICY_PYTHON must have the packages of scripts/gym/requirements.txt."""
    tasks = {
        "arm": str(Path(__file__).resolve().parents[2] / "examples/arm/reach.toml"),
        "pendulum": "gym:Pendulum-v1",
        "fetch": "gym:FetchReach-v4 task.arguments=reward_type=dense",
    }
    header("task", "before", "after", "return before", "after", "steps", "time")
    for name, seeds in trials.many(tasks).items():
        returns = [[t.trained["return_before"] for t in seeds], [t.tested["return"] for t in seeds]]
        shown = (", ".join(f"{value:.1f}" for value in values) for values in returns)
        row(name, *before_and_after(seeds), *shown, *cost(seeds))


if __name__ == "__main__":
    tables = [two_demos, tasks, transfer, steps, residual, others]
    {table.__name__.replace("_", "-"): table for table in tables}[sys.argv[3]]()
