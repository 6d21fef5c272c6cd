"""Inverse kinematics for a hand that points down. A pose is x, y and z in metres, and yaw in radians."""

import mujoco
import numpy
from lerobot_robot_so101_sim.desk import Desk
from lerobot_robot_so101_sim.joints import JOINTS, Array

# Where a cube's centre is before the jaws close, in the gripper's frame. It is the hand of place.toml.
HAND = numpy.array([0.0141, 0, -0.0981])
# Metres that a radian of error is worth. It is low, so that the hand tilts where it could not reach.
TURN_WEIGHT = 0.03
DAMPING = 1e-5
ITERATIONS = 4


def yaw_of(rotation: Array) -> float:
    return float(numpy.arctan2(rotation.flat[3], rotation.flat[0]))


class Kinematics:
    """It moves a copy of the arm, as a person moves the leader."""

    def __init__(self, desk: Desk) -> None:
        self.model = desk.model
        self.data = mujoco.MjData(desk.model)
        self.gripper = self.data.body("arm/gripper")
        self.rows = desk.joint_rows[:-1]
        self.columns = [self.model.joint(f"arm/{joint}").dofadr[0] for joint in JOINTS[:-1]]
        self.limits = desk.limits[:, :-1]
        self.place(desk.angles[:-1])
        # The wrist keeps the tilt that it starts with until the person levels it.
        self.first_axis = self.axis()

    def place(self, angles: Array) -> None:
        self.data.qpos[self.rows] = angles.clip(*self.limits)
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_comPos(self.model, self.data)

    def axis(self) -> Array:
        return self.gripper.xmat[2::3].copy()

    def pose(self) -> Array:
        point = self.gripper.xpos + self.gripper.xmat.reshape(3, 3) @ HAND
        return numpy.append(point, yaw_of(self.gripper.xmat))

    def solve(self, pose: Array, levelled: float) -> Array:
        """Returns the five arm joints' angles. `levelled` runs from 0 for the first tilt to 1 for none."""
        axis = (1 - levelled) * self.first_axis + [0, 0, levelled]
        full = numpy.zeros((6, self.model.nv))
        weights = numpy.repeat([1, TURN_WEIGHT], 3)
        for _ in range(ITERATIONS):
            present = self.pose()
            turn = numpy.cross(self.axis(), axis) + self.axis() * (pose[3] - present[3])
            error = numpy.append(pose[:3] - present[:3], turn) * weights
            mujoco.mj_jac(self.model, self.data, full[:3], full[3:], present[:3], self.gripper.id)
            jacobian = full[:, self.columns] * weights[:, None]
            change = numpy.linalg.solve(jacobian.T @ jacobian + DAMPING * numpy.eye(5), jacobian.T @ error)
            self.place(self.data.qpos[self.rows] + change)
        return self.data.qpos[self.rows]
