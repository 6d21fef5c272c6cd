"""Reads Franka Kitchen's task file, and demonstrations in D4RL's layout, without zpolicy."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy
from numpy.typing import NDArray

Array = NDArray[Any]
TASK = tomllib.loads((Path(__file__).parents[2] / "sim/src/task/builtin/kitchen/task.toml").read_text())
REACH = TASK["control"]["target_reach"]
JOINTS = 9
POSITIONS = 30
# The race against JAX ends at this score.
WANTED = 3.5


@dataclass
class Demonstration:
    # These are [rows, positions] and [rows, joints].
    positions: Array
    targets: Array


def read(path: str) -> list[Demonstration]:
    with h5py.File(path) as file:
        positions = file["observations"][:, :POSITIONS]
        actions = file["actions"][:]
        ends = numpy.flatnonzero(file["terminals"][:])[:-1] + 1
    low, high = numpy.transpose(TASK["control"]["target_ranges"])
    targets = (positions[:, :JOINTS] + REACH * actions.clip(-1, 1)).clip(low, high)
    parts = (numpy.split(array.astype(numpy.float32), ends) for array in (positions, targets))
    return list(map(Demonstration, *parts))


def holding(positions: Array, columns: list[str], goals: list[str]) -> Array:
    """Maps [..., positions] to [..., goals], which is true where the goal holds."""

    def holds(goal: dict[str, Any]) -> Array:
        gaps = positions[..., list(map(columns.index, goal["observed"]))] - list(goal["observed"].values())
        return numpy.linalg.norm(gaps, axis=-1) < goal["within"]

    return numpy.stack([holds(TASK["goals"][goal]) for goal in goals], -1)
