"""A script that moves the arm as a person with a leader arm would. It reads the true state.

A motion is a sum of overlapping minimum-jerk strokes, as a person's reaches are.
An aim is x, y and z in metres, then the hand's yaw and the gripper's angle in radians.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy
from kinematics import Kinematics, yaw_of
from lerobot_robot_so101_sim.desk import CONTROL_HZ, Desk
from lerobot_robot_so101_sim.joints import Array, to_units

AXES = ("x", "y", "z", "yaw", "grip")
# The aiming error's deviation on each axis, far from the cube or the goal.
DRIFT = numpy.array([0.008, 0.008, 0.005, 0.08, 0.02])
DRIFT_HZ = (0.15, 0.7)
DRIFT_WAVES = 3
# The error shrinks from this many metres away, down to this share of itself.
CARE_DISTANCE = 0.08
CARE_SHARE = 0.2


def minimum_jerk(progress: float) -> float:
    share = min(max(progress, 0), 1)
    return share**3 * (10 - 15 * share + 6 * share**2)


class Stroke(NamedTuple):
    start: float
    seconds: float
    change: Array


class Demonstrator:
    def __init__(self, desk: Desk, seed: int) -> None:
        self.desk = desk
        # The desk draws from the bare seed.
        self.random = numpy.random.default_rng([seed, 1])
        self.arm = Kinematics(desk)
        self.origin = numpy.append(self.arm.pose(), desk.angles[-1])
        self.strokes: list[Stroke] = []
        self.time = 0.0
        self.slowness = self.random.uniform(0.88, 1.12)
        self.idle = self.random.uniform(0.2, 0.6)
        self.frequencies = self.random.uniform(*DRIFT_HZ, (DRIFT_WAVES, len(AXES)))
        self.phases = self.random.uniform(0, 2 * numpy.pi, self.frequencies.shape)
        self.cube_start = desk.cube.xpos.copy()

    def drift(self, point: Array) -> Array:
        waves = numpy.sin(2 * numpy.pi * self.frequencies * self.time + self.phases)
        distance = numpy.linalg.norm([point - self.cube_start, point - self.desk.goal.xpos], axis=1).min()
        share = CARE_SHARE + (1 - CARE_SHARE) * minimum_jerk(distance / CARE_DISTANCE)
        return DRIFT * share * waves.sum(axis=0) / numpy.sqrt(DRIFT_WAVES / 2)

    def wait(self, seconds: float) -> Iterator[Array]:
        for _ in range(round(seconds * CONTROL_HZ)):
            self.time += 1 / CONTROL_HZ
            aim = self.origin.copy()
            for stroke in self.strokes:
                aim += stroke.change * minimum_jerk((self.time - stroke.start) / stroke.seconds)
            under_way = minimum_jerk(self.time - self.idle)
            aim += under_way * self.drift(aim[:3])
            angles = numpy.append(self.arm.solve(aim[:4], under_way), aim[4])
            yield to_units(angles.clip(*self.desk.limits)).astype(numpy.float32)

    def move(self, seconds: float, overlap: float, **targets: float) -> Iterator[Array]:
        """Starts a stroke, and returns when the share `overlap` of it is left."""
        seconds *= self.slowness * self.random.uniform(0.85, 1.15)
        planned = self.origin + sum(stroke.change for stroke in self.strokes)
        target = numpy.array([targets.get(axis, old) for axis, old in zip(AXES, planned, strict=True)])
        self.strokes.append(Stroke(self.time, seconds, target - planned))
        yield from self.wait(seconds * (1 - overlap))

    def pick(self) -> Iterator[Array]:
        uniform, normal = self.random.uniform, self.random.normal
        x, y = self.desk.cube.xpos[:2] + normal(0, 0.007, 2)
        yaw = yaw_of(self.desk.cube.xmat) + normal(0, 0.05)
        yield from self.move(1.3, 0.15, x=x, y=y, z=uniform(0.06, 0.08), yaw=yaw, grip=uniform(0.65, 0.9))
        x, y = self.desk.cube.xpos[:2] + normal(0, 0.0015, 2)
        yield from self.move(0.6, 0.7, x=x, y=y)
        yield from self.move(1.0, 0.1, z=uniform(0.012, 0.016))
        yield from self.move(0.7, 0.0, grip=uniform(-0.17, -0.05))

    def hand_over_goal(self) -> Array:
        """Returns the hand's x and y that would put the cube, as it is held, on the goal."""
        return (self.arm.pose()[:3] + self.desk.goal.xpos - self.desk.cube.xpos)[:2]

    def place(self) -> Iterator[Array]:
        uniform, normal = self.random.uniform, self.random.normal
        x, y = self.hand_over_goal() + normal(0, 0.008, 2)
        yield from self.move(0.8, uniform(0.3, 0.55), z=uniform(0.055, 0.08))
        yield from self.move(1.3, 0.2, x=x, y=y)
        x, y = self.hand_over_goal() + normal(0, 0.003, 2)
        yield from self.move(1.0, 0.05, x=x, y=y, z=uniform(0.015, 0.019))
        yield from self.move(0.6, 0.3, grip=uniform(0.55, 0.8))
        yield from self.move(0.7, 0.0, z=uniform(0.055, 0.08))

    def actions(self) -> Iterator[Array]:
        """Yields joint targets in the robot's units. Send each before asking for the next."""
        yield from self.wait(self.idle)
        yield from self.pick()
        yield from self.place()
