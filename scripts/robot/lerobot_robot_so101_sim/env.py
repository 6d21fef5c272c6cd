"""The robot as a Gymnasium environment, for `gym:lerobot_robot_so101_sim.env:make`."""

from typing import Any

import gymnasium
import numpy
from gymnasium import spaces

from .cameras import PICTURE_SHAPE
from .config import SO101SimConfig
from .desk import CONTROL_HZ
from .episode import FIRST_SEEDS, MAX_STEPS, PICTURES, STATE, as_frame
from .joints import KEYS, Array, named, to_units
from .robot import SO101Sim

Frame = dict[str, Array]
Info = dict[str, Any]


class PlaceEnv(gymnasium.Env[Any, Array]):
    metadata: Info = {"render_modes": ["rgb_array"], "render_fps": CONTROL_HZ}
    control_hz = CONTROL_HZ
    max_episode_steps = MAX_STEPS

    def __init__(self, robot: SO101Sim, render_mode: str | None, look_every: int) -> None:
        self.robot = robot
        self.render_mode = render_mode
        self.look_every = look_every
        self.steps = 0
        self.latest: dict[str, Any] = {}
        self.action_space = spaces.Box(*to_units(robot.desk.limits).astype(numpy.float32))
        # A joint can be pushed a little past its limit.
        state = spaces.Box(-numpy.inf, numpy.inf, (len(KEYS),), numpy.float32)
        pictures = {key: spaces.Box(0, 255, PICTURE_SHAPE, numpy.uint8) for key in PICTURES.values()}
        self.observation_space = spaces.Dict({STATE: state, **pictures})

    def observe(self) -> Frame:
        is_looking = self.steps % self.look_every == 0
        self.latest |= self.robot.get_observation() if is_looking else self.robot.read_joints()
        return as_frame(self.latest)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Frame, Info]:
        super().reset(seed=seed)
        # A seed gives the same episode here as on the bare robot.
        self.robot.reset(int(self.np_random.integers(FIRST_SEEDS["val"])) if seed is None else seed)
        self.steps = 0
        return self.observe(), {"is_success": False}

    def step(self, action: Array) -> tuple[Frame, float, bool, bool, Info]:
        self.robot.send_action(named(action))
        self.steps += 1
        success = self.robot.succeeded
        is_out_of_time = self.steps >= self.max_episode_steps and not success
        return self.observe(), float(success), success, is_out_of_time, {"is_success": success}

    def render(self) -> Any:
        return self.robot.read_camera("front")

    def close(self) -> None:
        if self.robot.is_connected:
            self.robot.disconnect()


def make(render_mode: str | None = None, look_every: int = 1, real: bool = False) -> PlaceEnv:
    """Pictures are drawn every `look_every` steps from a reset, and repeated in between.

    Drawing is most of a step's cost. A policy that looks only at those steps sees no difference.
    If it is `real`, it says so, and zpolicy then runs it in real time and only as asked.
    """
    if not isinstance(look_every, int) or look_every < 1:
        raise ValueError(f"look_every is {look_every!r}. Give a whole number of steps, at least 1")
    robot = SO101Sim(SO101SimConfig())
    robot.connect()
    env = PlaceEnv(robot, render_mode, look_every)
    env.metadata = env.metadata | {"real": real}
    return env
