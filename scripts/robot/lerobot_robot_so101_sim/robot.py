"""The desk behind LeRobot's `Robot` interface, which shows only what a real follower would."""

from pathlib import Path
from typing import Any

import numpy
from lerobot.robots import Robot
from lerobot.utils.errors import DeviceAlreadyConnectedError, DeviceNotConnectedError

from .cameras import CAMERAS, PICTURE_SHAPE, Cameras
from .config import SO101SimConfig
from .desk import Desk
from .joints import KEYS, Array, named, to_radians, to_units


class SO101Sim(Robot):
    """Time passes only in `send_action`, by one control step."""

    config_class = SO101SimConfig
    name = "so101_sim"

    def __init__(self, config: SO101SimConfig) -> None:
        super().__init__(config)
        self.cameras: dict[str, Any] = {}
        self.renderer: Cameras | None = None
        if not config.model:
            raise ValueError("set SO101_MODEL to the folder Simulation/SO101 of TheRobotStudio/SO-ARM100")
        self.config = config
        # The true state, which is not for policies.
        self.desk = Desk(Path(config.model))
        self.desk.reset(0)

    @property
    def observation_features(self) -> dict[str, Any]:
        return self.action_features | dict.fromkeys(CAMERAS, PICTURE_SHAPE)

    @property
    def action_features(self) -> dict[str, Any]:
        return dict.fromkeys(KEYS, float)

    @property
    def is_connected(self) -> bool:
        return self.renderer is not None

    @property
    def is_calibrated(self) -> bool:
        return True

    def calibrate(self) -> None:
        """The makers' model is already calibrated."""

    def configure(self) -> None:
        """The makers' model already has the motors' gains."""

    def connect(self, calibrate: bool = True) -> None:
        if self.is_connected:
            raise DeviceAlreadyConnectedError(f"{self} is already connected")
        self.renderer = Cameras(self.desk.model)

    def disconnect(self) -> None:
        self.connection().close()
        self.renderer = None

    def connection(self) -> Cameras:
        if self.renderer is None:
            raise DeviceNotConnectedError(f"{self} is not connected. Call connect()")
        return self.renderer

    def read_joints(self) -> dict[str, float]:
        return named(to_units(self.desk.angles))

    def read_camera(self, camera: str) -> Array:
        return self.connection().draw(self.desk.data, camera)

    def get_observation(self) -> dict[str, Any]:
        return self.read_joints() | {camera: self.read_camera(camera) for camera in CAMERAS}

    def send_action(self, action: dict[str, Any]) -> dict[str, Any]:
        """As on a real follower, a joint that is not named keeps its target, and each stops at its limits."""
        self.connection()
        sent = {key: value for key, value in action.items() if key in KEYS}
        held = named(to_units(self.desk.data.ctrl))
        targets = numpy.array(list((held | sent).values()), float)
        if not numpy.isfinite(targets).all():
            raise ValueError(f"the action is not finite: {sent}")
        self.desk.step(to_radians(targets))
        return sent

    def reset(self, seed: int) -> None:
        """Does what the person at the desk would between episodes."""
        self.desk.reset(seed)

    @property
    def succeeded(self) -> bool:
        """Whether the person at the desk would say that the cube now lies on the goal."""
        return self.desk.is_solved()
