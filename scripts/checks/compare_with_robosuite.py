"""Checks that our robots move as robosuite 0.3.0's do. Exits with 1 if one does not.

Usage: PYTHONPATH=scripts python scripts/checks/compare_with_robosuite.py PROGRAM FOLDER...

Each folder is BaxterLift, BaxterPegInHole, SawyerLift or SawyerStack, from
robosuite/models/assets/demonstrations in robosuite 0.3.0's wheel.
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np
from common import robosuite_model
from common.robosuite_model import BAXTER_HOME
from numpy.typing import NDArray

Array = NDArray[np.float64]
MAX_HAND_ERROR = 1e-3
MAX_ANGLE_ERROR = 0.02
POSES = 1000
RUNS = 50
STEPS = 20


@dataclass
class Task:
    name: str
    home: list[float]
    # These name the sites on the hands, in our model and in robosuite's.
    our_sites: list[str]
    their_sites: list[str]


SAWYER_HOME = [-0.5538, -0.8208, 0.4155, 1.8409, -0.4955, 0.6482, 1.9628]
TASKS = {
    "BaxterLift": Task(
        "baxter-lift", BAXTER_HOME, ["right_grip", "left_grip"], ["grip_site", "l_g_grip_site"]
    ),
    "BaxterPegInHole": Task("baxter-peg-in-hole", BAXTER_HOME, ["peg", "plate"], ["cylinder", "hole"]),
    "SawyerLift": Task("sawyer-lift", SAWYER_HOME, ["right_grip"], ["grip_site"]),
    "SawyerStack": Task("sawyer-stack", SAWYER_HOME, ["right_grip"], ["grip_site"]),
}


class Robot:
    def __init__(self, model: mujoco.MjModel, home: list[float], sites: list[str]) -> None:
        self.model = model
        self.data = mujoco.MjData(model)
        self.home = np.array(home)
        self.sites = sites
        # The arms' actuators come first.
        self.joints = model.actuator_trnid[: len(home), 0]
        self.positions = model.jnt_qposadr[self.joints]
        self.velocities = model.jnt_dofadr[self.joints]
        self.objects = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE.value)

    def joint_names(self) -> list[str]:
        return [self.model.joint(index).name for index in range(self.model.njnt)]

    def pose(self, angles: Array) -> Array:
        """Returns the sites' positions. Loose objects are put out of reach."""
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[self.positions] = angles
        for index, start in enumerate(self.model.jnt_qposadr[self.objects]):
            self.data.qpos[start : start + 3] = [3, index, 0.07]
        mujoco.mj_forward(self.model, self.data)
        return np.array([self.data.site(name).xpos for name in self.sites])

    def move(self, actions: Array) -> Array | None:
        """Returns the joint angles after actions [steps, joints], or None if the robot touched anything."""
        model = self.model
        data = self.data
        count = len(self.home)
        self.pose(self.home)
        resting = {0, *model.jnt_bodyid[self.objects]}
        for action in actions:
            data.ctrl[:count] = action * model.actuator_ctrlrange[:count, 1]
            data.qfrc_applied[self.velocities] = data.qfrc_bias[self.velocities]
            for _ in range(round(0.1 / model.opt.timestep)):
                mujoco.mj_step(model, data)
                if not resting.issuperset(model.body_weldid[model.geom_bodyid[data.contact.geom.ravel()]]):
                    return None
        return np.array(data.qpos[self.positions])


def exported(program: str, task: Task, physics: str) -> Robot:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/task.xml"
        command = [program, "task", "export", task.name, f"task.physics={physics}", "--out", path]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return Robot(mujoco.MjModel.from_xml_path(path), task.home, task.our_sites)


def compare(program: str, folder: Path) -> None:
    task = TASKS[folder.name]
    theirs = Robot(robosuite_model.load(folder), task.home, task.their_sites)
    random = np.random.default_rng(0)
    count = len(task.home)
    low, high = theirs.model.jnt_range[theirs.joints].T
    poses = random.uniform(low, high, (POSES, count))
    runs: list[tuple[Array, Array]] = []
    while len(runs) < RUNS:
        actions = random.uniform(-0.2, 0.2, count) + random.uniform(-0.5, 0.5, (STEPS, count))
        if (angles := theirs.move(actions)) is not None:
            runs.append((actions, angles))

    for physics in ("exact", "fast"):
        ours = exported(program, task, physics)
        if ours.joint_names() != theirs.joint_names():
            sys.exit(f"{task.name} has the joints {ours.joint_names()}, not {theirs.joint_names()}")
        hand = max(np.linalg.norm(ours.pose(pose) - theirs.pose(pose), axis=1).max() for pose in poses)
        ends = [(ours.move(actions), angles) for actions, angles in runs]
        errors = [np.abs(found - angles).max() for found, angles in ends if found is not None]
        print(
            f"{task.name}, {physics}: hands within {1e3 * hand:.4f} mm over {POSES} poses; joints within "
            f"{max(errors):.5f} rad after 2 s, over {len(errors)} of {RUNS} runs that stay free of contact"
        )
        if physics == "exact" and (
            hand > MAX_HAND_ERROR or max(errors) > MAX_ANGLE_ERROR or len(errors) < RUNS
        ):
            sys.exit("the models differ")


def main() -> None:
    folders = [Path(word) for word in sys.argv[2:]]
    if not folders or any(folder.name not in TASKS for folder in folders):
        sys.exit(__doc__)
    for folder in folders:
        compare(sys.argv[1], folder)


if __name__ == "__main__":
    main()
