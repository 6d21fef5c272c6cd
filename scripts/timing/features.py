"""Times each feature on a small and a large input, through the command and through Python, in one table.

Usage: PYTHONPATH=scripts python scripts/timing/features.py PROGRAM, with zpolicy and Gymnasium installed.
The data is random, with 10,000 rows or a million. The networks have 64 or 512 units.
"""

import contextlib
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy
import zpolicy
from common.command import Program, header, row
from common.random_data import write

SIZES = {"small": (10_000, 64, 10), "large": (1_000_000, 512, 1000)}
QUIET = "eval.episodes=1 train.validation_episodes=1 train.pictures=false"
FLOW = f"train gym:wide:Wide recipe=steering skills.demos=data.npz skills.steps=1 train.episodes=0 {QUIET}"
REACH = f"""train baxter-reach skills.steps=1 skills.prior_steps=1 skills.scripted=8 {QUIET}
    policy.recurrent=false policy.width=WIDTH learner.critic_width=WIDTH learner.batch=8 train.episodes=8
    train.score_on_exact=false"""
STEPS = 200
# A feature's time is that of its command, less that of any second one.
COMMANDS: dict[str, list[str]] = {
    "start-up": ["config baxter-reach"],
    "reading NumPy": ["demos inspect data.npz"],
    "reading HDF5": ["demos inspect data.hdf5"],
    "encoding for a flow": [FLOW, f"{FLOW} learner.demo_share=0"],
    f"{STEPS} steps of pretraining": [
        f"{REACH} skills.width=WIDTH skills.steps={steps}" for steps in (STEPS + 1, 1)
    ],
    **{
        f"{STEPS} steps of `{learner}`": [
            f"{REACH} learner.name={learner} {words} learner.{key}={steps}" for steps in (STEPS + 1, 1)
        ]
        for learner, key, words in [
            ("sac", "gradient_steps", ""),
            ("dqn", "gradient_steps", ""),
            ("iql", "gradient_steps", "learner.offline_steps=1 train.episodes=none"),
            ("dagger", "gradient_steps", ""),
        ]
    },
    f"{STEPS} steps of `ppo`": [
        f"{REACH} learner.name=ppo learner.minibatches=4 learner.epochs={epochs}"
        for epochs in (STEPS // 4 + 1, 1)
    ],
    "10 or 1,000 episodes of `eval`": ["eval run --episodes EPISODES"],
    "the same of Pendulum, at random": ["eval --agent random task.name=gym:Pendulum-v1 --episodes EPISODES"],
    "opening and saving a run": ["train --resume run"],
    "`export`": ["export run --out policy.onnx"],
    "`plot`": ["plot run --out curve.png"],
    "a film": ["replay run --out film.gif"],
}


def best_of_three(call: Callable[[], object]) -> float:
    timer = timeit.Timer(call)
    count, _ = timer.autorange()
    return min(timer.repeat(3, count)) / count


def through_python(episodes: int) -> dict[str, float]:
    policy = zpolicy.Policy("run", endless=True)
    observation = numpy.zeros(len(policy.observations), numpy.float32)
    skills = zpolicy.Skills("run")
    pose = numpy.zeros(len(skills.columns), numpy.float32)
    z = numpy.zeros((100 * episodes, skills.latent), numpy.float32)
    poses = skills.decode(z)
    calls: dict[str, Callable[[], object]] = {
        "loading a `Policy`": lambda: zpolicy.Policy("run"),
        "`Policy.act`": lambda: policy.act(observation, pose),
        "decoding 1,000 or 100,000 z": lambda: skills.decode(z),
        "encoding them": lambda: skills.encode(poses),
    }
    return {f"Python: {name}": best_of_three(call) for name, call in calls.items()}


def measure(program: Program, rows: int, width: int, episodes: int) -> dict[str, float]:
    def seconds(words: str) -> float:
        started = time.perf_counter()
        program(*words.replace("WIDTH", str(width)).replace("EPISODES", str(episodes)).split())
        return time.perf_counter() - started

    write(Path.cwd(), rows)
    seconds(f"{REACH} learner.name=sac skills.width=WIDTH --out run")
    found = {name: seconds(first) - sum(map(seconds, rest)) for name, (first, *rest) in COMMANDS.items()}
    return found | through_python(episodes)


def main(path: str) -> None:
    program = Program(Path(path))
    columns = []
    for size in SIZES.values():
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            columns.append(measure(program, *size))
    header("feature", *(f"{name}, ms" for name in SIZES))
    for name in columns[0]:
        row(name, *(f"{float(f'{1e3 * column[name]:.3g}'):g}" for column in columns))


if __name__ == "__main__":
    main(*sys.argv[1:])
