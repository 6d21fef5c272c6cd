"""An environment's observations and actions, in the forms that zpolicy sends and receives."""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy
from gymnasium import spaces
from zpolicy_worker import UnusableError

Array = Any
# An observation of more numbers than this is no vector, so its pictures need not be named.
MAX_VECTOR = 10_000
MIN_SIDE = 8
TEXT_BYTES = 384
NO_LIMIT = 1e30


class Part(NamedTuple):
    path: tuple[str, ...]
    space: Any

    @property
    def name(self) -> str:
        return "/".join(self.path) or "observation"

    def of(self, observation: Any) -> Any:
        return functools.reduce(operator.getitem, self.path, observation)

    def is_text(self) -> bool:
        return isinstance(self.space, spaces.Text) or getattr(self.space.dtype, "kind", "") == "U"

    def size(self) -> int | None:
        """Returns None for what does not flatten to numbers."""
        try:
            return int(spaces.flatdim(self.space))
        except (NotImplementedError, ValueError):
            return None

    def can_be_picture(self) -> bool:
        if not isinstance(self.space, spaces.Box) or not 2 <= len(self.space.shape) <= 4:
            return False
        return sorted(self.space.shape)[-2] >= MIN_SIDE and self.space.is_bounded()

    def as_bytes(self, values: Array) -> Array:
        """Pixels of another type span their space's bounds."""
        if self.space.dtype != numpy.uint8:
            low, high = float(self.space.low.min()), float(self.space.high.max())
            values = (
                ((numpy.asarray(values, numpy.float32) - low) * (255 / (high - low))).round().clip(0, 255)
            )
        return numpy.asarray(values, numpy.uint8)


def parts_of(space: Any, path: tuple[str, ...] = ()) -> Iterator[Part]:
    """Yields them in the order in which the space flattens."""
    if isinstance(space, spaces.Dict):
        for key, inner in space.spaces.items():
            yield from parts_of(inner, (*path, key))
    else:
        yield Part(path, space)


def choices_of(space: Any) -> list[tuple[int, int]]:
    """Returns the first number and the count of options of each choice, if it flattens to one-hots alone."""
    if isinstance(space, spaces.Discrete):
        return [(int(space.start), int(space.n))]
    if isinstance(space, spaces.MultiDiscrete):
        return list(zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True))
    inner = [choices_of(part) for part in space.spaces] if isinstance(space, spaces.Tuple) else []
    return [choice for part in inner for choice in part] if all(inner) else []


def finite_or_none(limit: float) -> float | None:
    """Some write the largest float for no limit."""
    return limit if abs(limit) < NO_LIMIT else None


class Observations:
    """Sorts an observation's parts into a vector, the true state, an instruction and pictures."""

    def __init__(self, space: Any, cameras: list[str], state_key: str | None, reads_text: bool) -> None:
        self.text = [part for part in parts_of(space) if part.is_text() and reads_text][:1]
        parts = [part for part in parts_of(space) if part.size() is not None and part not in self.text]
        self.text_bytes = TEXT_BYTES * len(self.text)
        self.left_out = [
            part.name for part in parts_of(space) if part.size() is None and part not in self.text
        ]
        listed = ", ".join(part.name for part in parts)
        self.state = [part for part in parts if state_key in (part.name, part.name.partition("/")[0])]
        if state_key and not self.state:
            raise UnusableError(
                f"task.state_key names `{state_key}`. Choose among its observation's parts: {listed}"
            )
        parts = [part for part in parts if part not in self.state]
        able = {part.name: part for part in parts if part.can_be_picture()}
        for name in cameras:
            if name not in able or cameras.count(name) > 1:
                raise UnusableError(
                    f"task.cameras has `{name}`. Name each once, from its pictures: "
                    f"{', '.join(able) or 'none'}. A picture is a bounded Box "
                    f"of at least {MIN_SIDE} pixels a side"
                )
        is_large = sum(part.size() or 0 for part in parts) > MAX_VECTOR
        self.pictures = [able[name] for name in cameras or (able if is_large else ())]
        self.vector = [part for part in parts if part.name not in (able if is_large else cameras)]

    def one_hots(self) -> list[dict[str, Any]]:
        found = {part.name: choices_of(part.space) for part in self.vector}
        return [
            {"group": name, "firsts": [first for first, _ in own], "options": [count for _, count in own]}
            for name, own in found.items()
            if own
        ]

    def notes(self) -> Iterator[str]:
        for name in self.left_out:
            yield f"the observation's {name} is not made of numbers, and is left out"
        for part in self.vector:
            if part.can_be_picture() and part.space.dtype == numpy.uint8:
                yield f"{part.name} is read as a plain vector. For convolutions, set task.cameras={part.name}"

    def rows(
        self, observation: Any, added: list[Array], count: int, flatten: Callable[[Any, Any], Array]
    ) -> Array:
        """Returns [count, floats] as `parts.rs` reads them. `added` ends the vector."""
        vector, state = (
            [flatten(part.space, part.of(observation)) for part in own] for own in (self.vector, self.state)
        )
        floats = numpy.hstack([numpy.reshape(values, (count, -1)) for values in (*vector, *added, *state)])
        if not self.pictures and not self.text:
            return floats.astype("<f4")
        sentences = [str(part.of(observation)).encode().ljust(TEXT_BYTES) for part in self.text]
        if any(len(sentence) > TEXT_BYTES for sentence in sentences):
            raise UnusableError(f"its instruction is over {TEXT_BYTES} bytes. Shorten it")
        pixels = [numpy.frombuffer(sentence, numpy.uint8) for sentence in sentences]
        pixels += [part.as_bytes(flatten(part.space, part.of(observation))) for part in self.pictures]
        padding = numpy.zeros((count, -sum(part.size() or 0 for part in self.pictures) % 4), numpy.uint8)
        packed = numpy.hstack([*(values.reshape(count, -1) for values in pixels), padding])
        return numpy.hstack([floats.astype("<f4"), packed.view("<f4")])


class Actions:
    """A discrete action arrives as the number of each chosen option, from 0."""

    def __init__(self, space: Any) -> None:
        self.space, self.size = space, math.prod(space.shape or ())
        self.ranges: list[list[float | None]] = []
        self.resting = numpy.zeros(self.size)
        choices = []
        if isinstance(space, spaces.Box):
            limits = numpy.column_stack([space.low.ravel(), space.high.ravel()]).astype(float)
            self.ranges = [[finite_or_none(limit) for limit in pair] for pair in limits.tolist()]
            self.resting = limits.mean(1) if space.is_bounded() else self.resting.clip(*limits.T)
        elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            choices = choices_of(space)
        elif isinstance(space, spaces.MultiBinary):
            choices = [(0, 2)] * self.size
        else:
            raise UnusableError(
                f"its actions are {space}, and must be a Box, Discrete, MultiDiscrete or "
                "MultiBinary. Wrap it in a gym:MODULE:FUNCTION"
            )
        self.firsts = [first for first, _ in choices]
        self.choices = [count for _, count in choices]

    def own(self, rows: Any) -> Array:
        """Maps [actions, size] to a batch of the space's own."""
        actions = numpy.array(rows, self.space.dtype).reshape(-1, *self.space.shape)
        return actions + self.space.start if hasattr(self.space, "start") else actions
