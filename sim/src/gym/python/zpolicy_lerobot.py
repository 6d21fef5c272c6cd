"""Placeholder."""

from typing import Any


def make_lerobot(kind: str, chosen: dict[str, Any]) -> Any:
    raise NotImplementedError
