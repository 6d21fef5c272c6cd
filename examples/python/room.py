"""A MiniGrid room with a random start, as the agent's own view in pixels."""

from typing import Any

import gymnasium
from minigrid.wrappers import RGBImgPartialObsWrapper


def make(render_mode: str | None = None) -> Any:
    return RGBImgPartialObsWrapper(gymnasium.make("MiniGrid-Empty-Random-6x6-v0", render_mode=render_mode))
