"""Runs zpolicy and its peers in turns, and prints the medians as Markdown.

Usage, from the scripts folder: python -m peers PROGRAM [--robosuite PATH/TO/BaxterLift] [--ppo-minutes 30]
"""

import argparse
import shutil
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import mujoco
import torch
from common import robosuite_model
from common.command import Program, first_reaching, header, row

from .bare import BareStepping
from .flat_ppo import time_to_success
from .lift import BatchedLift, SingleLift
from .reinforce import Reinforce, pretraining_step_seconds

SECONDS = 2
PRETRAINING_STEPS = 1000


class Comparison:
    def __init__(self, program: Path, folder: Path, robosuite: Path | None, run: Path | None) -> None:
        self.program = Program(program, folder)
        self.folder = folder
        self.figures: dict[str, list[float]] = defaultdict(list)
        if run:
            shutil.copytree(run, folder / "run")
        else:
            self.zpolicy("train train.pictures=false --threads 2 --out run")
        self.checkpoint = max((folder / "run/checkpoints").iterdir())
        for physics in ("fast", "exact"):
            self.zpolicy(f"task export baxter-lift task.physics={physics} --out {physics}.xml")
        self.models: dict[str, BareStepping] = {}
        if robosuite:
            self.zpolicy("eval --agent scripted task.physics=exact --episodes 50 --record lifts.hdf5")
            ours = (folder / "fast.xml").read_text().replace('discardvisual="false"', 'discardvisual="true"')
            models = {
                "our fast model": mujoco.MjModel.from_xml_string(ours),
                "robosuite's at 20 ms": robosuite_model.load(robosuite, True),
            }
            self.models = {name: BareStepping(model, folder / "lifts.hdf5") for name, model in models.items()}

    def zpolicy(self, words: str) -> Any:
        return self.program(*words.split())

    def note(self, name: str, value: float) -> float:
        self.figures[name].append(value)
        return value

    def ours(self, name: str, words: str) -> Any:
        timing = self.zpolicy(f"bench --from run --seconds {SECONDS} {words}")
        self.note(f"zpolicy, {name}: steps/s", timing["env_steps_per_second"])
        self.note(f"zpolicy, {name}: bare physics, steps/s", timing["physics_steps_per_second"])
        self.note(f"zpolicy, {name}: share of bare physics", timing["share_of_physics"])
        self.note(f"zpolicy, {name}: success", timing["success"])
        return timing

    def peer(self, name: str, lift: BatchedLift | SingleLift, threads: int = 1) -> Any:
        torch.set_num_threads(threads)
        timing = Reinforce(self.checkpoint, lift).time(SECONDS)
        self.note(f"{name}: steps/s", timing.steps_per_second)
        self.note(f"{name}: success", timing.success)
        self.note(f"{name}: return", timing.mean_return)
        return timing

    def round(self, seed: int) -> None:
        """Each ratio is of two figures taken one after the other."""
        one = self.ours("one thread", "--threads 1")
        two = self.ours("fast", "--threads 2")
        speed = two["env_steps_per_second"]
        self.note("ratio: two threads to one", speed / one["env_steps_per_second"])
        bare = two["physics_steps_per_second"] / one["physics_steps_per_second"]
        self.note("ratio: two threads to one, bare physics", bare)
        best = self.peer("best Python", BatchedLift(self.folder / "fast.xml", 32, seed))
        self.note(
            "best Python: share of bare physics", best.steps_per_second / two["physics_steps_per_second"]
        )
        self.note("ratio: zpolicy to the best Python", speed / best.steps_per_second)
        self.note("update, zpolicy: ms", 1e3 * two["update_seconds"])
        self.note("update, PyTorch: ms", 1e3 * best.update_seconds)
        self.note("ratio: update, PyTorch to zpolicy", best.update_seconds / two["update_seconds"])
        published = self.peer("published loop, exact", SingleLift(self.folder / "exact.xml", seed))
        exact = self.ours("exact", "--threads 2 task.physics=exact")["env_steps_per_second"]
        self.note("ratio: zpolicy on fast to the published loop", speed / published.steps_per_second)
        self.note("ratio: zpolicy on exact to the published loop", exact / published.steps_per_second)
        self.pretraining()
        speeds = []
        for name, stepping in self.models.items():
            steps_per_second, lifted = stepping.time()
            speeds.append(self.note(f"bare, {name}: steps/s", steps_per_second))
            self.note(f"bare, {name}: lifted", lifted)
        if speeds:
            self.note("ratio: our fast model to robosuite's at 20 ms", speeds[0] / speeds[1])

    def pretraining(self) -> None:
        pretrain = "skills pretrain builtin:human-lifts --force --out skills.safetensors skills.steps="
        idle, busy = (self.zpolicy(f"{pretrain}{steps}")["seconds"] for steps in (0, PRETRAINING_STEPS))
        ours = self.note("pretraining step, zpolicy: ms", 1e3 * (busy - idle) / PRETRAINING_STEPS)
        theirs = []
        for threads in (2, 1):
            torch.set_num_threads(threads)
            theirs.append(1e3 * pretraining_step_seconds())
        best = self.note("pretraining step, PyTorch on its better thread count: ms", min(theirs))
        self.note("ratio: pretraining step, PyTorch to zpolicy", best / ours)

    def race(self, minutes: float) -> None:
        ours = self.note("seconds to 90%, zpolicy", first_reaching(self.folder / "run", 0.9, "seconds"))
        seconds, success = time_to_success(self.folder / "fast.xml", 60 * minutes)
        self.note("seconds to 90% or to the cap, Stable-Baselines3", seconds)
        self.note("best success, Stable-Baselines3", success)
        self.note("ratio: Stable-Baselines3's time to zpolicy's", seconds / ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument(
        "--robosuite", type=Path, help="robosuite 0.3.0's BaxterLift demonstrations, for its model"
    )
    parser.add_argument("--run", type=Path, help="a finished default run, in place of training one")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--ppo-minutes", type=float, default=30, help="0 leaves Stable-Baselines3 out")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        comparison = Comparison(arguments.program, Path(folder), arguments.robosuite, arguments.run)
        for seed in range(arguments.rounds):
            comparison.round(seed)
        if arguments.ppo_minutes:
            comparison.race(arguments.ppo_minutes)
    header("measure", "median", "lowest", "highest")
    for name, values in comparison.figures.items():
        row(name, *(f"{pick(values):.5g}" for pick in (statistics.median, min, max)))


if __name__ == "__main__":
    main()
