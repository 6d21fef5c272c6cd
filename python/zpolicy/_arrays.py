"""The arrays that a method of your own reads. Each has one row for each of a batch."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True)
class Setup:
    """Describes the task and its skills."""

    task: str
    observations: list[str]
    """The names of the vector's columns."""
    cameras: dict[str, tuple[int, ...]]
    """Each picture's height, width and channels."""
    latent: int
    """The size of z, or the number of codes."""
    has_codes: bool
    seed: int


class Observations(NamedTuple):
    """Holds NumPy arrays until `map` makes them something else. What does not apply is `None`."""

    vector: Any
    """[n, observations]"""
    normalised: Any
    """The same in deviations from the mean of training so far, within ±5."""
    prior_mean: Any
    """[n, latent]"""
    prior_std: Any
    prior_logits: Any
    """[n, codes], in place of those two."""
    images: dict[str, Any]
    """Bytes by camera, as [n, height, width, channels]."""
    tokens: Any
    """[n, words], with 0 as padding."""
    skills: Any
    """[n]: the skills that the episode has had, so 0 marks its start."""

    def map(self, convert: Callable[[Any], Any]) -> "Observations":
        """Applies a function, such as `torch.from_numpy`, to every array."""
        return Observations(*(_mapped(part, convert) for part in self))


class Transitions(NamedTuple):
    """Each row is one skill. Its value is `reward + discount * V(next)`."""

    now: Observations
    z: Any
    """[n, latent], one-hot for a code."""
    reward: Any
    """[n]"""
    discount: Any
    """[n], which is 0 where the episode terminated."""
    next: Observations
    is_demonstration: Any
    """[n]"""

    def map(self, convert: Callable[[Any], Any]) -> "Transitions":
        """Applies a function, such as `torch.from_numpy`, to every array."""
        return Transitions(*(_mapped(part, convert) for part in self))


def _mapped(part: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(part, Observations):
        return part.map(convert)
    if isinstance(part, dict):
        return {name: convert(own) for name, own in part.items()}
    return None if part is None else convert(part)


def setup_of(layout: Mapping[str, Any], seed: int = 0) -> Setup:
    return Setup(
        **{**layout, "cameras": {name: tuple(shape) for name, shape in layout["cameras"]}}, seed=seed
    )


def matrix(data: bytearray, rows: int, width: int = 0, kind: type = np.float32) -> Any:
    """Returns a view of the native half's numbers, of four bytes each. With no rows it has this `width`."""
    return np.ndarray((rows, len(data) // 4 // rows if rows else width), kind, data)


def observations(parts: Sequence[bytearray], setup: Setup) -> Observations:
    vector, normalised, centres, deviations, pixels, tokens, skills = parts
    rows = len(skills) // 4
    images = {}
    if setup.cameras:
        frames = np.frombuffer(pixels, np.uint8).reshape(rows, sum(map(math.prod, setup.cameras.values())))
        for name, shape in setup.cameras.items():
            own, frames = np.hsplit(frames, [math.prod(shape)])
            images[name] = own.reshape(rows, *shape)
    prior = matrix(centres, rows, setup.latent) if centres or not rows else None
    return Observations(
        matrix(vector, rows, len(setup.observations)),
        matrix(normalised, rows, len(setup.observations)),
        None if setup.has_codes else prior,
        None if setup.has_codes or prior is None else matrix(deviations, rows, setup.latent),
        prior if setup.has_codes else None,
        images,
        matrix(tokens, rows, kind=np.int32) if tokens else None,
        np.frombuffer(skills, np.int32),
    )


def transitions(parts: Any, setup: Setup) -> Transitions:
    now, following, (z, rewards, discounts), shown = parts
    rows = len(rewards) // 4
    return Transitions(
        observations(now, setup),
        matrix(z, rows, setup.latent),
        np.frombuffer(rewards, np.float32),
        np.frombuffer(discounts, np.float32),
        observations(following, setup),
        np.arange(rows) < shown,
    )
