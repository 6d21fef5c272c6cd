"""The physics and the task of examples/so101/place.toml, in metres and radians."""

from pathlib import Path

import mujoco
import numpy

from .joints import JOINTS, Array
from .scene import build_model

CONTROL_HZ = 30
# This comes nearest to the 5 ms step of examples/so101/scene.xml.
SUBSTEPS = 7
START = numpy.array([0, -0.3, 0.36, 1.51, 0.05, 0.72])
# Uniform, either way. It is wider than place.toml's, since nobody parks an arm twice alike.
START_SPREAD = numpy.array([0.15, 0.08, 0.08, 0.08, 0.15, 0.1])
AREA_LOW = (0.16, -0.1)
AREA_HIGH = (0.24, 0.1)
MAX_YAW = 0.5
MIN_APART = 0.08
SUCCESS_DISTANCE = 0.02


def draw_places(random: numpy.random.Generator) -> Array:
    """Returns the x and y of the cube and of the goal."""
    while True:
        places = random.uniform(AREA_LOW, AREA_HIGH, (2, 2))
        if numpy.linalg.norm(places[0] - places[1]) >= MIN_APART:
            return places


class Desk:
    def __init__(self, folder: Path) -> None:
        self.model = model = build_model(folder)
        model.opt.timestep = 1 / (CONTROL_HZ * SUBSTEPS)
        self.data = mujoco.MjData(model)
        self.joint_rows = [model.joint(f"arm/{joint}").qposadr[0] for joint in JOINTS]
        self.hand_bodies = {model.body(name).id for name in ("arm/gripper", "arm/moving_jaw_so101_v1")}
        self.cube = self.data.body("cube")
        self.goal = self.data.body("goal")

    @property
    def angles(self) -> Array:
        return self.data.qpos[self.joint_rows]

    @property
    def limits(self) -> Array:
        """The lowest and the highest targets, as [2, joints]."""
        return self.model.actuator_ctrlrange.T

    def reset(self, seed: int) -> None:
        random = numpy.random.default_rng(seed)
        cube, goal = draw_places(random)
        yaw = random.uniform(-MAX_YAW, MAX_YAW)
        start = random.uniform(START - START_SPREAD, START + START_SPREAD)
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[self.joint_rows] = start
        self.data.ctrl[:] = start
        self.data.joint("cube").qpos[:2] = cube
        self.data.joint("cube").qpos[3:] = numpy.cos(yaw / 2), 0, 0, numpy.sin(yaw / 2)
        self.data.mocap_pos[0, :2] = goal
        mujoco.mj_forward(self.model, self.data)

    def step(self, targets: Array) -> None:
        self.data.ctrl[:] = targets
        mujoco.mj_step(self.model, self.data, SUBSTEPS)
        # A step leaves the bodies' frames and the contacts one substep behind the joints.
        mujoco.mj_forward(self.model, self.data)

    def is_cube_touched(self) -> bool:
        pairs = self.model.geom_bodyid[self.data.contact.geom].tolist()
        return any(self.cube.id in pair and self.hand_bodies.intersection(pair) for pair in pairs)

    def is_solved(self) -> bool:
        distance = float(numpy.linalg.norm(self.cube.xpos - self.goal.xpos))
        return distance < SUCCESS_DISTANCE and not self.is_cube_touched()
