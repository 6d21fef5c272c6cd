"""A robot that LeRobot drives, as a real Gymnasium environment in which a person may correct the policy."""

import contextlib
import importlib
import math
import pkgutil
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy
from gymnasium.spaces import Box, Dict
from zpolicy_values import Array
from zpolicy_worker import UnusableError

STATE = "observation.state"
# The arguments that are not the robot's. A leader that moves by `takeover` of its units takes over.
DEFAULTS = {"fps": 30, "seconds": 30, "takeover": 2}
# These two are multiples of `takeover`, which makes them 180 degrees a second and 30 degrees on an SO-101.
FOLLOWING_SPEED = 90
FOLLOWING_LEAD = 15
STILL_SECONDS = 1.0
HANDING_BACK_SECONDS = 1.0

Frame = dict[str, Array]
Info = dict[str, Any]


def in_order(values: Mapping[str, Any], names: list[str]) -> Array:
    return numpy.array([values[name] for name in names], numpy.float32)


class Corrections:
    """Lets a person take over. A leader is rarely where the follower is, so only its changes are followed."""

    def __init__(self, teleoperator: Any, names: list[str], fps: float, takeover: float) -> None:
        self.teleoperator = teleoperator
        self.names = names
        self.are_positions = numpy.array([name.endswith(".pos") for name in names])
        self.takeover = takeover
        self.max_change = FOLLOWING_SPEED * takeover / fps
        self.max_lead = FOLLOWING_LEAD * takeover
        self.still_steps = math.ceil(STILL_SECONDS * fps)
        self.handing_steps = math.ceil(HANDING_BACK_SECONDS * fps)

    def read_leader(self) -> Array:
        return in_order(self.teleoperator.get_action(), self.names)

    def reset(self) -> None:
        self.leader = self.read_leader()
        # Where the leader was when it last counted as moving.
        self.anchor = self.leader
        self.steps_to_still = 0
        self.steps_to_hand_back = 0

    def is_intervening(self) -> bool:
        if hasattr(self.teleoperator, "get_teleop_events"):
            from lerobot.teleoperators import TeleopEvents

            events = self.teleoperator.get_teleop_events()
            return bool(events.get(TeleopEvents.IS_INTERVENTION) or events.get("is_intervention"))
        self.steps_to_still = max(self.steps_to_still - 1, 0)
        if abs(self.leader - self.anchor).max() > self.takeover:
            self.anchor = self.leader
            self.steps_to_still = self.still_steps
        return self.steps_to_still > 0

    def in_place_of(self, action: Array, sent: Array, pose: Array) -> Array | None:
        """Returns what to send in place of the policy's action, if anything. `sent` is the latest target."""
        before = self.leader
        self.leader = self.read_leader()
        if self.is_intervening():
            self.steps_to_hand_back = self.handing_steps
            target = sent + (self.leader - before).clip(-self.max_change, self.max_change)
            # The target must not run away from a joint that is blocked or at its limit.
            low = numpy.minimum(sent, pose - self.max_lead)
            high = numpy.maximum(sent, pose + self.max_lead)
            return numpy.where(self.are_positions, target.clip(low, high), self.leader)
        if not self.steps_to_hand_back:
            return None
        # The policy may aim far from where the person left the arm, which then glides there.
        gap = numpy.where(self.are_positions, action - sent, 0)
        is_last = self.steps_to_hand_back == 1
        if abs(gap).max() <= (self.max_change if is_last else self.takeover):
            self.steps_to_hand_back = 0
            return None
        change = (gap / self.steps_to_hand_back).clip(-self.max_change, self.max_change)
        self.steps_to_hand_back -= not is_last
        return numpy.where(self.are_positions, sent + change, action)


class RobotEnv(gymnasium.Env[Any, Array]):
    """It observes what a data set of the robot holds. zpolicy keeps the rate, and a person tells success."""

    metadata: Info = {"real": True, "render_modes": []}

    def __init__(self, robot: Any, teleoperator: Any, fps: float, seconds: float, takeover: float) -> None:
        from lerobot.utils.feature_utils import hw_to_dataset_features

        self.robot = robot
        self.control_hz = fps
        self.max_episode_steps = max(round(seconds * fps), 1)
        features = hw_to_dataset_features(robot.observation_features, "observation")
        self.joints: list[str] = features.pop(STATE, {}).get("names", [])
        self.names: list[str] = hw_to_dataset_features(robot.action_features, "action")["action"]["names"]
        parts: dict[str, Any] = {}
        if self.joints:
            parts[STATE] = Box(-numpy.inf, numpy.inf, (len(self.joints),))
        self.cameras: dict[str, str] = {}
        for key, feature in features.items():
            if feature["shape"][-1] == 3:
                self.cameras[key] = key.removeprefix("observation.images.")
                parts[key] = Box(0, 255, feature["shape"], numpy.uint8)
            else:
                print(f"warning: {key} is no RGB picture, and is left out")
        self.observation_space = Dict(parts)
        self.action_space = Box(-numpy.inf, numpy.inf, (len(self.names),))
        self.corrections = None
        if teleoperator is not None:
            check_teleoperator(teleoperator, self.names, self.joints)
            self.corrections = Corrections(teleoperator, self.names, fps, takeover)
        with contextlib.ExitStack() as connections:
            # The robot comes last, since it goes limp if it must be disconnected again.
            if teleoperator is not None:
                connect(teleoperator, "teleop", connections)
            connect(robot, "robot", connections)
            self.connections = connections.pop_all()

    def observe(self) -> Frame:
        seen = self.robot.get_observation()
        self.pose = numpy.array([seen.get(name, 0) for name in self.names], numpy.float32)
        state = {STATE: in_order(seen, self.joints)} if self.joints else {}
        return state | {key: seen[camera] for key, camera in self.cameras.items()}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Frame, Info]:
        super().reset(seed=seed)
        self.steps = 0
        frame = self.observe()
        self.sent = self.pose
        if self.corrections:
            self.corrections.reset()
        return frame, {}

    def step(self, action: Array) -> tuple[Frame, float, bool, bool, Info]:
        correction = self.corrections.in_place_of(action, self.sent, self.pose) if self.corrections else None
        target = action if correction is None else correction
        if not numpy.isfinite(target).all():
            raise UnusableError(f"the action {target} is not finite, so it was not sent. Check what gave it")
        asked = dict(zip(self.names, map(float, target), strict=True))
        # A robot answers with what it sent, which max_relative_target may have cut short.
        self.sent = in_order(asked | (self.robot.send_action(dict(asked)) or {}), self.names)
        self.steps += 1
        info = {} if correction is None else {"intervene_action": self.sent}
        return self.observe(), 0.0, False, self.steps >= self.max_episode_steps, info

    def close(self) -> None:
        self.connections.close()


def check_teleoperator(teleoperator: Any, names: list[str], joints: list[str]) -> None:
    given = list(teleoperator.action_features)
    if not set(names) <= set(given):
        raise UnusableError(
            f"the teleoperator gives {', '.join(given)}, and the robot takes {', '.join(names)}. "
            "Set teleop.type in task.arguments to this robot's leader"
        )
    if unseen := [name for name in names if name.endswith(".pos") and name not in joints]:
        raise UnusableError(
            f"the robot does not measure {', '.join(unseen)}, so a person cannot take over smoothly. "
            "Remove teleop from task.arguments"
        )


def connect(device: Any, flag: str, connections: contextlib.ExitStack) -> None:
    """It never calibrates, since that asks questions and a worker has no input."""

    def disconnect() -> None:
        if device.is_connected:
            device.disconnect()

    connections.callback(disconnect)
    try:
        device.connect(calibrate=False)
    except OSError as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise UnusableError(
            f"{device} cannot connect: {cause}. Check its cables and task.arguments"
        ) from None
    if not device.is_calibrated:
        config = getattr(device, "config", None)
        known = {name: getattr(config, name, None) for name in ("type", "port", "id")}
        flags = "".join(f" --{flag}.{name}={value}" for name, value in known.items() if value)
        raise UnusableError(
            f"{device} is not calibrated. Run lerobot-calibrate{flags}, "
            "or give the id that it was calibrated under in task.arguments"
        )


def register_devices() -> None:
    """A type of device is known only once its package has been imported."""
    from lerobot.utils.import_utils import register_third_party_plugins

    for family in ("cameras", "robots", "teleoperators"):
        package = importlib.import_module(f"lerobot.{family}")
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            # Some need a maker's library, which only their owners have.
            with contextlib.suppress(ImportError):
                importlib.import_module(module.name)
    register_third_party_plugins()


def nested(chosen: dict[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in chosen.items():
        *groups, last = key.split(".")
        branch: Any = tree
        for group in groups:
            branch = branch.setdefault(group, {}) if isinstance(branch, dict) else None
        if not isinstance(branch, dict) or last in branch:
            raise UnusableError(f"task.arguments has {key}, and another that overlaps it. Remove one")
        branch[last] = value
    return tree


def decoded(family: Any, what: str, settings: Any) -> Any:
    import draccus

    known = family.get_known_choices()
    kind = settings.get("type") if isinstance(settings, dict) else None
    if kind not in known:
        choices = ", ".join(sorted(known))
        raise UnusableError(f"{what} is {kind or 'missing'}. Install its plugin, or choose from {choices}")
    try:
        return draccus.decode(family, settings)
    except (draccus.utils.DraccusException, TypeError, ValueError) as error:
        cause = " ".join(f"{error} {error.__cause__ or ''}".split()).rstrip(".")
        raise UnusableError(f"{kind} refuses its settings: {cause}. Correct task.arguments") from None


def make_lerobot(kind: str, chosen: dict[str, Any]) -> RobotEnv:
    """`chosen` has LeRobot's flags without their `--robot.`, any under `teleop.`, and those of DEFAULTS."""
    settings = nested(chosen)
    own = {name: settings.pop(name, default) for name, default in DEFAULTS.items()}
    for name, value in own.items():
        if type(value) not in (int, float) or not 0 < value < math.inf:
            raise UnusableError(f"task.arguments has {name}={value}. Give a number above 0")
    register_devices()
    from lerobot.robots import RobotConfig, make_robot_from_config
    from lerobot.teleoperators import TeleoperatorConfig, make_teleoperator_from_config

    leader = settings.pop("teleop", None)
    robot_config = decoded(RobotConfig, "the robot's type", settings | {"type": kind})
    leader_config = None if leader is None else decoded(TeleoperatorConfig, "teleop.type", leader)
    try:
        robot = make_robot_from_config(robot_config)
        teleoperator = None if leader_config is None else make_teleoperator_from_config(leader_config)
    except (ImportError, ValueError) as error:
        raise UnusableError(f"LeRobot cannot make the device: {error}") from None
    return RobotEnv(robot, teleoperator, **own)
