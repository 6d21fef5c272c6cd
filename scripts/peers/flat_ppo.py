"""Trains Stable-Baselines3's PPO on the same lift and reward, one action a step, without skills."""

import sys
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from .lift import HORIZON, Array, BatchedLift
from .networks import OBSERVATION, POSE

ENVIRONMENTS = 32
UPDATES_BETWEEN_CHECKS = 25
CHECK_EPISODES = 50


class LiftVector(VecEnv):
    """Uses the batched stepping, which is faster than a process for each environment."""

    def __init__(self, lift: BatchedLift) -> None:
        self.lift = lift
        self.steps = 0
        self.actions = np.zeros(0)
        box = gymnasium.spaces.Box
        super().__init__(lift.episodes, box(-np.inf, np.inf, (OBSERVATION,)), box(-1, 1, (POSE,)))

    def reset(self) -> Array:
        self.lift.reset()
        self.steps = 0
        return self.lift.observe()

    def step_async(self, actions: Array) -> None:
        self.actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        rewards = self.lift.step(self.actions)
        observations = self.lift.observe()
        self.steps += 1
        if self.steps < HORIZON:
            return observations, rewards, np.zeros(self.num_envs, bool), [{} for _ in observations]
        ends = [{"terminal_observation": last, "TimeLimit.truncated": True} for last in observations]
        return self.reset(), rewards, np.ones(self.num_envs, bool), ends

    def close(self) -> None:
        self.lift.pool.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [None] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise NotImplementedError

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        raise NotImplementedError

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs


def time_to_success(model: Path, cap_seconds: float, seed: int = 0) -> tuple[float, float]:
    """Trains to 90% greedy success or the cap. Returns its seconds, checks aside, and its best success."""
    training = VecNormalize(LiftVector(BatchedLift(model, ENVIRONMENTS, seed)))
    ppo = PPO(
        "MlpPolicy",
        training,
        n_steps=2 * HORIZON,
        batch_size=480,
        gamma=0.97,
        policy_kwargs={"net_arch": [128, 128], "log_std_init": -1.0},
        seed=seed,
        device="cpu",
    )
    held_out = BatchedLift(model, CHECK_EPISODES, seed + 1)
    seconds = 0.0
    best = 0.0
    while seconds < cap_seconds and best < 0.9:
        started = time.perf_counter()
        ppo.learn(UPDATES_BETWEEN_CHECKS * ppo.n_steps * ENVIRONMENTS, reset_num_timesteps=False)
        seconds += time.perf_counter() - started
        held_out.reset()
        total = np.zeros(CHECK_EPISODES)
        for _ in range(HORIZON):
            total += held_out.step(
                ppo.predict(training.normalize_obs(held_out.observe()), deterministic=True)[0]
            )
        best = max(best, float(held_out.success.mean()))
        score = f"success {held_out.success.mean():.0%}, return {total.mean():.0f}"
        print(f"PPO at {seconds:.0f} s, {ppo.num_timesteps} steps: {score}", file=sys.stderr)
    return seconds, best
