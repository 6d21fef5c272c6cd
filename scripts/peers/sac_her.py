"""Trains Stable-Baselines3's SAC with hindsight for a given time, and scores it on `test`.

Usage: python scripts/peers/sac_her.py ID SECONDS SEED THREADS    (needs scripts/gym/requirements.txt)
The networks and minibatches are of its default size, since larger ones leave a CPU few steps.
"""

import json
import sys
import time
from typing import Any

import gymnasium
import gymnasium_robotics
import torch
from stable_baselines3 import SAC, HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback

FIRST_TEST_SEED = 3 << 30
EPISODES = 100


class Deadline(BaseCallback):
    """It counts processor time, so that other work on the machine takes nothing from the peer."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.end = time.process_time() + seconds

    def _on_step(self) -> bool:
        return time.process_time() < self.end


def success(model: Any, env: Any) -> float:
    successes = 0.0
    for episode in range(EPISODES):
        (observation, info) = env.reset(seed=FIRST_TEST_SEED + episode)
        is_over = False
        while not is_over:
            observation, _, terminated, truncated, info = env.step(
                model.predict(observation, deterministic=True)[0]
            )
            is_over = terminated or truncated
        successes += float(info["is_success"])
    return successes / EPISODES


if __name__ == "__main__":
    name = sys.argv[1]
    seconds = float(sys.argv[2])
    seed = int(sys.argv[3])
    threads = int(sys.argv[4])
    gymnasium.register_envs(gymnasium_robotics)
    torch.set_num_threads(threads)
    model = SAC(
        "MultiInputPolicy",
        gymnasium.make(name),
        replay_buffer_class=HerReplayBuffer,
        replay_buffer_kwargs={"n_sampled_goal": 4, "goal_selection_strategy": "future"},
        policy_kwargs={"net_arch": [256, 256]},
        batch_size=256,
        gamma=0.95,
        learning_rate=0.001,
        tau=0.05,
        learning_starts=1000,
        seed=seed,
    )
    model.learn(10**9, callback=Deadline(seconds))
    print(json.dumps({"success": success(model, gymnasium.make(name)), "env_steps": model.num_timesteps}))
