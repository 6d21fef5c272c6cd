"""Measures learning from pixels, the memory task, and the speed of cameras and encoders.

PYTHONPATH=scripts python scripts/results/pixels.py PROGRAM FOLDER lift|auxiliary|unfrozen|room|memory|speed
PYTHONPATH=scripts python scripts/results/pixels.py PROGRAM FOLDER pusht DATA.zarr
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

from common.command import header, row
from trials import ON_TEST, UNTUNED, Trials, before_and_after, cost, decimals, percents, thousands

MEMORIES = {"none": "policy.recurrent=false", "LSTM": "", "attention": "policy.memory=64"}
DELAYS = [10, 50, 200]
AUXILIARY = ["inverse", "time", "contrastive", "state"]
ROOM = "gym:room:make task.cameras=image task.image_size=28 task.horizon=30 skills.decoder=none"
ROOM += " learner.discount=0.9 learner.kl_weight=0 policy.clock=auto"
ROOM += " learner.learning_rate=0.001 learner.epochs=3 train.episodes=1280 learner.decay_episodes=1280"


def lift(trials: Trials) -> None:
    """Runs one at a time on every core, timed from start to exit."""
    header("seed", "the prior alone", "before", "after", "with a blank camera", "steps", "time", "memory")
    for seed in UNTUNED:
        run = trials.folder / f"lift-{seed}"
        started = time.monotonic()
        trained = trials.zpolicy("train", "sawyer-lift-pixels", f"seed={seed}", "--out", run)
        seconds = time.monotonic() - started
        tested = [
            trials.zpolicy("eval", run, *ON_TEST[:3], f"task.blank={blank}") for blank in ["false", "true"]
        ]
        shares = [trained["success_prior"], trained["success_before"], *(test["success"] for test in tested)]
        costs = [f"{trained['env_steps'] // 1000}k", f"{seconds:.0f} s", f"{trained['megabytes']:.0f} MB"]
        row(str(seed), *(percents([share]) for share in shares), *costs)


def compare_auxiliary(trials: Trials, label: str, encoder: str, more: dict[str, str]) -> None:
    """Every row has the same skills, and one seed."""
    chosen = f"skills.encoder={encoder}"
    lift = f"sawyer-lift-pixels {chosen} {trials.skills(label, f'task.name=sawyer-lift-pixels {chosen}')}"
    settings = {"none": ""} | {name: f"policy.auxiliary={name}" for name in AUXILIARY} | more
    runs = trials.many({f"{label}-{name}": f"{lift} {own}" for name, own in settings.items()}, UNTUNED[:1])
    header("auxiliary task", "the prior alone", "before", "after", "steps to 80% on val", "steps", "time")
    for name, own in zip(settings, runs.values(), strict=True):
        prior = percents([own[0].trained["success_prior"]])
        row(name, prior, *before_and_after(own), thousands([own[0].steps_to(0.8)]), *cost(own))


def auxiliary(trials: Trials) -> None:
    every = f"policy.auxiliary={','.join(AUXILIARY)} policy.separate_beliefs=true"
    compare_auxiliary(trials, "frozen", "small", {"separate": every})


def unfrozen(trials: Trials) -> None:
    """The encoder learns with the policy."""
    compare_auxiliary(trials, "unfrozen", "none", {})


def pusht(trials: Trials, data: str) -> None:
    own = trials.many({"pusht": f"pusht-pixels skills.demos={data} eval.episodes=16"}, UNTUNED)["pusht"]
    header("the prior alone", "score", "success", "steps", "time")
    scores = [
        decimals(trial.trained["score_prior"] for trial in own),
        decimals(trial.tested["score"] for trial in own),
    ]
    row(*scores, percents(trial.tested["success"] for trial in own), *cost(own))


def room(trials: Trials) -> None:
    os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parent)
    own = trials.one("room", ROOM, UNTUNED[0])
    blind = trials.once("room-blank", "eval", own.run, *ON_TEST, "task.blank=true")
    header("return before", "after", "with a blank picture", "steps", "time")
    returns = [own.trained["return_before"], own.tested["return"], blind["return"]]
    row(*(decimals([value]) for value in returns), *cost([own]))


def memory(trials: Trials) -> None:
    """The usual delay has three seeds for each memory. Longer ones, which are slow, have one."""
    recall = f"sawyer-recall {trials.skills('recall', 'task.name=sawyer-recall')}"
    wanted = [("none", DELAYS[0], UNTUNED[:1])] + [
        (name, delay, UNTUNED if delay == DELAYS[0] else UNTUNED[:1])
        for delay in DELAYS
        for name in ["LSTM", "attention"]
    ]
    rows = [
        ((f"{name}-{delay}", f"{recall} task.delay={delay} {MEMORIES[name]}"), seeds)
        for name, delay, seeds in wanted
    ]
    header("memory and delay", "the prior alone", "before", "after", "steps", "time")
    for ((name, _), _), own in zip(rows, trials.each(rows), strict=True):
        prior = percents(trial.trained["success_prior"] for trial in own)
        row(name, prior, *before_and_after(own), *cost(own))


def speed(trials: Trials) -> None:
    """Our step is the difference between two whole pretrainings, over the difference in their steps."""
    from peers.jax_encoder import seconds_a_step

    for task in ["sawyer-lift-pixels", "kitchen"]:
        checked = trials.zpolicy("task", "check", task, "task.cameras=view")
        print(f"a frame of {task}: {1e3 * checked['frame_seconds']:.2f} ms")
    brief = ["task.name=sawyer-lift-pixels", "skills.scripted=9", "skills.steps=0", "--force", "--out"]

    def pretrain(form: str, steps: int) -> float:
        started = time.monotonic()
        settings = [f"skills.encoder={form}", f"skills.encoder_steps={steps}"]
        trials.zpolicy("skills", "pretrain", *settings, *brief, trials.folder / "timed.safetensors")
        return time.monotonic() - started

    header("encoder", "zpolicy, ms", "JAX, ms", "ratio")
    for form, steps in [("small", 600), ("impala", 60)]:
        own = (pretrain(form, steps) - pretrain(form, 0)) / steps
        peer = seconds_a_step(form, 8, steps)
        row(form, f"{1e3 * own:.1f}", f"{1e3 * peer:.1f}", f"{peer / own:.2f}")


if __name__ == "__main__":
    tables: list[Callable[..., None]] = [lift, auxiliary, unfrozen, pusht, room, memory, speed]
    table = {table.__name__: table for table in tables}[sys.argv[3]]
    table(Trials(Path(sys.argv[1]), Path(sys.argv[2])), *sys.argv[4:])
