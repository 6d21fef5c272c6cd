"""Trains a PyTorch decoder with discrete z, and runs Q-learning over its codes, without changing zpolicy.

Usage: python examples/python/discrete_skills.py RUN [SEED]    (needs torch)
The demonstrations are the task's scripted ones.
"""

import sys
from collections.abc import Callable

import numpy as np
import torch
import zpolicy
from gymnasium.spaces import Discrete
from numpy.typing import NDArray
from torch import nn
from zpolicy.gym import SkillWrapper, TaskEnv

TASK = "baxter-reach"
CODES = 256
LENGTH = 5
EPISODES = 2000
DISCOUNT = 0.3

Array = NDArray[np.float32]


def mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, outputs)
    )


def fit_decoder(segments: Array) -> Callable[[NDArray[np.int64]], Array]:
    """Each segment trains the code that rebuilds it best."""
    data = torch.from_numpy(segments).flatten(1)
    codes = nn.Embedding(CODES, 16)
    network = mlp(16, data.shape[1])
    mean = data.mean(0)
    optimiser = torch.optim.Adam([*codes.parameters(), *network.parameters()], 2e-3)
    starts = data[torch.randperm(len(data))[:CODES]]
    for step in range(1500):
        batch = data[torch.randint(len(data), (256,))]
        rebuilt = mean + network(codes.weight)
        # At first every code copies a segment, so that none is left unused.
        loss = (
            (rebuilt - starts).square().sum(1) if step < 500 else torch.cdist(batch, rebuilt).amin(1).square()
        )
        optimiser.zero_grad()
        loss.mean().backward()
        optimiser.step()

    @torch.no_grad()
    def decode(z: NDArray[np.int64]) -> Array:
        return (mean + network(codes(torch.as_tensor(z)))).reshape(len(z), LENGTH, -1).numpy()

    return decode


def main(folder: str, seed: int) -> None:
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    segments = zpolicy.read_segments(TASK, {"seed": seed}, length=LENGTH)
    random = np.random.default_rng(seed)
    task = TaskEnv(TASK)
    decode = fit_decoder(segments.poses)
    env = SkillWrapper(task, decode, Discrete(CODES), segments.columns)
    seen = [index for index, name in enumerate(task.observations) if "goal" in name]
    last_poses = torch.from_numpy(decode(np.arange(CODES))[:, -1])
    of_state = mlp(len(seen), 32)
    of_code = mlp(last_poses.shape[1], 32)
    optimiser = torch.optim.Adam([*of_state.parameters(), *of_code.parameters()], 1e-3)

    def values(states: torch.Tensor) -> torch.Tensor:
        """Describes each code by its final pose, so that Q-values generalise to nearby codes."""
        return of_state(states) @ of_code(last_poses - last_poses.mean(0)).T

    @torch.no_grad()
    def greedy(observation: Array) -> int:
        return int(values(torch.from_numpy(observation[seen])).argmax())

    run = zpolicy.Run(folder, {"task.name": TASK, "learner.name": "discrete-q", "seed": seed})
    print("before", run.evaluate(env, lambda: greedy))
    memory: list[Array] = []
    env.reset(seed=seed)
    steps = 0
    for episode in range(1, EPISODES + 1):
        (observation, info) = env.reset()
        total = 0.0
        is_over = False
        while not is_over:
            with torch.no_grad():
                sharpness = 30 ** (episode / EPISODES)
                code = int(
                    (sharpness * values(torch.from_numpy(observation[seen]))).softmax(0).multinomial(1)
                )
            after, reward, terminated, truncated, info = env.step(code)
            memory.append(np.array([code, reward, *observation[seen], *after[seen]], np.float32))
            observation = after
            total = total + reward
            is_over = terminated or truncated
            steps += info["steps"]
        for _ in range(4):
            rows = torch.from_numpy(np.stack([memory[i] for i in random.integers(len(memory), size=128)]))
            chosen, rewards, now, later = rows.split([1, 1, len(seen), len(seen)], dim=1)
            target = rewards + DISCOUNT * values(later).amax(1, keepdim=True).detach()
            optimiser.zero_grad()
            (values(now).gather(1, chosen.long()) - target).square().mean().backward()
            optimiser.step()
        run.log(episode, steps, {"return": total, "success": info["is_success"]})
        if episode % 250 == 0:
            run.evaluate(env, lambda: greedy)
    print("after", run.evaluate(env, lambda: greedy, split="test"))
    run.finish()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 0)
