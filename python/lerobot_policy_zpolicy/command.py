"""Checks a run against the LeRobot command that loads it, before any robot is connected."""

import inspect
import logging
import math
from typing import Any

from lerobot.robots import make_robot_from_config

from .keys import STATE
from .layout import Layout

COMMANDS = ("RolloutConfig", "EvalPipelineConfig")
# LeRobot's own simulated robot. It checks that one's sizes and rate itself.
SIMULATOR = "sim"


def running_command() -> Any:
    """Returns the settings of lerobot-rollout or lerobot-eval, or None under neither.

    LeRobot tells a policy neither the robot nor the rate, so they are found among its callers' variables.
    """
    frame = inspect.currentframe()
    while frame:
        settings = frame.f_locals.get("cfg")
        if any(kind.__name__ in COMMANDS for kind in type(settings).__mro__):
            return settings
        frame = frame.f_back
    return None


def drives_real_robot(command: Any) -> bool:
    return hasattr(command, "robot") and SIMULATOR not in command.robot.type.split("_")


def check_command(command: Any, layout: Layout) -> None:
    has_robot = hasattr(command, "robot")
    fps = command.fps if has_robot else command.env.fps
    is_simulator = not has_robot or command.robot.type == SIMULATOR
    if not math.isclose(fps, layout.rate_hz, rel_tol=1e-3):
        fault = f"the run acts at {layout.rate_hz:g} Hz, and would be stepped at {fps:g}"
        if not is_simulator:
            raise ValueError(f"{fault}. Give --fps={layout.rate_hz:g}")
        # A simulator's rate is often only a label, which differs from that of its data sets.
        logging.warning("%s. Check that the simulator is the one of its demonstrations", fault)
    if not is_simulator:
        # Making a robot opens no port and no camera.
        robot = make_robot_from_config(command.robot)
        _check_joints(robot, layout)
        _check_cameras(robot, layout, command.rename_map)


def _joints(features: dict[str, Any], layout: Layout) -> list[str]:
    """Returns those that lerobot-rollout passes on, in the order that it gives them."""
    names = [name for name, kind in features.items() if kind is float and name.endswith((".pos", ".vel"))]
    return layout.actions if set(names) == set(layout.actions) else names


def _check_joints(robot: Any, layout: Layout) -> None:
    sides = [("commands", layout.actions, _joints(robot.action_features, layout))]
    if STATE in layout.vectors:
        sides.append(("observes", layout.vectors[STATE], _joints(robot.observation_features, layout)))
    for verb, own, given in sides:
        fits = own == given if layout.has_names else len(own) == len(given)
        if not fits:
            raise ValueError(
                f"the run {verb} {', '.join(own)}, and the robot has {', '.join(given)}. "
                "Give the --robot.type that recorded its demonstrations, or train on this robot's"
            )


def _check_cameras(robot: Any, layout: Layout, renaming: dict[str, str]) -> None:
    cameras = [name for name, kind in robot.observation_features.items() if isinstance(kind, tuple)]
    keys = [f"observation.images.{camera}" for camera in cameras]
    given = [renaming.get(key, key) for key in keys]
    if missing := [key for key in layout.pictures if key not in given]:
        raise ValueError(
            f"the run looks at {', '.join(missing)}, and the robot gives {', '.join(given) or 'no picture'}. "
            "Add the camera to --robot.cameras, or rename one with --rename_map"
        )
