"""Trains several seeds, each on one thread, and scores them on `test` under exact physics.

A trial that is already in the folder is not run again.
"""

import json
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from common.command import Program, first_reaching

# Settings were tuned with the first.
SEEDS = range(3)
UNTUNED = range(3, 6)
SIDE_BY_SIDE = 2
ON_TEST = ["--split", "test", "task.physics=exact", "--threads", "1"]


@dataclass
class Trial:
    run: Path
    trained: Any
    tested: Any

    def steps_to(self, success: float) -> float:
        """Returns the training steps until the first validation that reaches `success`."""
        return first_reaching(self.run, success, "env_steps")


class Trials:
    def __init__(self, program: Path, folder: Path) -> None:
        self.zpolicy = Program(program)
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def once(self, name: str, *words: str | Path) -> Any:
        """Returns a command's JSON object, which is cached under `name`."""
        kept = self.folder / f"{name}.json"
        if not kept.exists():
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.write_text(json.dumps(self.zpolicy(*words)))
        return json.loads(kept.read_text())

    def skills(self, name: str, settings: str = "") -> str:
        """Pretrains one skill file for all seeds, and returns the setting that uses it."""
        path = self.folder / f"{name}.safetensors"
        self.once(name, "skills", "pretrain", *settings.split(), "--out", path, "--force", "--threads", "1")
        return f"skills.file={path}"

    def one(self, name: str, settings: str, seed: int) -> Trial:
        """`SEED` in the settings stands for the seed."""
        name, run = f"{name}-{seed}", self.folder / f"{name}-{seed}"
        if not (self.folder / f"{name}.json").exists():
            shutil.rmtree(run, ignore_errors=True)
        words = [
            *settings.replace("SEED", str(seed)).split(),
            f"seed={seed}",
            "train.pictures=false",
            "--threads",
            "1",
        ]
        trained = self.once(name, "train", *words, "--out", run)
        return Trial(run, trained, self.once(f"{name}-test", "eval", run, *ON_TEST))

    def many(self, settings: dict[str, str], seeds: range = SEEDS) -> dict[str, list[Trial]]:
        return dict(zip(settings, self.each((named, seeds) for named in settings.items()), strict=True))

    def each(self, wanted: Iterable[tuple[tuple[str, str], range]]) -> list[list[Trial]]:
        """Takes each name with its settings, and its own seeds."""
        with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
            jobs = [[pool.submit(self.one, *named, seed) for seed in seeds] for named, seeds in wanted]
        return [[job.result() for job in own] for own in jobs]


def percents(shares: Iterable[float]) -> str:
    return ", ".join(f"{100 * share:.0f}" for share in shares) + "%"


def decimals(scores: Iterable[float]) -> str:
    return ", ".join(f"{score:.2f}" for score in scores)


def thousands(counts: Iterable[float]) -> str:
    """Formats the median in thousands."""
    count = median(counts)
    return "never" if count == float("inf") else f"{count / 1000:,.0f}k"


def before_and_after(trials: list[Trial]) -> list[str]:
    """Formats success before training, on `val` under the run's own physics, and after it, on `test`."""
    before = percents(trial.trained["success_before"] for trial in trials)
    return [before, percents(trial.tested["success"] for trial in trials)]


def cost(trials: list[Trial]) -> list[str]:
    seconds = median(trial.trained["seconds"] for trial in trials)
    return [thousands(trial.trained["env_steps"] for trial in trials), f"{seconds:.0f} s"]
