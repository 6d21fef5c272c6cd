"""Reads a recording of `zpolicy demos record`, `eval --record` or `play --record`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from .keys import picture_key

LATEST_FORMAT = 4
NO_RECORDING = "is no recording of zpolicy's. Make one with `zpolicy demos record`"


class Episode(NamedTuple):
    states: NDArray[np.float32]
    actions: NDArray[np.float32]
    pictures: dict[str, NDArray[np.uint8]]
    rewards: NDArray[np.float32]
    dones: NDArray[np.bool_]
    success: bool
    sentence: str | None


def _arrays_in(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, member in sorted(group.items()):
        if isinstance(member, h5py.Group):
            yield from _arrays_in(member, f"{prefix}{name}.")
        else:
            yield prefix + name, member


class Recording:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise ValueError(f"{path} is no file. Give a recording's .hdf5")
        if not h5py.is_hdf5(path):
            raise ValueError(f"{path} {NO_RECORDING}")
        data = h5py.File(path).get("data")
        arguments = {} if data is None else json.loads(data.attrs.get("env_args", "{}"))
        if "zpolicy_format" not in arguments:
            raise ValueError(f"{path} {NO_RECORDING}")
        if arguments["zpolicy_format"] > LATEST_FORMAT:
            raise ValueError(f"{path} is of a later format. Upgrade lerobot_policy_zpolicy")
        self.demos = [data[name] for name in sorted(data, key=lambda name: int(name.removeprefix("demo_")))]
        if not self.demos:
            raise ValueError(f"{path} has no episodes. Record some, with --keep-failures if none succeeds")
        self.task: str = arguments["env_name"]
        self.rate_hz: float = arguments["rate_hz"]
        self.credit: str | None = data.attrs.get("credit")
        self.is_judged = any("success" in demo.attrs for demo in self.demos)
        first = self.demos[0]
        parts = dict(_arrays_in(first["obs"]))
        # Only a task file's recording names its actions.
        numbers = [str(index) for index in range(first["actions"].shape[1])]
        self.action_names: list[str] = arguments.get("actions") or numbers
        sizes = {name: part.shape[1] for name, part in parts.items() if part.ndim == 2}
        self.state_names = [f"{name}.{index}" for name, size in sizes.items() for index in range(size)]
        self.picture_shapes: dict[str, tuple[int, ...]] = {
            picture_key(name): part.shape[1:] for name, part in parts.items() if part.ndim == 4
        }

    def episodes(self) -> Iterator[Episode]:
        for demo in self.demos:
            parts = {name: part[:] for name, part in _arrays_in(demo["obs"])}
            rewards = demo["rewards"][:]
            vectors = [part for part in parts.values() if part.ndim == 2]
            yield Episode(
                states=np.hstack([np.zeros((len(rewards), 0), np.float32), *vectors]),
                actions=demo["actions"][:],
                pictures={picture_key(name): part for name, part in parts.items() if part.ndim == 4},
                rewards=rewards,
                dones=demo["dones"][:] != 0,
                success=bool(demo.attrs.get("success", 0)),
                sentence=demo.attrs.get("instruction"),
            )
