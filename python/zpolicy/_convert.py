"""Converts settings and arrays to and from the forms that the native module uses."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import Error

Array = NDArray[np.float32]
PathLike = str | os.PathLike[str]
Settings = Mapping[str, Any]


def words(source: PathLike | None, settings: Settings | None) -> list[str]:
    """Returns the settings as command-line arguments. `source` is a preset, a task or a file."""

    def plain(value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value.tolist()

    chosen = [
        f"{key}={json.dumps(value, ensure_ascii=False, default=plain)}"
        for key, value in (settings or {}).items()
    ]
    return chosen if source is None else [os.fspath(source), *chosen]


def words_with_skills(source: PathLike, settings: Settings | None) -> list[str]:
    """The same, where `source` may be a run, which stands for its task, its settings and its skills."""
    run = Path(source)
    if not (run / "run.json").is_file():
        return words(source, settings)
    return words(run / "config.toml", {"skills.file": run / "skills.safetensors", **(settings or {})})


def checked(values: ArrayLike | None, name: str, *shape: int | None, finite: bool = True) -> Array:
    """Returns a float32 array of this shape, in which `None` stands for any size above 0."""
    if values is None:
        raise Error(f"{name} is None, and must be an array")
    array = np.asarray(values, np.float32)
    fits = array.ndim == len(shape) and all(
        want in (None, size) for want, size in zip(shape, array.shape, strict=True)
    )
    if not fits or array.size == 0:
        wanted = ", ".join("n" if size is None else str(size) for size in shape)
        raise Error(f"{name} has the shape {list(array.shape)}, and needs [{wanted}]")
    if finite and not np.isfinite(array).all():
        raise Error(f"{name} holds NaN or infinity")
    return array


def unpacked(data: bytes, *shape: int) -> Array:
    return np.frombuffer(bytearray(data), np.float32).reshape(shape)
