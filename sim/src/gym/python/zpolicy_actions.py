"""An environment's actions, from the rows of floats that zpolicy sends."""

import math
from typing import Any

import numpy
from gymnasium import spaces
from zpolicy_spaces import choices_of, limits_of
from zpolicy_values import Array
from zpolicy_worker import UnusableError


class Actions:
    """A discrete action arrives as the number of each chosen option, from 0."""

    def __init__(self, space: Any, true_limits: list[list[float]] | None) -> None:
        self.space = space
        self.size = math.prod(space.shape or ())
        self.limits: list[list[float | None]] = []
        self.are_integers = False
        self.resting = numpy.zeros(self.size)
        choices = []
        if isinstance(space, spaces.Box):
            limits = numpy.array(true_limits if len(true_limits or ()) == self.size else limits_of(space))
            self.limits = [[one if math.isfinite(one) else None for one in pair] for pair in limits.tolist()]
            self.are_integers = space.dtype.kind in "biu"
            self.resting = limits.mean(1) if numpy.isfinite(limits).all() else self.resting.clip(*limits.T)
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
        # A limit such as 0.1 arrives as the nearest 32-bit float, which may lie outside the space.
        exact = (space.low, space.high) if space.dtype == numpy.float64 else ()
        with numpy.errstate(over="ignore"):
            rounded = [(limit.astype(numpy.float32), limit) for limit in exact]
        self.roundings = [(near, limit) for near, limit in rounded if (near != limit).any()]

    def own(self, rows: Any) -> Array:
        """Maps [actions, size] to a batch of the space's own."""
        actions = numpy.array(rows, self.space.dtype).reshape(-1, *self.space.shape)
        for near, limit in self.roundings:
            actions = numpy.where(actions.astype(numpy.float32) == near, limit, actions)
        return actions + self.space.start if hasattr(self.space, "start") else actions
