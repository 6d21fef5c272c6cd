"""Stable-Baselines3 chooses our skills, which are pretrained on scripted reaches.

Usage: python examples/python/stable_baselines.py RUN [SEED]    (needs stable-baselines3)
"""

import sys
from typing import Any

import gymnasium
import torch
import zpolicy
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from zpolicy.gym import SkillWrapper

TASK = "baxter-reach"
ROUNDS = 8
SKILLS_A_ROUND = 3072


def main(folder: str, seed: int) -> None:
    torch.set_num_threads(1)
    run = zpolicy.Run(folder, {"task.name": TASK, "learner.name": "sb3-ppo", "seed": seed})
    skills = zpolicy.pretrain(TASK, {"seed": seed}, out=run.path / "skills.safetensors")

    def make() -> SkillWrapper:
        return SkillWrapper(gymnasium.make(f"zpolicy/{TASK}-v0"), skills)

    envs = VecNormalize(make_vec_env(make, 8, seed), gamma=0.5)
    model = PPO("MlpPolicy", envs, 1e-3, n_steps=48, batch_size=128, gamma=0.5, seed=seed, device="cpu")

    def greedy(observation: Any) -> Any:
        return model.predict(envs.normalize_obs(observation), deterministic=True)[0]

    judged = make()
    print("before", run.evaluate(judged, lambda: greedy))
    for _ in range(ROUNDS):
        model.learn(SKILLS_A_ROUND, reset_num_timesteps=False)
        episodes = sum(map(len, envs.env_method("get_episode_rewards")))
        returns = [episode["r"] for episode in model.ep_info_buffer or ()]
        run.log(episodes, model.num_timesteps * skills.length, {"return": sum(returns) / len(returns)})
        run.evaluate(judged, lambda: greedy)
    print("after", run.evaluate(judged, lambda: greedy, split="test"))
    run.finish()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 0)
