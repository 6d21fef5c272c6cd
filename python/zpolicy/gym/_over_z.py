"""Environments whose actions are z, in the command's own rollout loop. They take every kind of skill."""

import json
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from .. import _native
from .._arrays import Observations, Setup, matrix, observations, setup_of
from .._convert import Array, PathLike, Settings, checked, words_with_skills
from .._replay import Replay
from ._tasks import TRAINING_SEEDS, Info, SeededVectorEnv
from ._wrapper import Z_BOUND


class SkillVectorEnv(SeededVectorEnv):
    """Each step performs one skill in each copy. `source` is a run, or a task with `skills.file`.

    `info` has `steps`, `is_success`, any `score`, and the prior as `prior_mean` and `prior_std`, or as
    `prior_logits`. Each episode that ends goes into `replay`, if there is one.
    """

    metadata: Info = {"autoreset_mode": AutoresetMode.NEXT_STEP}
    setup: Setup

    def __init__(
        self,
        source: PathLike,
        settings: Settings | None = None,
        *,
        num_envs: int,
        replay: Replay | None = None,
    ) -> None:
        self._native = _native.SkillEnvironments(words_with_skills(source, settings), num_envs)
        self.setup = setup = setup_of(json.loads(self._native.describe()))
        if replay is not None and replay.setup != setup:
            raise _native.Error("the replay buffer is for another task or other skills. Give both one source")
        self._replay = None if replay is None else replay._native
        self.num_envs = num_envs
        self._has_ended = np.zeros(num_envs, bool)
        self._all = np.broadcast_to(True, num_envs)
        vector = Box(-np.inf, np.inf, (len(setup.observations),), np.float32)
        pictures = {name: Box(0, 255, shape, np.uint8) for name, shape in setup.cameras.items()}
        self.single_observation_space = Dict({"vector": vector, **pictures}) if pictures else vector
        self.single_action_space = (
            Discrete(setup.latent) if setup.has_codes else Box(-Z_BOUND, Z_BOUND, (setup.latent,), np.float32)
        )
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def _z(self, actions: Any) -> Array:
        shape = self.num_envs, self.setup.latent
        if actions is None:
            return np.zeros(shape, np.float32)
        if self.setup.has_codes and np.ndim(actions) == 1:
            actions = np.asarray(actions)[:, None] == np.arange(shape[1])
            if not actions.any(1).all():
                raise _native.Error(f"a code is a whole number from 0 to {shape[1] - 1}")
        return checked(actions, "the batch of z", *shape)

    def _advance(self, seeds: list[int | None], actions: Array | None) -> tuple[Any, Any, Any, Any, Info]:
        parts, outcomes = self._native.advance(seeds, self._z(actions).tobytes(), self._replay)
        seen = observations(parts, self.setup)
        numbers = matrix(outcomes, self.num_envs).T
        _, _, success, terminated, truncated, has_score = numbers[:6] > 0
        self._has_ended = terminated | truncated
        info = {"steps": numbers[1].astype(np.int64), "is_success": success, **_for_info(seen)}
        info |= {f"_{name}": self._all for name in info}
        if True in has_score.tolist():
            info |= {"score": numbers[6], "_score": has_score}
        observation = {"vector": seen.vector, **seen.images} if seen.images else seen.vector
        return observation, numbers[0].astype(np.float64), terminated, truncated, info


def _for_info(seen: Observations) -> Info:
    names = "prior_mean", "prior_std", "prior_logits", "tokens"
    return {name: own for name in names if (own := getattr(seen, name)) is not None}


class SkillEnv(gymnasium.Env[Any, Any]):
    """One copy of a `SkillVectorEnv`."""

    info: Info
    """The latest, for an agent that is given only the observation."""

    def __init__(self, source: PathLike, settings: Settings | None = None) -> None:
        self._copies = SkillVectorEnv(source, settings, num_envs=1)
        self.observation_space = self._copies.single_observation_space
        self.action_space = self._copies.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        chosen = int(self.np_random.integers(TRAINING_SEEDS)) if seed is None else seed
        observation, info = self._copies.reset(seed=chosen, options=options)
        self.info = _first(info)
        return _first(observation), self.info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        observation, reward, terminated, truncated, info = self._copies._advance([None], np.asarray([action]))
        self.info = _first(info)
        return _first(observation), float(reward[0]), bool(terminated[0]), bool(truncated[0]), self.info


def _first(batch: Any) -> Any:
    if isinstance(batch, dict):
        return {name: own[0] for name, own in batch.items() if not name.startswith("_")}
    return batch[0]
