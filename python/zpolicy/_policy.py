"""Loads a trained policy, which can drive another simulator or a real arm."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._convert import Array, PathLike, Settings, checked, unpacked, words


class Policy:
    """Runs the policy of a run or a checkpoint deterministically, exactly as `zpolicy eval` does."""

    observations: list[str]
    """The names of the observation's numbers, in order."""
    actions: list[str]
    """The same for an action and for a pose."""
    cameras: dict[str, tuple[int, ...]]
    """The height, width and channels of each picture that it reads."""
    rate_hz: float

    def __init__(self, path: PathLike, settings: Settings | None = None) -> None:
        self._native = _native.Policy(Path(path), words(None, settings))
        self.observations, self.actions, self.rate_hz = self._native.describe()
        self.cameras = {name: tuple(shape) for name, shape in self._native.cameras()}

    def instruct(self, sentence: str) -> None:
        """Tells it what to do, from its next skill on."""
        self._native.instruct(sentence)

    def reset(self) -> None:
        """Makes the next step the first of an episode."""
        self._native.reset()

    def act(self, observation: ArrayLike | Mapping[str, Any], pose: ArrayLike | None = None) -> Array | None:
        """Returns the next action, or None once the policy has stopped or its horizon has passed.

        `pose` holds each joint's angle, and 1 for an open gripper or 0 for a closed one. A policy
        needs none if it observes every joint's position, or is for a Gymnasium environment, whose
        dictionary it takes too. Pictures come in a dictionary by their names, beside the `vector`.
        """
        if isinstance(observation, Mapping):
            parts: dict[str, Any] = dict(_leaves(observation, ""))
        else:
            parts = {"observation" if "observation" in self.cameras else "vector": observation}
        pictures = [_picture(parts, name) for name in self.cameras]
        is_whole = "vector" in parts and (len(parts) == 1 or "vector.0" not in self.observations)
        vector = parts["vector"] if is_whole else self._joined(parts)
        seen = checked(vector, "the observation", len(self.observations)).tobytes()
        measured = b"" if pose is None else checked(pose, "the pose", len(self.actions)).tobytes()
        action = self._native.act(seen, measured, pictures)
        return None if action is None else unpacked(action, -1)

    def _joined(self, leaves: dict[str, NDArray[Any]]) -> Array:
        parts = {
            name: part.astype(float).ravel()
            for name, part in leaves.items()
            if name not in self.cameras and part.dtype.kind in "biuf"
        }
        for name in [name for name in parts if name.partition("/")[0] == "desired_goal"]:
            if (achieved := name.replace("desired", "achieved", 1)) in parts:
                parts[name.replace("desired_goal", "goal_offset", 1)] = parts[name] - parts[achieved]
        order = dict.fromkeys(column.rpartition(".")[0] for column in self.observations)
        if missing := order.keys() - parts.keys():
            raise _native.Error(f"the observation lacks {', '.join(sorted(missing))}")
        return np.concatenate([np.zeros(0), *(parts[name] for name in order)]).astype(np.float32)


def _picture(parts: dict[str, Any], name: str) -> tuple[bytes, tuple[int, ...]]:
    if getattr(parts.get(name), "dtype", None) != np.uint8:
        raise _native.Error(f"the observation needs the picture {name}, as uint8. Give it in a dictionary")
    return parts[name].tobytes(), parts[name].shape


def _leaves(parts: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, part in parts.items():
        if isinstance(part, Mapping):
            yield from _leaves(part, f"{prefix}{name}/")
        else:
            yield f"{prefix}{name}", np.asarray(part)
