"""An environment's observations, as the rows of floats that zpolicy receives."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy
from gymnasium import spaces
from zpolicy_values import FIX, Array, shaped, shown
from zpolicy_worker import UnusableError

# An observation of more numbers than this is no vector, so its pictures need not be named.
MAX_VECTOR = 10_000
MIN_SIDE = 8
TEXT_BYTES = 384
# Some write the largest float for no limit.
NO_LIMIT = 1e30


def limits_of(box: Any) -> Array:
    """Returns [numbers, 2], with an infinity for each limit that it lacks."""
    limits = numpy.column_stack([box.low.ravel(), box.high.ravel()]).astype(float)
    are_real = numpy.column_stack([box.bounded_below.ravel(), box.bounded_above.ravel()])
    return numpy.where(are_real & (abs(limits) < NO_LIMIT), limits, [-numpy.inf, numpy.inf])


def choices_of(space: Any) -> list[tuple[int, int]]:
    """Returns the first number and the count of options of each choice, if it flattens to one-hots alone."""
    if isinstance(space, spaces.Discrete):
        return [(int(space.start), int(space.n))]
    if isinstance(space, spaces.MultiDiscrete):
        return list(zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True))
    inner = [choices_of(part) for part in space.spaces] if isinstance(space, spaces.Tuple) else []
    return [choice for part in inner for choice in part] if all(inner) else []


def part_at(name: str, whole: Any, key: str | int) -> Any:
    try:
        return whole[key]
    except (LookupError, TypeError, ValueError):
        found = f"only {', '.join(map(str, whole))}" if isinstance(whole, dict) and whole else shown(whole)
        raise UnusableError(f"{name} lacks the part {key!r} of its space, and has {found}. {FIX}") from None


def flattened(name: str, space: Any, given: Any, count: int | None) -> Array:
    """Returns [worlds, columns], each row as `spaces.flatten` gives it. One alone has no `count`."""
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        values = shaped(name, given, space.shape or (), count).reshape(count or 1, -1)
        return values.astype(space.dtype, copy=False) if space.dtype == numpy.float32 else values
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        return numpy.hstack(
            [flattened(f"{name}/{key}", part, part_at(name, given, key), count) for key, part in parts]
        )
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        values = shaped(name, given, space.shape or (), count).reshape(count or 1, -1)
        pairs = zip(values.T, choices_of(space), strict=True)
        rows = numpy.hstack([own[:, None] == numpy.arange(first, first + n) for own, (first, n) in pairs])
        if rows.sum() != values.size:
            stray = values[rows.sum(1).argmin()].reshape(space.shape).tolist()
            raise UnusableError(f"{name} is {shown(stray)}, which is not in its space {space}. {FIX}")
        return rows
    try:
        rows = numpy.array([spaces.flatten(space, one) for one in (given if count else [given])])
        return rows.reshape(count or 1, spaces.flatdim(space))
    except (LookupError, TypeError, ValueError):
        raise UnusableError(f"{name} is {shown(given)}, which is not in its space {space}. {FIX}") from None


class Part(NamedTuple):
    path: tuple[str, ...]
    space: Any

    @property
    def name(self) -> str:
        return "/".join(map(str, self.path)) or "observation"

    def of(self, observation: Any) -> Any:
        for key in self.path:
            observation = part_at("the observation", observation, key)
        return observation

    def flat(self, observation: Any, count: int | None) -> Array:
        name = f"the observation's {self.name}" if self.path else "the observation"
        return flattened(name, self.space, self.of(observation), count)

    def is_text(self) -> bool:
        return isinstance(self.space, spaces.Text) or getattr(self.space.dtype, "kind", "") == "U"

    def size(self) -> int | None:
        """Returns None for what does not flatten to numbers."""
        try:
            return int(spaces.flatdim(self.space))
        except (NotImplementedError, ValueError):
            return None

    def has_picture_shape(self) -> bool:
        is_grid = isinstance(self.space, spaces.Box) and 2 <= len(self.space.shape) <= 4
        return is_grid and sorted(self.space.shape)[-2] >= MIN_SIDE

    def can_be_picture(self) -> bool:
        return self.has_picture_shape() and bool(numpy.isfinite(limits_of(self.space)).all())

    def unbounded(self) -> UnusableError:
        return UnusableError(
            f"its picture {self.name} is in a Box from {self.space.low.min()} to {self.space.high.max()}, "
            "and needs a finite bound at each end to be scaled. For depth, make the upper bound the farthest "
            "distance that matters. Or name other pictures in task.cameras"
        )

    def pixels(self, observation: Any, count: int | None) -> Array:
        """Returns bytes [worlds, pixels]. Pixels of another type span their space's bounds."""
        values = self.flat(observation, count)
        if self.space.dtype != numpy.uint8:
            low, high = float(self.space.low.min()), float(self.space.high.max())
            scaled = (numpy.asarray(values, numpy.float32) - low) * (255 / (high - low or 1))
            # A depth camera gives NaN where it has no reading.
            values = numpy.nan_to_num(scaled).round().clip(0, 255)
        elif values.dtype.kind == "f" and 0 < values.max() < 1 + 1e-6 and (values % 1).any():
            raise UnusableError(
                f"its picture {self.name} has floats from 0 to 1, and its space has bytes. {FIX}"
            )
        return numpy.asarray(values, numpy.uint8)


def parts_of(space: Any, path: tuple[str, ...] = ()) -> Iterator[Part]:
    """Yields them in the order in which the space flattens."""
    if isinstance(space, spaces.Dict):
        for key, inner in space.spaces.items():
            yield from parts_of(inner, (*path, key))
    else:
        yield Part(path, space)


def total_size(parts: list[Part]) -> int:
    return sum(part.size() or 0 for part in parts)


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
        unbounded = {part.name: part for part in parts if part.has_picture_shape() and part.name not in able}
        for name in cameras:
            if name in unbounded:
                raise unbounded[name].unbounded()
            if not able:
                raise UnusableError(
                    f"the policy reads the picture `{name}`, and the environment observes none. "
                    f"Give one that does, as a bounded Box of at least {MIN_SIDE} pixels a side"
                )
            if name not in able or cameras.count(name) > 1:
                raise UnusableError(
                    f"task.cameras has `{name}`. Name each once, from its pictures: "
                    f"{', '.join(able)}. A picture is a bounded Box "
                    f"of at least {MIN_SIDE} pixels a side"
                )
        is_large = total_size(parts) > MAX_VECTOR
        self.pictures = [able[name] for name in cameras or (able if is_large else ())]
        self.vector = [part for part in parts if part.name not in (able if is_large else cameras)]
        if unbounded and total_size(self.vector) > MAX_VECTOR:
            if not cameras:
                raise max(unbounded.values(), key=lambda part: part.size() or 0).unbounded()
            self.vector = [part for part in self.vector if part.name not in unbounded]
        self.padding = -total_size(self.pictures) % 4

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

    def rows(self, observation: Any, added: list[Array], count: int | None) -> Array:
        """Returns [worlds, floats] as `backend.rs` reads them. `added` ends the vector."""
        vector = [part.flat(observation, count) for part in self.vector]
        state = [part.flat(observation, count) for part in self.state]
        floats = numpy.concatenate([*vector, *added, *state], 1, dtype="<f4")
        if not self.pictures and not self.text:
            return floats
        sentences = [str(part.of(observation)).encode().ljust(TEXT_BYTES) for part in self.text]
        if any(len(sentence) > TEXT_BYTES for sentence in sentences):
            raise UnusableError(f"its instruction is over {TEXT_BYTES} bytes. Shorten it")
        packed = [numpy.frombuffer(sentence, numpy.uint8)[None] for sentence in sentences]
        packed += [part.pixels(observation, count) for part in self.pictures]
        packed.append(numpy.zeros((len(floats), self.padding), numpy.uint8))
        return numpy.hstack([floats, numpy.ascontiguousarray(numpy.hstack(packed)).view("<f4")])
