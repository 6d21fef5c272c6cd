"""Reads what an environment returns. Any form with one meaning is taken, and any other is an error."""

import math
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy
from zpolicy_worker import UnusableError

Array = Any
FIX = "Fix that in the environment"
# These are read at every step, so they skip the checks of an array.
PLAIN_NUMBERS = (float, int, numpy.floating, numpy.integer, numpy.bool_)


def shown(value: Any) -> str:
    """Returns it on one short line, for a message."""
    return " ".join(reprlib.repr(value.item() if isinstance(value, numpy.generic) else value).split())


def on_host(values: Any) -> Array:
    """Takes a tensor from its device."""
    values = values.detach() if hasattr(values, "detach") else values
    return numpy.asarray(values.cpu() if hasattr(values, "cpu") else values)


def numbers(name: str, given: Any) -> Array:
    """Returns an array of booleans, integers or floats."""
    try:
        values = given if type(given) is numpy.ndarray else on_host(given)
        # Gymnasium gathers some numbers as objects.
        values = numpy.array(values.tolist()) if values.dtype.kind == "O" else values
        if values.dtype.kind in "biuf":
            return values
    except (TypeError, ValueError):
        pass
    raise UnusableError(f"{name} is {shown(given)}, which is no number or array of numbers. {FIX}")


def shaped(name: str, given: Any, shape: tuple[int, ...], count: int | None = None) -> Array:
    """Returns it in this shape, or with a `count` of worlds in [count, *shape]."""
    values = numbers(name, given)
    due = shape if count is None else (count, *shape)
    if values.shape == due:
        return values
    own = values.shape if count is None else values.shape[1:]
    axes = [[length for length in one if length != 1] for one in (own, shape)]
    # A flat array has one reading, and one with other axes may be transposed.
    is_plain = axes[0] == axes[1] or min(map(len, axes)) <= 1
    if values.size != math.prod(due) or math.prod(own) != math.prod(shape) or not is_plain:
        needs = "it needs" if count is None else f"{count} worlds need"
        raise UnusableError(f"{name} has the shape {values.shape}, where {needs} {due}. {FIX}")
    return values.reshape(due)


def number(name: str, given: Any) -> float:
    if isinstance(given, PLAIN_NUMBERS):
        return float(given)
    values = numbers(name, given)
    if values.size != 1:
        raise UnusableError(f"{name} has the shape {values.shape}, and must be one number. {FIX}")
    return float(values.item())


def flag(name: str, given: Any) -> bool:
    if type(given) is bool:
        return given
    value = number(name, given)
    if value not in (0, 1):
        raise UnusableError(f"{name} is {value}, and must be true or false. {FIX}")
    return bool(value)


def flags(name: str, given: Any, count: int) -> Array:
    values = shaped(name, given, (), count)
    for odd in values[(values != 0) & (values != 1)][:1]:
        flag(name, odd)
    return values != 0


def info_of(verb: str, given: Any) -> Mapping[Any, Any]:
    if type(given) is not dict and given is not None and not isinstance(given, Mapping):
        raise UnusableError(f"the info of its {verb} is {shown(given)}, and must be one dict. {FIX}")
    return given or {}


def as_number(value: Any) -> float | None:
    """Returns None for anything but one number. It is for what is only logged."""
    if isinstance(value, PLAIN_NUMBERS):
        return float(value)
    try:
        is_scalar = hasattr(value, "shape") and math.prod(value.shape) == 1
        return number("it", value) if is_scalar else None
    except (UnusableError, TypeError):
        return None
