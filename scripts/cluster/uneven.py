"""Defines an environment whose step takes from 1 to 10 ms, as contacts or a camera would make it."""

import time
from typing import Any

import gymnasium
import numpy as np

# A speed lasts for this many steps, as a contact does.
SPELL = 8


class Uneven(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Runs Pendulum for 48 steps. One stretch of steps in five is slow."""

    def __init__(self) -> None:
        super().__init__(gymnasium.make("Pendulum-v1", max_episode_steps=48))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.delays = iter(np.random.default_rng(seed).choice([0.001, 0.01], 6, p=[0.8, 0.2]).repeat(SPELL))
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        time.sleep(next(self.delays))
        return self.env.step(action)
