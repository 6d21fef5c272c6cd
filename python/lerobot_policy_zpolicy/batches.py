"""Splits LeRobot's batch into each environment's observation, as `zpolicy.Policy` takes it."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .layout import Layout

Observation = dict[str, NDArray[Any]]


def observations_in(batch: dict[str, Any], layout: Layout) -> list[Observation]:
    if missing := [key for key in (*layout.vectors, *layout.pictures) if key not in batch]:
        given = ", ".join(key for key in batch if key.startswith("observation")) or "none"
        raise ValueError(
            f"the run observes {', '.join(missing)}, and is given only {given}. "
            "Add what is missing, or rename a key with --rename_map"
        )
    parts = {camera: _pixels(key, batch[key]) for key, camera in layout.pictures.items()}
    if layout.vectors:
        vectors = [_numbers(key, batch[key], names) for key, names in layout.vectors.items()]
        parts["vector"] = np.concatenate(vectors, axis=1)
    return [dict(zip(parts, row, strict=True)) for row in zip(*parts.values(), strict=True)]


def sentences_in(batch: dict[str, Any], count: int) -> list[str]:
    task = batch.get("task") or ""
    sentences = [task] * count if isinstance(task, str) else list(task)
    if not all(sentences):
        raise ValueError("the run follows instructions, and is given none. Say what to do with --task")
    return sentences


def _numbers(key: str, values: torch.Tensor, names: list[str]) -> NDArray[np.float32]:
    if tuple(values.shape[1:]) != (len(names),):
        raise ValueError(
            f"{key} has the shape {list(values.shape)}. Give a row for each environment of {', '.join(names)}"
        )
    return values.float().numpy(force=True)


def _pixels(key: str, pictures: torch.Tensor) -> NDArray[np.uint8]:
    """Maps [batch, 3, height, width] from 0 to 1 back to the camera's own bytes, with the channels last."""
    if pictures.ndim != 4 or pictures.shape[1] != 3:
        raise ValueError(f"{key} has the shape {list(pictures.shape)}. Give [batch, 3, height, width]")
    if pictures.dtype == torch.uint8:
        return pictures.numpy(force=True).transpose(0, 2, 3, 1)
    levels = np.rint(pictures.float().numpy(force=True) * 255)
    if not 0 <= levels.min() <= levels.max() <= 255:
        raise ValueError(f"{key} is not within 0 to 1. Give pictures that are not normalised")
    return levels.astype(np.uint8).transpose(0, 2, 3, 1)
