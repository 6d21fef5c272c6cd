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
    rate_hz: float

    def __init__(self, path: PathLike, settings: Settings | None = None) -> None:
        self._native = _native.Policy(Path(path), words(None, settings))
        self.observations, self.actions, self.rate_hz = self._native.describe()

    def reset(self) -> None:
        """Makes the next step the first of an episode."""
        self._native.reset()

    def act(self, observation: ArrayLike | Mapping[str, Any], pose: ArrayLike | None = None) -> Array | None:
        """Returns the next action, or None once the policy has stopped or its horizon has passed.

        `pose` holds each joint's angle, and 1 for an open gripper or 0 for a closed one. A policy
        needs none if it observes every joint's position, or is for a Gymnasium environment, whose
        dictionary it takes too.
        """
        if isinstance(observation, Mapping):
            observation = self._joined(observation)
        seen = checked(observation, "the observation", len(self.observations)).tobytes()
        measured = b"" if pose is None else checked(pose, "the pose", len(self.actions)).tobytes()
        action = self._native.act(seen, measured)
        return None if action is None else unpacked(action, -1)

    def _joined(self, observation: Mapping[str, Any]) -> Array:
        parts = dict(_leaves(observation, ""))
        for name in [name for name in parts if name.partition("/")[0] == "desired_goal"]:
            if (achieved := name.replace("desired", "achieved", 1)) in parts:
                parts[name.replace("desired_goal", "goal_offset", 1)] = parts[name] - parts[achieved]
        order = dict.fromkeys(column.rpartition(".")[0] for column in self.observations)
        if missing := order.keys() - parts.keys():
            raise _native.Error(f"the observation lacks {', '.join(sorted(missing))}")
        return np.concatenate([parts[name] for name in order]).astype(np.float32)


def _leaves(parts: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, NDArray[np.float64]]]:
    for name, part in parts.items():
        if isinstance(part, Mapping):
            yield from _leaves(part, f"{prefix}{name}/")
        else:
            yield f"{prefix}{name}", np.asarray(part, float).ravel()
