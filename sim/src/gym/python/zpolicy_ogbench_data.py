"""OGBench's data: play by the oracles in its package, as its own was made, and a single task's rewards."""

import importlib
import os
from typing import Any

import numpy
from zpolicy_ogbench import make_registered
from zpolicy_worker import UnusableError

ROWS = 1001
NOISE = 0.1
# Each episode draws its chance of stacking a cube from this range.
STACKING = {
    "cube-single": (0.0, 0.0),
    "cube-double": (0.0, 0.25),
    "cube-triple": (0.05, 0.35),
    "cube-quadruple": (0.1, 0.5),
    "cube-octuple": (0.0, 0.35),
}


def keeps_cube_in_view(positions: Any) -> bool:
    """The scene's data leaves out episodes whose cube rolls off to a side. `positions` is [rows, qpos]."""
    across = positions[:, 15]
    is_in_drawer = abs(positions[:, 16] - 0.07) <= 0.01
    return bool(((across < 0.29) & ((across > -0.3) | is_in_drawer)).all())


def save(path: str, arrays: dict[str, Any]) -> None:
    unfinished = f"{path}.{os.getpid()}.npz"
    numpy.savez(unfinished, **arrays)
    os.replace(unfinished, path)


class Play:
    def __init__(self, recipe: dict[str, Any]) -> None:
        self.name = recipe["environment"]
        self.is_noisy = recipe["style"] == "noisy"
        self.is_puzzle = self.name.startswith("puzzle")
        self.env = make_registered(
            f"{self.name}-v0",
            recipe["style"],
            terminate_at_goal=False,
            mode="data_collection",
            max_episode_steps=ROWS,
        )

    def close(self) -> None:
        self.env.close()

    def oracle(self, observation: Any, info: dict[str, Any]) -> Any:
        thing = info["privileged/target_task"]
        style = "markov" if self.is_noisy else "plan"
        chosen: dict[str, Any] = {"min_norm": 0.4} if self.is_noisy else {"noise": NOISE}
        if self.is_puzzle:
            chosen["gripper_always_closed"] = True
        if self.is_noisy and self.name == "scene" and thing == "cube":
            chosen["max_step"] = 100
        module = importlib.import_module(f"ogbench.manipspace.oracles.{style}.{thing}_{style}")
        oracle = getattr(module, f"{thing.title()}{style.title()}Oracle")(env=self.env, **chosen)
        oracle.reset(observation, info)
        return oracle

    def disturbed(self, action: Any, level: float) -> Any:
        if numpy.random.random() < (0.2 if self.is_puzzle else 0.1):
            return numpy.random.uniform(-1, 1, len(action))
        return action + level * numpy.random.normal(0, [1, 1, 1, 3, 10])

    def attempt(self) -> dict[str, Any]:
        observation, info = self.env.reset(seed=numpy.random.randint(2**31))
        stacking = numpy.random.uniform(*STACKING.get(self.name, (0.5, 0.5)))
        level = numpy.random.uniform(0, NOISE)
        oracle = self.oracle(observation, info)
        rows = []
        for _ in range(ROWS):
            action = oracle.select_action(observation, info)
            action = numpy.clip(self.disturbed(action, level) if self.is_noisy else action, -1, 1)
            row = {"observations": observation, "actions": action}
            observation, *_, info = self.env.step(action)
            kept = ("qpos", "qvel", "button_states")
            rows.append(row | {key: info[f"prev_{key}"] for key in kept if key in info})
            if oracle.done:
                oracle = self.oracle(*self.env.unwrapped.set_new_target(p_stack=stacking))
        arrays = {key: numpy.array([row[key] for row in rows], numpy.float32) for key in rows[0]}
        return arrays | {"terminals": numpy.arange(ROWS) == ROWS - 1}

    def episode(self, job: tuple[int, str]) -> bytes:
        seed, path = job
        # The oracles draw from the global generator.
        numpy.random.seed(seed)
        played = self.attempt()
        while self.name == "scene" and not keeps_cube_in_view(played["qpos"]):
            played = self.attempt()
        save(path, played)
        return b""

    def join(self, job: tuple[list[str], str]) -> bytes:
        """Writes the episodes as one file in the benchmark's layout."""
        paths, joined = job
        episodes = [dict(numpy.load(path)) for path in paths]
        save(joined, {key: numpy.concatenate([one[key] for one in episodes]) for key in episodes[0]})
        return b""


class Rewards:
    def __init__(self, recipe: dict[str, Any]) -> None:
        self.name = recipe["id"]
        self.env = make_registered(self.name, recipe["style"])

    def close(self) -> None:
        self.env.close()

    def add(self, job: tuple[str, str]) -> bytes:
        """Writes a copy with rewards and masks, unless the file has its own, or no states to tell them by."""
        from ogbench.relabel_utils import relabel_dataset

        path, copy = job
        with numpy.load(path) as file:
            if "rewards" in file or not {"observations", "actions", "terminals", "qpos"} <= set(file):
                return b""
            data = {key: file[key] for key in file if key != "qvel"}
        width = data["observations"].shape[1:]
        if width != self.env.observation_space.shape:
            raise UnusableError(f"its observations are {width}, and not those of {self.name}. Give its own")
        relabel_dataset(self.name, self.env, data)
        kept = {key: data[key] for key in ("observations", "actions", "terminals", "rewards", "masks")}
        save(copy, kept | {"valids": data["terminals"] == 0})
        return b""
