"""What the data set, the Gymnasium environment and the scorer must agree on."""

from typing import Any

from .cameras import CAMERAS
from .desk import CONTROL_HZ
from .joints import Array, in_order

SENTENCE = "Pick up the red cube and put it on the green circle."
# About 1.5 times a slow demonstration.
MAX_STEPS = 12 * CONTROL_HZ
# The first seed of each of zpolicy's splits. Demonstrations take those below.
FIRST_SEEDS = {"val": 2**31, "test": 3 * 2**30}
STATE = "observation.state"
PICTURES = {camera: f"observation.images.{camera}" for camera in CAMERAS}


def as_frame(observation: dict[str, Any]) -> dict[str, Array]:
    """Gives the robot's observation the keys that it has in a data set."""
    return {STATE: in_order(observation)} | {key: observation[camera] for camera, key in PICTURES.items()}
