"""A script that stands in for a person at the leader arm. It reads the true state.

`gym:corrector:make` is the real-time robot with that person beside it.
"""

from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy
from demonstrator import Demonstrator
from lerobot_robot_so101_sim import env as robot_env
from lerobot_robot_so101_sim.desk import CONTROL_HZ, Desk
from lerobot_robot_so101_sim.joints import Array

# A demonstration has lifted the cube, and has put it down, a second or so before these times.
LIFT_BY_STEP = 4.5 * CONTROL_HZ
PLACE_BY_STEP = 8 * CONTROL_HZ
LIFTED_METRES = 0.02


class Corrector(gymnasium.Wrapper[Any, Array, Any, Array]):
    """Takes over once the policy is overdue, and finishes the episode."""

    def __init__(self, env: gymnasium.Env[Any, Array], desk: Desk) -> None:
        super().__init__(env)
        self.desk = desk
        self.steps = 0
        self.was_lifted = False
        self.taken: Iterator[Array] | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.steps = 0
        self.was_lifted = False
        self.taken = None
        return super().reset(seed=seed, options=options)

    def finish(self) -> Iterator[Array]:
        person = Demonstrator(self.desk, int(self.np_random.integers(2**31)))
        if self.desk.cube.xpos[2] > LIFTED_METRES:
            # The grip needs a target past where the fingers stand.
            person.origin[-1] = self.desk.data.ctrl[-1]
        else:
            yield from person.pick()
        yield from person.place()

    def step(self, action: Array) -> Any:
        self.steps += 1
        self.was_lifted |= bool(self.desk.cube.xpos[2] > LIFTED_METRES)
        if self.taken is None and self.steps > (PLACE_BY_STEP if self.was_lifted else LIFT_BY_STEP):
            self.taken = self.finish()
        taken = next(self.taken, None) if self.taken else None
        *outcome, info = super().step(action if taken is None else numpy.asarray(taken))
        return *outcome, info | {"intervene_action": taken}


def make(look_every: int = 1) -> Corrector:
    env = robot_env.make(look_every=look_every, real=True)
    return Corrector(env, env.robot.desk)
