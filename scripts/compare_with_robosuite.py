"""Checks that our Baxter moves as robosuite 0.3.0's does. Exits with 1 if it does not.

Usage: python scripts/compare_with_robosuite.py PROGRAM PATH/TO/BaxterLift
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import mujoco
import numpy as np
import robosuite_model
from numpy.typing import NDArray

Array = NDArray[np.float64]
JOINTS = [
    f"{side}_{joint}" for side in ("right", "left") for joint in ("s0", "s1", "e0", "e1", "w0", "w1", "w2")
]
HOME = [
    0.535,
    -0.093,
    0.038,
    0.166,
    0.643,
    1.96,
    -1.297,
    -0.518,
    -0.026,
    -0.076,
    0.175,
    -0.748,
    1.641,
    -0.158,
]
POT_OUT_OF_REACH = [3, 0, 0.07, 1, 0, 0, 0]
MAX_HAND_ERROR, MAX_ANGLE_ERROR = 1e-3, 0.02
POSES, RUNS, STEPS = 1000, 50, 20


class Baxter:
    def __init__(self, model: mujoco.MjModel, grip_sites: list[str]) -> None:
        self.model, self.data, self.grip_sites = model, mujoco.MjData(model), grip_sites
        self.positions = [model.joint(name).qposadr[0] for name in JOINTS]
        self.velocities = [model.joint(name).dofadr[0] for name in JOINTS]

    def pose(self, angles: Array) -> Array:
        """Returns both hands' positions."""
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[self.positions] = angles
        self.data.qpos[-7:] = POT_OUT_OF_REACH
        mujoco.mj_forward(self.model, self.data)
        return np.array([self.data.site(name).xpos for name in self.grip_sites])

    def move(self, actions: Array) -> Array | None:
        """Returns the joint angles after actions [steps, 14], or None if the robot touched anything."""
        model, data = self.model, self.data
        self.pose(np.array(HOME))
        resting = {model.body("pot").id, 0}
        for action in actions:
            data.ctrl[:14] = action * model.actuator_ctrlrange[:14, 1]
            data.qfrc_applied[self.velocities] = data.qfrc_bias[self.velocities]
            for _ in range(round(0.1 / model.opt.timestep)):
                mujoco.mj_step(model, data)
                if not resting.issuperset(model.body_weldid[model.geom_bodyid[data.contact.geom.ravel()]]):
                    return None
        return np.array(data.qpos[self.positions])


def exported(program: str, physics: str) -> Baxter:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/lift.xml"
        command = [program, "task", "export", "baxter-lift", f"task.physics={physics}", "--out", path]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return Baxter(mujoco.MjModel.from_xml_path(path), ["right_grip", "left_grip"])


def main() -> None:
    theirs = Baxter(robosuite_model.load(Path(sys.argv[2])), ["grip_site", "l_g_grip_site"])
    random = np.random.default_rng(0)
    low, high = np.array([theirs.model.joint(name).range for name in JOINTS]).T
    poses = random.uniform(low, high, (POSES, len(JOINTS)))
    runs: list[tuple[Array, Array]] = []
    while len(runs) < RUNS:
        actions = random.uniform(-0.2, 0.2, 14) + random.uniform(-0.5, 0.5, (STEPS, 14))
        if (angles := theirs.move(actions)) is not None:
            runs.append((actions, angles))

    for physics in ("exact", "fast"):
        ours = exported(sys.argv[1], physics)
        hand = max(np.linalg.norm(ours.pose(pose) - theirs.pose(pose), axis=1).max() for pose in poses)
        ends = [(ours.move(actions), angles) for actions, angles in runs]
        errors = [np.abs(found - angles).max() for found, angles in ends if found is not None]
        print(
            f"{physics}: hands within {1e3 * hand:.4f} mm over {POSES} poses; joints within "
            f"{max(errors):.5f} rad after 2 s, over {len(errors)} of {RUNS} runs that stay free of contact"
        )
        if physics == "exact" and (
            hand > MAX_HAND_ERROR or max(errors) > MAX_ANGLE_ERROR or len(errors) < RUNS
        ):
            sys.exit("the models differ")


if __name__ == "__main__":
    main()
