"""Measures instructions on Kitchen, hindsight on FetchPush, and exploration in the large PointMaze.

PYTHONPATH=scripts python scripts/results/many_goals.py PROGRAM FOLDER instructions DATA
PYTHONPATH=scripts python scripts/results/many_goals.py PROGRAM FOLDER push|maze
The last two need scripts/gym/requirements.txt, and `push` needs Stable-Baselines3.
"""

import json
import os
import subprocess
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path
from statistics import median

from common.command import header, row
from trials import ON_TEST, UNTUNED, Trials, before_and_after, cost, decimals, percents

TOLD = {"attention": "", "lstm": "policy.language=lstm", "one-hot": "task.one_hot=true"}
PUSH = "FetchPush-v4"
PRESET = Path(__file__).parents[2] / "presets/point-maze.toml"
FREE_CELLS = 46
PLAIN = "policy.map=false policy.width=64 learner.hindsight=0 learner.discount=0.9 learner.replay=50000"
EXPLORERS = {"plain": PLAIN, "curiosity": f"{PLAIN} learner.curiosity=0.1", "map": ""}


def instructions(trials: Trials, data: str) -> None:
    """The default has three seeds, and the others one."""
    kitchen = f"kitchen-instructed skills.demos={data} train.score_on_exact=false"
    wanted = [((name, f"{kitchen} {own}"), UNTUNED[:1] if own else UNTUNED) for name, own in TOLD.items()]
    header("told by", "the prior alone", "before", "trained orders", "held out", "shuffled", "steps", "time")
    for name, own in zip(TOLD, trials.each(wanted), strict=True):
        shuffled = [
            trials.once(f"{trial.run.name}-shuffled", "eval", trial.run, *ON_TEST[:3], "task.shuffle=true")
            for trial in own
        ]
        on_val = [
            decimals(trial.trained[key] for trial in own) for key in ["score_prior", "score_before", "score"]
        ]
        on_test = [
            decimals(trial.tested["score"] for trial in own),
            decimals(found["score"] for found in shuffled),
        ]
        row(name, *on_val, *on_test, *cost(own))


def push(trials: Trials) -> None:
    """The peer gets the median of our runs' times, on one core as they do."""
    own = trials.many({"push": f"gym:{PUSH} recipe=hindsight"}, UNTUNED)["push"]
    header("learner", "before", "after", "steps", "time")
    row("zpolicy", *before_and_after(own), *cost(own))
    seconds = median(trial.trained["seconds"] for trial in own)
    script = Path(__file__).parents[1] / "peers/sac_her.py"
    said = subprocess.check_output([sys.executable, script, PUSH, str(seconds), str(UNTUNED[0]), "1"])
    peer = json.loads(said.splitlines()[-1])
    row(
        "Stable-Baselines3",
        "",
        percents([peer["success"]]),
        f"{peer['env_steps'] // 1000}k",
        f"{seconds:.0f} s",
    )


def maze(trials: Trials) -> None:
    """All have the preset's skills, and SAC for its steps. The map has three seeds, and the others one."""
    os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parent)
    arguments = tomllib.loads(PRESET.read_text())["task"]["arguments"]
    settings = {}
    for name, own in EXPLORERS.items():
        for seed in UNTUNED:
            (folder := trials.folder.resolve() / f"{name}-{seed}-visited").mkdir(exist_ok=True)
            task = {"name": "gym:watched_maze:make", "arguments": [*arguments, f"folder={folder}"]}
            lines = [f"{key} = {json.dumps(value)}" for key, value in task.items()]
            rest = PRESET.read_text().partition("[skills]")[2]
            folder.with_suffix(".toml").write_text(
                "\n".join(['recipe = "hindsight"', "[task]", *lines, "[skills]", rest])
            )
        settings[name] = f"{trials.folder}/{name}-SEED-visited.toml {own}"
    header("explorer", "before", "after", "share of the maze", "steps", "time")
    wanted = [(named, UNTUNED[:1] if EXPLORERS[named[0]] else UNTUNED) for named in settings.items()]
    for name, runs in zip(settings, trials.each(wanted), strict=True):
        shares = percents(len(os.listdir(f"{trial.run}-visited")) / FREE_CELLS for trial in runs)
        row(name, *before_and_after(runs), shares, *cost(runs))


if __name__ == "__main__":
    tables: list[Callable[..., None]] = [instructions, push, maze]
    table = {table.__name__: table for table in tables}[sys.argv[3]]
    table(Trials(Path(sys.argv[1]), Path(sys.argv[2])), *sys.argv[4:])
