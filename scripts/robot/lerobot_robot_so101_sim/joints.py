"""The joints, and a real follower's default units: degrees, and 0 (shut) to 100 (open) for the gripper."""

from collections.abc import Mapping
from typing import Any

import numpy
from numpy.typing import NDArray

Array = NDArray[Any]

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
KEYS = tuple(f"{joint}.pos" for joint in JOINTS)
# Radians in the makers' model, whose zero is the middle of a joint's range, as a calibrated arm's is.
GRIPPER_SHUT = -0.17453
GRIPPER_OPEN = 1.74533
ZERO_RADIANS = numpy.array([0, 0, 0, 0, 0, GRIPPER_SHUT])
RADIANS_PER_UNIT = numpy.array([*[numpy.pi / 180] * 5, (GRIPPER_OPEN - GRIPPER_SHUT) / 100])


def to_units(radians: Array) -> Array:
    return (radians - ZERO_RADIANS) / RADIANS_PER_UNIT


def to_radians(units: Array) -> Array:
    return units * RADIANS_PER_UNIT + ZERO_RADIANS


def named(units: Array) -> dict[str, float]:
    return dict(zip(KEYS, map(float, units), strict=True))


def in_order(values: Mapping[str, Any]) -> Array:
    return numpy.array([values[key] for key in KEYS], numpy.float32)
