"""Evaluates trained Kitchen policies in Gymnasium-Robotics' own `FrankaKitchen-v1`, stepped from Python.

Usage: python scripts/drive_kitchen.py RUN...    (needs the zpolicy wheel and scripts/gym/requirements.txt)
Nothing of our simulator is used: the physics, the noise and the test of each goal are theirs.
"""

import sys
from pathlib import Path

import gymnasium
import gymnasium_robotics
import numpy as np
import zpolicy
from common.command import header, row

EPISODES = 100
THEIR_NAMES = {"light": "light switch", "slide": "slide cabinet", "hinge": "hinge cabinet"}
# These index the robot's positions and the objects'. The observation has velocities after each.
POSITIONS = np.r_[0:9, 18:39]


def goals_met(env: gymnasium.Env, policy: zpolicy.Policy, order: list[str], seed: int) -> int:
    """The environment takes its goals in any order, so the order is kept here."""
    (seen, _) = env.reset(seed=seed)
    met = 0
    policy.reset()
    while met < len(order):
        action = policy.act(np.r_[seen["observation"][POSITIONS], np.arange(len(order)) < met])
        if action is None:
            break
        seen, *_, info = env.step(action)
        met += order[met] in info["step_task_completions"]
    return met


def score(run: str) -> float:
    policy = zpolicy.Policy(run)
    ours = [name.removeprefix("goals_met.") for name in policy.observations[len(POSITIONS) :]]
    order = [THEIR_NAMES.get(name, name.replace("_", " ")) for name in ours]
    env = gymnasium.make(
        "FrankaKitchen-v1",
        tasks_to_complete=order,
        remove_task_when_completed=False,
        terminate_on_tasks_completed=False,
    )
    return sum(goals_met(env, policy, order, seed) for seed in range(EPISODES)) / EPISODES


if __name__ == "__main__":
    gymnasium.register_envs(gymnasium_robotics)
    header("run", "score")
    for run in sys.argv[1:]:
        row(Path(run).name, f"{score(run):.2f}")
