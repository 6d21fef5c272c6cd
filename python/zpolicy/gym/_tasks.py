"""Wraps zpolicy's tasks as Gymnasium environments."""

import json
import math
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from .. import _native
from .._convert import Array, PathLike, Settings, checked, unpacked, words

PICTURE = (360, 480)
# Seeds from here up select the initial states of val and test.
TRAINING_SEEDS = 2 << 30

Info = dict[str, Any]
Flags = NDArray[np.bool_]


class _Batch:
    """Steps several environments of one task in parallel."""

    def __init__(self, task: PathLike, settings: Settings | None, count: int) -> None:
        self.native = _native.Simulator(words(task, settings), count)
        self.count = count
        self.spec = spec = json.loads(self.native.describe())
        vector = Box(-np.inf, np.inf, (len(spec["observations"]),), np.float32)
        pictures = {name: Box(0, 255, tuple(shape), np.uint8) for name, shape in spec["cameras"]}
        self.observation_space: gymnasium.Space[Any] = (
            Dict({"vector": vector, **pictures}) if pictures else vector
        )
        self.action_space = Box(np.array(spec["low"], np.float32), np.array(spec["high"], np.float32))

    def advance(
        self, seeds: list[int | None], actions: ArrayLike | None
    ) -> tuple[Array, Array, Flags, Flags, Info]:
        width = len(self.spec["actions"])
        given = np.zeros((self.count, width)) if actions is None else actions
        data = self.native.advance(seeds, checked(given, "the batch of actions", self.count, width).tobytes())
        rows = unpacked(data, self.count, -1)
        info = {"is_success": rows[:, 1] > 0, "pose": rows[:, 5 : 5 + width].copy()}
        if self.spec["has_score"]:
            info["score"] = rows[:, 4].copy()
        if instructions := self.native.instructions():
            info["instruction"] = np.array(instructions, object)
        return rows[:, 5 + width :].copy(), rows[:, 0].copy(), rows[:, 2] > 0, rows[:, 3] > 0, info

    def with_pictures(self, vectors: Array) -> Any:
        if not self.spec["cameras"]:
            return vectors
        frames = np.frombuffer(self.native.frames(), np.uint8).reshape(self.count, -1)
        parts = {}
        for name, shape in self.spec["cameras"]:
            pixels, frames = np.hsplit(frames, [math.prod(shape)])
            parts[name] = pixels.reshape(self.count, *shape).copy()
        return {"vector": vectors, **parts}

    def draw(self, index: int) -> NDArray[np.uint8]:
        height, width = PICTURE
        return np.frombuffer(bytearray(self.native.draw(index, width, height)), np.uint8).reshape(
            height, width, 3
        )


def _check_render_mode(mode: str | None) -> None:
    if mode not in (None, "rgb_array"):
        raise _native.Error(f"render_mode must be None or rgb_array, not {mode}")


class TaskEnv(gymnasium.Env[Array, Array]):
    """Runs a built-in task or a task file. `info` has `is_success`, `pose`, any `score` and `instruction`."""

    metadata: Info = {"render_modes": ["rgb_array"]}
    observations: list[str]
    actions: list[str]
    pose: Array
    observation: Array

    def __init__(
        self, task: PathLike, settings: Settings | None = None, render_mode: str | None = None
    ) -> None:
        _check_render_mode(render_mode)
        self._batch = batch = _Batch(task, settings, 1)
        self.observation_space = batch.observation_space
        self.action_space = batch.action_space
        self.observations = batch.spec["observations"]
        self.actions = batch.spec["actions"]
        self.metadata = {**self.metadata, "render_fps": batch.spec["rate_hz"]}
        self.render_mode = render_mode

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        observation, *_, info = self._advance(
            int(self.np_random.integers(TRAINING_SEEDS)) if seed is None else seed, None
        )
        return observation, info

    def step(self, action: Array) -> tuple[Array, float, bool, bool, Info]:
        return self._advance(None, checked(action, "the action", len(self.actions))[None])

    def _advance(self, seed: int | None, actions: Array | None) -> tuple[Array, float, bool, bool, Info]:
        observations, rewards, terminated, truncated, info = self._batch.advance([seed], actions)
        self.pose = info["pose"][0].copy()
        self.observation = observations[0].copy()
        own = {"is_success": bool(info["is_success"][0]), "pose": info["pose"][0]}
        own |= {"score": float(info["score"][0])} if "score" in info else {}
        own |= {"instruction": info["instruction"][0]} if "instruction" in info else {}
        seen = self._batch.with_pictures(observations)
        first: Any = {name: part[0] for name, part in seen.items()} if isinstance(seen, dict) else seen[0]
        return first, float(rewards[0]), bool(terminated[0]), bool(truncated[0]), own

    def render(self) -> Any:
        return self._batch.draw(0) if self.render_mode else None


class SeededVectorEnv(VectorEnv[Array, Array, Any]):
    """After an episode ends, the next step resets its environment."""

    _has_ended: Flags

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: Info | None = None
    ) -> tuple[Array, Info]:
        """With one seed, environment i starts as a `TaskEnv` does from that seed plus i."""
        if options:
            raise _native.Error(f"reset takes no options, and got {', '.join(options)}")
        seeds = [int(seed) + i for i in range(self.num_envs)] if isinstance(seed, int | np.integer) else seed
        super().reset(seed=int(seeds[0]) if seeds else None)
        observations, *_, info = self._advance(
            list(seeds or (self._draw_seed() for _ in range(self.num_envs))), None
        )
        return observations, info

    def step(self, actions: Array) -> tuple[Array, Any, Any, Any, Info]:
        return self._advance(
            [self._draw_seed() if is_due else None for is_due in self._has_ended.tolist()], actions
        )

    def _draw_seed(self) -> int:
        return int(self.np_random.integers(TRAINING_SEEDS))

    def _advance(self, seeds: list[int | None], actions: Array | None) -> tuple[Array, Any, Any, Any, Info]:
        """Resets each environment that has a seed, steps the others, and sets `_has_ended`."""
        raise NotImplementedError


class TaskVectorEnv(SeededVectorEnv):
    """Steps copies of a task on every core."""

    metadata: Info = {"render_modes": ["rgb_array"], "autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        task: PathLike,
        settings: Settings | None = None,
        render_mode: str | None = None,
        *,
        num_envs: int,
    ) -> None:
        _check_render_mode(render_mode)
        self._batch = batch = _Batch(task, settings, num_envs)
        self.num_envs = num_envs
        self.render_mode = render_mode
        self.single_observation_space = batch.observation_space
        self.single_action_space = batch.action_space
        self.observation_space = batch_space(batch.observation_space, num_envs)
        self.action_space = batch_space(batch.action_space, num_envs)
        self.metadata = {**self.metadata, "render_fps": batch.spec["rate_hz"]}
        self._has_ended = np.zeros(num_envs, bool)

    def _advance(self, seeds: list[int | None], actions: Array | None) -> tuple[Array, Any, Any, Any, Info]:
        observations, rewards, terminated, truncated, info = self._batch.advance(seeds, actions)
        self._has_ended = terminated | truncated
        masks = {f"_{name}": np.ones(self.num_envs, bool) for name in info}
        seen = self._batch.with_pictures(observations)
        return seen, rewards.astype(np.float64), terminated, truncated, info | masks

    def render(self) -> Any:
        return tuple(map(self._batch.draw, range(self.num_envs))) if self.render_mode else None
