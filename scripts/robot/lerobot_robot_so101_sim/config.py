"""The robot's settings, as LeRobot's commands read them after `--robot.`."""

import os
from dataclasses import dataclass, field

from lerobot.robots import RobotConfig


@RobotConfig.register_subclass("so101_sim")
@dataclass
class SO101SimConfig(RobotConfig):
    # The folder Simulation/SO101 of TheRobotStudio/SO-ARM100.
    model: str = field(default_factory=lambda: os.environ.get("SO101_MODEL", ""))
