"""The large PointMaze, which notes each cell that an episode of training enters."""

from pathlib import Path
from typing import Any

import gymnasium
import gymnasium_robotics

FIRST_VAL_SEED = 1 << 31


class Watched(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Each cell becomes an empty file in `folder`."""

    def __init__(self, env: Any, folder: str) -> None:
        super().__init__(env)
        self.folder = folder
        self.is_training = False
        self.visited = set[str]()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.is_training = seed is not None and seed < FIRST_VAL_SEED
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        outcome = super().step(action)
        inner = self.unwrapped
        cell = "{}-{}".format(*vars(inner)["maze"].cell_xy_to_rowcol(outcome[0]["achieved_goal"]))
        if self.is_training and cell not in self.visited:
            self.visited.add(cell)
            Path(self.folder, cell).touch()
        return outcome


def make(folder: str, **arguments: Any) -> Watched:
    gymnasium.register_envs(gymnasium_robotics)
    return Watched(gymnasium.make("PointMaze_Large-v3", **arguments), folder)
