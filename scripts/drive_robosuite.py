"""Evaluates trained lift policies in robosuite 0.3.0's own model, stepped from Python.

Usage: python scripts/drive_robosuite.py PATH/TO/BaxterLift RUN...    (needs the zpolicy wheel)
Nothing of our simulator is used: the model, its placements and the observation are robosuite's.
"""

import sys
from pathlib import Path

import mujoco
import numpy as np
import zpolicy
from common import robosuite_model
from common.command import header, row
from common.robosuite_model import ARMS, BAXTER_HOME, FINGERS, POT
from numpy.typing import NDArray

EPISODES = 100
SUBSTEPS = 50
POT_ON_TABLE = 0.87


def observe(data: mujoco.MjData) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns the observation and the pose."""
    angles = data.qpos[ARMS]
    fingers = data.qpos[FINGERS].reshape(2, 2)
    right, left = (data.site(name).xpos for name in ("grip_site", "l_g_grip_site"))
    handles = [data.site(f"pot_handle_{number}").xpos for number in (1, 2)]
    parts = [np.sin(angles), np.cos(angles), data.qvel[ARMS]]
    for side, pair, hand in zip(("right", "left"), fingers, (right, left), strict=True):
        parts += [pair, hand, np.roll(data.body(f"{side}_hand").xquat, -1)]
    parts += [data.body("pot").xpos, np.roll(data.body("pot").xquat, -1), left, right, *handles]
    parts += [handles[0] - left, handles[1] - right]
    return np.concatenate(parts), np.r_[angles, fingers[:, 0] - fingers[:, 1] >= 0.02]


def lifts(model: mujoco.MjModel, policy: zpolicy.Policy, random: np.random.Generator) -> bool:
    data = mujoco.MjData(model)
    (low, high) = model.actuator_ctrlrange.T
    x, y, yaw = random.uniform([0.70, -0.015, -0.15 * np.pi], [0.81, 0.015, 0.15 * np.pi])
    data.qpos[ARMS] = BAXTER_HOME
    data.qpos[FINGERS] = [0.020833, -0.020833] * 2
    data.qpos[POT] = [x, y, POT_ON_TABLE, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]
    mujoco.mj_forward(model, data)
    policy.reset()
    while (action := policy.act(*observe(data))) is not None:
        controls = np.r_[action[:14], action[14], -action[14], action[15], -action[15]]
        data.ctrl[:] = (low + high) / 2 + controls * (high - low) / 2
        data.qfrc_applied[ARMS] = data.qfrc_bias[ARMS]
        mujoco.mj_step(model, data, SUBSTEPS)
    pot = data.body("pot")
    return bool(pot.xpos[2] > POT_ON_TABLE + 0.15 and pot.xmat[8] >= np.cos(np.pi / 6))


if __name__ == "__main__":
    model = robosuite_model.load(Path(sys.argv[1]))
    header("run", "lifts")
    for run in sys.argv[2:]:
        policy = zpolicy.Policy(run)
        random = np.random.default_rng(0)
        row(Path(run).name, f"{sum(lifts(model, policy, random) for _ in range(EPISODES))} of {EPISODES}")
