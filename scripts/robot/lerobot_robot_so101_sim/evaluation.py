"""The environment as lerobot-eval takes it, for `--env.type=so101_sim`.

Add `--env.discover_packages_path=lerobot_robot_so101_sim`. The package alone spares itself this slow import.
"""

from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation
from lerobot.envs import EnvConfig

from .desk import CONTROL_HZ
from .env import Frame, make
from .episode import MAX_STEPS, PICTURES, SENTENCE, STATE
from .joints import KEYS

GYM_ID = "lerobot_robot_so101_sim/Place-v0"


def regrouped(frame: Frame) -> dict[str, Any]:
    """LeRobot reads pictures only under `pixels`, and gives them their data set's keys itself."""
    return {"agent_pos": frame[STATE], "pixels": {camera: frame[key] for camera, key in PICTURES.items()}}


def make_regrouped(look_every: int) -> gymnasium.Env[Any, Any]:
    env = make("rgb_array", look_every)
    parts: Any = env.observation_space
    pixels = spaces.Dict({camera: parts[key] for camera, key in PICTURES.items()})
    return TransformObservation(env, regrouped, spaces.Dict({"agent_pos": parts[STATE], "pixels": pixels}))


gymnasium.register(GYM_ID, f"{__name__}:make_regrouped", max_episode_steps=MAX_STEPS)


@EnvConfig.register_subclass("so101_sim")
@dataclass
class SO101SimEnvConfig(EnvConfig):
    task: str | None = "Place-v0"
    fps: int = CONTROL_HZ
    # Pictures are drawn every this many steps, and repeated in between.
    look_every: int = 1
    instruction: str = SENTENCE

    def sim_settings(self) -> dict[str, Any]:
        arguments = {"look_every": self.look_every}
        return {
            "type": "gym",
            "task": self.task,
            "fps": self.fps,
            "control_mode": "position",
            "semantics": "so101-sim-position-v1",
            "state_names": list(KEYS),
            "action_names": list(KEYS),
            "kwargs": {"gym_id": GYM_ID, "gym_kwargs": arguments, "instruction": self.instruction},
        }
