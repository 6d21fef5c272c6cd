"""Reads skill files, and the segments that skills are learned from."""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._convert import Array, PathLike, Settings, checked, unpacked, words


class Skills:
    """Loads a skill file, or the one in a run. Poses are in the columns' own units."""

    columns: list[str]
    latent: int
    """The size of z."""
    length: int
    """Poses in a segment, or the most for skills of variable length."""
    rate_hz: float
    observations: list[str]
    """The task's observation columns that the decoder reads, if it is conditioned on them.

    A history adds columns such as `change(NAME)`, over the last control step.
    """

    prior_observations: list[str]
    """The task's observation columns that the prior reads."""

    def __init__(self, path: PathLike) -> None:
        self._native = _native.Skills(Path(path, "skills.safetensors") if Path(path).is_dir() else Path(path))
        described = json.loads(self._native.describe())
        self.columns = [column["name"] for column in described["columns"]]
        self.rate_hz = described["rate_hz"]
        self.latent, self.length = (described["architecture"][size] for size in ("latent", "length"))
        read = described["architecture"]["observations"]
        derived = (each.popitem() for each in described["architecture"]["derived"])
        self.observations = [*read, *(f"{kind}({read[column]})" for kind, column in derived)]
        self.prior_observations = (described.get("prior") or {}).get("observations", [])
        self._usual_observation = np.array(described["observation_mean"], np.float32)
        self._usual_pose = np.array(described["mean"], np.float32)
        self._are_actions = all(column["role"] == "action" for column in described["columns"])

    def _contexts(self, poses: Array, observed: ArrayLike | None) -> bytes:
        usual = np.tile(self._usual_observation, (len(poses), 1))
        seen = usual if observed is None else checked(observed, "observed", *usual.shape)
        return np.concatenate([poses, seen], axis=1).tobytes()

    def encode(
        self, segments: ArrayLike, before: ArrayLike | None = None, observed: ArrayLike | None = None
    ) -> Array:
        """Encodes poses [n, length, columns] as the mean z, [n, latent].

        `before` is [n, columns], the pose before each segment. It defaults to the segment's first.
        `observed` is [n, observations], and defaults to the demonstrations' mean.
        """
        poses = checked(segments, "segments", None, self.length, len(self.columns))
        first = poses[:, 0] if before is None else checked(before, "before", len(poses), len(self.columns))
        return unpacked(
            self._native.encode(poses.tobytes(), self._contexts(first, observed)), -1, self.latent
        )

    def decode(
        self, z: ArrayLike, before: ArrayLike | None = None, observed: ArrayLike | None = None
    ) -> Array:
        """Decodes z [n, latent] to poses [n, length, columns]. A skill that ends early is padded with NaN.

        `before` is [n, columns], where the robot is. It defaults to the demonstrations' mean pose.
        `observed` is as for `encode`.
        """
        chosen = checked(z, "z", None, self.latent)
        count = len(chosen)
        width = len(self.columns)
        start = (
            np.tile(self._usual_pose, (count, 1))
            if before is None
            else checked(before, "before", count, width)
        )
        data, lengths = self._native.decode(chosen.tobytes(), self._contexts(start, observed), count)
        poses = unpacked(data, count, self.length, width)
        poses[np.arange(self.length) >= np.array(lengths)[:, None]] = np.nan
        return poses

    def prior(self, before: ArrayLike, observed: ArrayLike | None = None) -> tuple[Array, Array | None]:
        """Returns the prior's mean and deviation as [n, latent], or for codes its logits and `None`.

        `before` is [n, columns]. Without `observed`, [n, prior_observations], it reads the pose alone.
        """
        poses = checked(before, "before", None, len(self.columns))
        shape = len(poses), len(self.prior_observations)
        seen = None if observed is None or not shape[1] else checked(observed, "observed", *shape).tobytes()
        rows = unpacked(self._native.prior(poses.tobytes(), seen), len(poses), -1)
        return rows[:, : self.latent], rows[:, self.latent :] if rows.shape[1] > self.latent else None


@dataclass(frozen=True)
class Segments:
    poses: Array
    """[n, length, columns]"""
    episodes: NDArray[np.int64]
    """[n]: the episode of each. Segments overlap, so hold out whole episodes."""
    columns: list[str]


def read_segments(
    preset: PathLike | None = None, settings: Settings | None = None, *, length: int = 10, stride: int = 1
) -> Segments:
    """Cuts the demonstrations that `pretrain` would use into segments, at the task's control rate."""
    if min(length, stride) < 1:
        raise _native.Error("length and stride must be at least 1")
    columns, episodes, notes = _native.demonstrations(words(preset, settings))
    for note in notes:
        warnings.warn(note, stacklevel=2)
    tables = [unpacked(episode, -1, len(columns)) for episode in episodes]
    cuts = [
        table[np.arange(0, len(table) - length + 1, stride)[:, None] + np.arange(length)] for table in tables
    ]
    if not any(map(len, cuts)):
        raise _native.Error(f"no demonstration has {length} rows. Lower length")
    return Segments(
        np.concatenate(cuts), np.repeat(np.arange(len(cuts)), [len(cut) for cut in cuts]), columns
    )
