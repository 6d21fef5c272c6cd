"""Turns any environment into one whose actions are z."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike

from .. import _native
from .._convert import Array, checked, unpacked
from .._skills import Skills
from ._tasks import Info, TaskEnv

# This bound on z is in standard deviations.
Z_BOUND = 3.0


class SkillWrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Each step performs one skill. Its reward is the sum, and `info["steps"]` its control steps.

    `decoder` is a `Skills`, or any function from a batch of z to [batch, steps, columns]. A function
    needs the `z_space` that it takes, which may be discrete. On our tasks a segment holds poses, which
    are tracked, and `columns` names them if they are not the task's actions in order. On any other
    environment a segment holds actions.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        decoder: Skills | Callable[[Any], ArrayLike],
        z_space: gymnasium.Space[Any] | None = None,
        columns: Sequence[str] | None = None,
    ) -> None:
        super().__init__(env)
        skills = decoder if isinstance(decoder, Skills) else None
        if z_space is None and skills is not None:
            z_space = Box(-Z_BOUND, Z_BOUND, (skills.latent,), np.float32)
        if z_space is None or not isinstance(env.action_space, Box):
            raise _native.Error("the environment's actions must be a Box, and a function needs its z_space")
        self.action_space = z_space
        self._decoder = decoder
        self._limits = env.action_space
        self._latest: Array = (self._limits.low + self._limits.high) / 2
        self._width = self._latest.size
        self._cost = 0.0
        self._stepper = None
        if isinstance(task := env.unwrapped, TaskEnv):
            names = list(columns or task.actions)
            self._stepper = _native.SkillStepper(
                task._batch.native, skills._native if skills else None, names
            )
            self._task = task
            self._width = len(names)
            self._cost = task._batch.spec["skill_cost"]
            if absent := self._stepper.absent():
                warnings.warn(f"the skills lack {', '.join(absent)}, which are held still", stacklevel=2)
        elif skills and skills.observations:
            raise _native.Error(
                "these skills read the observation, so they need their task. Give their run to SkillEnv"
            )
        elif skills and not (skills._are_actions and len(skills.columns) == self._width):
            raise _native.Error(
                f"these skills hold {', '.join(skills.columns)}, and not the environment's "
                f"{self._width} actions. Pretrain some with the task gym:ID"
            )

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._latest = (self._limits.low + self._limits.high) / 2
        if self._stepper:
            self._stepper.reset()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        total = -self._cost
        steps = 0
        for control in self._track(self._stepper, action) if self._stepper else self._replay(action):
            observation, reward, terminated, truncated, info = self.env.step(control)
            total = total + float(reward)
            steps = steps + 1
            self._latest = control
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, {**info, "steps": steps}

    def _segment(self, z: Any) -> Array:
        if isinstance(self._decoder, Skills):
            poses = self._decoder.decode([z], self._latest.reshape(1, -1))[0]
            return poses[~np.isnan(poses[:, 0])]
        return checked(self._decoder(np.asarray(z)[None]), "the decoder's result", 1, None, self._width)[0]

    def _replay(self, z: Any) -> Iterator[Array]:
        actions = self._segment(z).reshape(-1, *self._limits.shape)
        return iter(actions.clip(self._limits.low, self._limits.high).astype(self._limits.dtype))

    def _sensed(self) -> tuple[bytes, bytes]:
        return self._task.pose.tobytes(), self._task.observation.tobytes()

    def _track(self, stepper: _native.SkillStepper, z: Any) -> Iterator[Array]:
        if isinstance(self._decoder, Skills):
            chosen = checked(z, "z", self._decoder.latent).tobytes()
            stepper.start_skill(self._decoder._native, chosen, *self._sensed())
        else:
            stepper.start_poses(self._segment(z).tobytes())
        own = self._task._batch.action_space
        while (action := stepper.act(*self._sensed())) is not None:
            yield (own.low + own.high) / 2 + unpacked(action, -1).clip(-1, 1) * (own.high - own.low) / 2
