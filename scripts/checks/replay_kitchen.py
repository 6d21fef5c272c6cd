"""Replays the joint targets of Kitchen's demonstrations, and fails unless they meet their goals again.

Usage: PYTHONPATH=scripts python scripts/checks/replay_kitchen.py DATA SIMULATOR/PHYSICS[/EVERY]...
It needs the zpolicy wheel. With EVERY, only each such episode is replayed. Each simulator is also compared
with native MuJoCo under the same physics and noise.
"""

import functools
import sys

import numpy
import zpolicy.gym
from common import kitchen
from common.command import header, row
from common.kitchen import JOINTS, POSITIONS, REACH, Array

# An open-loop replay may lose a goal to the slightest difference.
LEAST_SHARE = 0.95
# This is the median gap in an arm joint, in radians.
MOST_GAP = 1e-5


@functools.cache
def replay(data: str, simulator: str, physics: str, every: int) -> tuple[Array, Array, Array]:
    """Returns the arm's joints [rows, 7], and which goals [episodes, goals] the data and the replay meet."""
    shown = kitchen.read(data)[::every]
    steps = max(len(one.targets) for one in shown)
    goals = list(kitchen.TASK["goals"])
    # With all the goals to meet, no episode ends early.
    settings = {
        "task.simulator": simulator,
        "task.physics": physics,
        "task.horizon": steps,
        "task.goals": goals,
    }
    env = zpolicy.gym.TaskVectorEnv("kitchen", settings, num_envs=len(shown))
    columns = zpolicy.gym.TaskEnv("kitchen").observations
    (_, info) = env.reset(seed=0)
    seen = []
    for step in range(steps):
        targets = numpy.array([one.targets[min(step, len(one.targets) - 1)] for one in shown])
        observations, *_, info = env.step((targets - info["pose"]) / REACH)
        seen.append(observations[:, :POSITIONS])
    replayed = [rows[: len(one.targets)] for rows, one in zip(numpy.stack(seen, 1), shown, strict=True)]
    due, met = (
        numpy.array([kitchen.holding(rows, columns, goals).any(0) for rows in episodes])
        for episodes in ([one.positions for one in shown], replayed)
    )
    return numpy.concatenate(replayed)[:, : JOINTS - 2], due, met


def main(data: str, *cases: str) -> None:
    header("simulator", "physics", "episodes", "their goals met again", "gap to native, rad")
    for case in cases:
        simulator, physics, every, *_ = *case.split("/"), "1"
        (joints, due, met), (native_joints, *_) = (
            replay(data, name, physics, int(every)) for name in (simulator, "mujoco")
        )
        share = met[due].mean()
        gap = numpy.median(abs(joints - native_joints))
        compared = f"{gap:.1e}" if simulator != "mujoco" else ""
        row(f"`{simulator}`", f"`{physics}`", len(met), f"{share:.1%}", compared)
        if share < LEAST_SHARE or gap > MOST_GAP:
            sys.exit(
                f"{case} must meet {LEAST_SHARE:.0%} of the goals, within {MOST_GAP} rad of native MuJoCo"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
