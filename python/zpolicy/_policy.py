"""Loads a trained policy, which can drive another simulator or a real arm."""

import warnings
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._convert import Array, PathLike, Settings, checked, unpacked, words

MISSING = np.array([np.nan])


class Policy:
    """Runs the policy of a run or a checkpoint deterministically, exactly as `zpolicy eval` does."""

    observations: list[str]
    """The names of the observation's numbers, in order."""
    actions: list[str]
    """The same for an action and for a pose."""
    cameras: dict[str, tuple[int, ...]]
    """The height, width and channels of each picture that it reads."""
    rate_hz: float
    recorded_names: dict[str, str]
    """What the demonstrations called each of `observations` and `actions`, such as `elbow.pos`."""
    follows_instructions: bool
    chunk: int
    """The number of actions that follow from one observation."""
    held: str | None = None
    """Why the latest action holds the pose, if it does."""

    def __init__(
        self,
        path: PathLike,
        settings: Settings | None = None,
        *,
        endless: bool = False,
        realtime: bool = False,
    ) -> None:
        """An `endless` policy goes on past its horizon, as that of a data set alone always does.

        In `realtime`, only the first step waits. Each later segment is computed while the one before it runs.
        """
        self._native = _native.Policy(Path(path), words(None, settings), endless, realtime)
        self.observations, self.actions, self.rate_hz = self._native.describe()
        self.cameras = {name: tuple(shape) for name, shape in self._native.cameras()}
        names = [*self.observations, *self.actions]
        self.recorded_names = {name: self._native.recorded_name(name) for name in names}
        self.follows_instructions = self._native.follows_instructions()
        self.chunk = self._native.chunk()

    def instruct(self, sentence: str) -> None:
        """Tells it what to do, from its next skill on."""
        self._native.instruct(sentence)

    def reset(self) -> None:
        """Makes the next step the first of an episode."""
        self._native.reset()
        self.held = None

    def act(self, observation: ArrayLike | Mapping[str, Any], pose: ArrayLike | None = None) -> Array | None:
        """Returns the next action, or None once the policy has stopped or its horizon has passed.

        `pose` holds each joint's angle, and 1 for an open gripper or 0 for a closed one. A policy
        needs none if it observes every joint's position, or is for a Gymnasium environment, whose
        dictionary it takes too. Pictures come in a dictionary by their names, beside the `vector`.
        A LeRobot robot's own dictionary will do too, whose joints have their recorded names.
        """
        if isinstance(observation, Mapping):
            parts: dict[str, Any] = dict(_leaves(observation, ""))
        else:
            parts = {"observation" if "observation" in self.cameras else "vector": observation}
        pictures = [_picture(parts, name) for name in self.cameras]
        is_whole = "vector" in parts and (len(parts) == 1 or "vector.0" not in self.observations)
        vector = parts["vector"] if is_whole else self._joined(parts)
        size = len(self.observations)
        seen = checked(vector, "the observation", size, finite=False).tobytes() if size else b""
        measured = b"" if pose is None else checked(pose, "the pose", len(self.actions)).tobytes()
        action = self._native.act(seen, measured, pictures)
        held = self._native.held()
        if held and not self.held:
            warnings.warn(f"holding the pose, since {held}", RuntimeWarning, stacklevel=2)
        self.held = held
        return None if action is None else unpacked(action, -1)

    def _joined(self, leaves: dict[str, NDArray[Any]]) -> Array:
        parts = {
            name: part.astype(float).ravel()
            for name, part in leaves.items()
            if part.dtype.kind in "biuf" and (part.ndim < 3 or f"{name}.0" in self.recorded_names)
        }
        for name in [name for name in parts if name.partition("/")[0] == "desired_goal"]:
            if (achieved := name.replace("desired", "achieved", 1)) in parts:
                parts[name.replace("desired_goal", "goal_offset", 1)] = parts[name] - parts[achieved]
        found = [np.zeros(0)]
        for array, columns in groupby(self.observations, lambda column: column.rpartition(".")[0]):
            # What is missing is NaN, so that a policy with a margin can hold its pose.
            each = [parts.get(self.recorded_names[column], MISSING) for column in columns]
            found += [parts[array]] if array in parts else each
        return np.concatenate(found).astype(np.float32)


def _picture(parts: dict[str, Any], name: str) -> tuple[bytes, tuple[int, ...]]:
    """A picture that is missing has no bytes. A robot calls `observation.images.front` just `front`."""
    picture = parts.get(name, parts.get(name.rpartition(".")[2]))
    if picture is None:
        return b"", ()
    if getattr(picture, "dtype", None) != np.uint8:
        raise _native.Error(f"the observation needs the picture {name}, as uint8")
    return picture.tobytes(), picture.shape


def _leaves(parts: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, part in parts.items():
        if isinstance(part, Mapping):
            yield from _leaves(part, f"{prefix}{name}/")
        elif part is not None:
            yield f"{prefix}{name}", np.asarray(part)
