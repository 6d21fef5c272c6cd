"""Measures the lift from pixels, the memory task, and the speed of cameras and encoders.

PYTHONPATH=scripts python scripts/results/pixels.py PROGRAM FOLDER lift|memory|speed
"""

import sys
import time
from pathlib import Path

from common.command import header, row
from trials import ON_TEST, UNTUNED, Trials, percents

MEMORIES = {"none": "policy.recurrent=false", "LSTM": "", "attention": "policy.memory=64"}
DELAYS = [10, 50, 200]


def lift(trials: Trials) -> None:
    """Runs one at a time on every core, timed from start to exit."""
    header("seed", "the prior alone", "before", "after", "with a blank camera", "steps", "time", "memory")
    for seed in UNTUNED:
        run, started = trials.folder / f"lift-{seed}", time.monotonic()
        trained = trials.zpolicy("train", "sawyer-lift-pixels", f"seed={seed}", "--out", run)
        seconds = time.monotonic() - started
        tested = [
            trials.zpolicy("eval", run, *ON_TEST[:3], f"task.blank={blank}") for blank in ["false", "true"]
        ]
        shares = [trained["success_prior"], trained["success_before"], *(test["success"] for test in tested)]
        costs = [f"{trained['env_steps'] // 1000}k", f"{seconds:.0f} s", f"{trained['megabytes']:.0f} MB"]
        row(str(seed), *(percents([share]) for share in shares), *costs)


def memory(trials: Trials) -> None:
    """The shortest delay has three seeds, and the others one."""
    skills = trials.skills("recall", "task.name=sawyer-recall")
    wanted = [
        (
            (f"{name}-{delay}", f"sawyer-recall {skills} task.delay={delay} {settings}"),
            UNTUNED if delay == DELAYS[0] else UNTUNED[:1],
        )
        for delay in DELAYS
        for name, settings in MEMORIES.items()
        if name != "none" or delay == DELAYS[0]
    ]
    header("memory and delay", "the prior alone", "before", "after")
    for ((name, _), _), own in zip(wanted, trials.each(wanted), strict=True):
        before = [
            percents(trial.trained[key] for trial in own) for key in ["success_prior", "success_before"]
        ]
        row(name, *before, percents(trial.tested["success"] for trial in own))


def speed(trials: Trials) -> None:
    """Our step is the difference between two whole pretrainings, over the difference in their steps."""
    from peers.jax_encoder import seconds_a_step

    for task in ["sawyer-lift-pixels", "kitchen"]:
        checked = trials.zpolicy("task", "check", task, "task.cameras=view")
        print(f"a frame of {task}: {1e3 * checked['frame_seconds']:.2f} ms")
    brief = ["task.name=sawyer-lift-pixels", "skills.scripted=9", "skills.steps=0", "--force", "--out"]

    def pretrain(form: str, steps: int) -> float:
        started, settings = time.monotonic(), [f"skills.encoder={form}", f"skills.encoder_steps={steps}"]
        trials.zpolicy("skills", "pretrain", *settings, *brief, trials.folder / "timed.safetensors")
        return time.monotonic() - started

    header("encoder", "zpolicy, ms", "JAX, ms", "ratio")
    for form, steps in [("small", 600), ("impala", 60)]:
        own, peer = (pretrain(form, steps) - pretrain(form, 0)) / steps, seconds_a_step(form, 8, steps)
        row(form, f"{1e3 * own:.1f}", f"{1e3 * peer:.1f}", f"{peer / own:.2f}")


if __name__ == "__main__":
    {"lift": lift, "memory": memory, "speed": speed}[sys.argv[3]](
        Trials(Path(sys.argv[1]), Path(sys.argv[2]))
    )
