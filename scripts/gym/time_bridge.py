"""Measures how much of an environment's own speed is left when zpolicy trains on it with two workers.

Usage: python scripts/gym/time_bridge.py PROGRAM [ID]
Run it with the Python of scripts/gym/requirements.txt, on a quiet machine. Its own speed is from the
time inside `step` and `reset` in the very same episodes, with no worker ever idle.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

HERE = Path(__file__).resolve().parent
WORKERS = 2
BATCH = 8
UPDATES = 3
FIRST_HELD_OUT_SEED = 2**31


class Timed(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Times each call in training. On closing, it saves their starts, ends and episodes, and 1 for a step."""

    def __init__(self, name: str, folder: str) -> None:
        # The worker that runs this class has loaded that module.
        super().__init__(sys.modules["zpolicy_making"].make(name, []))
        self.path = Path(folder, f"{os.getpid()}-{id(self)}.npy")
        self.episode = 0
        self.is_training = False
        self.calls: list[tuple[float, float, int, int]] = []

    def timed(self, started: float, result: Any, is_step: bool) -> Any:
        self.calls += [(started, time.monotonic(), self.episode, is_step)] * self.is_training
        return result

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.is_training = (seed or 0) < FIRST_HELD_OUT_SEED
        self.episode += self.is_training
        return self.timed(time.monotonic(), self.env.reset(seed=seed), False)

    def step(self, action: Any) -> Any:
        return self.timed(time.monotonic(), self.env.step(action), True)

    def close(self) -> None:
        np.save(self.path, np.reshape(self.calls, (-1, 4)))


def measure(program: Path, name: str, setting: str) -> None:
    """The first update, which builds the environments, is left out. Learning is counted."""
    with tempfile.TemporaryDirectory() as folder:
        size = f"learner.batch={BATCH} train.episodes={BATCH * UPDATES} --threads={WORKERS}"
        brief = "eval.episodes=1 train.validation_episodes=1"
        task = ["gym:time_bridge:Timed", "recipe=gym", f"task.arguments=name={name},folder={folder}"]
        words = [str(program), "train", *task, setting, *size.split(), *brief.split(), f"--out={folder}/run"]
        subprocess.run(words, check=True, capture_output=True, cwd=HERE)
        calls = np.concatenate([np.load(path) for path in Path(folder).glob("*.npy")])
    first_ends = calls[calls[:, 2] == 1, 1].max()
    starts, ends, _, steps = calls[calls[:, 2] > 1].T
    own = WORKERS * steps.sum() / (ends - starts).sum()
    bridged = steps.sum() / (ends.max() - first_ends)
    print(f"| `{setting}` | {own:,.0f} | {bridged:,.0f} | {bridged / own:.0%} |")


if __name__ == "__main__":
    os.environ["ZPOLICY_PYTHON"] = sys.executable
    for decoder in ("mlp", "none"):
        measure(
            Path(sys.argv[1]).resolve(), (sys.argv[2:] or ["robosuite/Lift"])[0], f"skills.decoder={decoder}"
        )
