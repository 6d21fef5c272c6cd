"""robosuite's tasks as Gymnasium environments, as they come or as a robomimic file describes them.

robosuite registers no ids, and its own wrapper reports no success and calls a time limit an end.
"""

import inspect
import json
from typing import Any

import gymnasium
import numpy
from gymnasium.spaces import Box, Dict
from zpolicy_worker import UnusableError

USUAL: dict[str, Any] = {"robots": "Panda", "reward_shaping": True, "hard_reset": False, "ignore_done": True}
HORIZON = 200
# robomimic's rollouts of its single-arm tasks take this many steps.
ROBOMIMIC_HORIZON = 400
FILM_CAMERA = "frontview"
FILM_SIDE = 480
PICTURE = "_image"
PICTURE_SIDE = 84
# A file may come from anyone, so it sets only these, none of which names a path or code.
FROM_FILE = (
    "robots", "env_configuration", "gripper_types", "base_types", "initialization_noise",
    "controller_configs", "control_freq", "lite_physics", "reward_shaping", "reward_scale", "table_full_size",
    "table_friction", "table_offset", "single_object_mode", "object_type", "nut_type", "use_latch",
    "prehensile",
)  # fmt: skip
# Keywords with these words concern only what is drawn, observed or cut short, which zpolicy decides.
OURS = "render", "camera", "ignore_done", "use_object_obs", "hard_reset", "horizon", "seed"
# robosuite 1.5 moved these parts of `object`, and turned those around.
ONCE_LAST = "cubeA_to_cubeB", "hinge_qpos"
ONCE_REVERSED = ("gripper_to_cube_pos",)


class Robosuite(gymnasium.Env[Any, Any]):
    """Observes robosuite's own groups, such as `robot0_proprio-state`, and any of its cameras."""

    metadata = {"render_modes": ["rgb_array"]}

    def __init__(self, inner: Any, cameras: list[str]) -> None:
        from robosuite import macros

        self.inner = inner
        self.cameras = cameras
        self.is_upside_down = macros.IMAGE_CONVENTION == "opengl"
        self.control_freq = inner.control_freq
        # Its actions have no limits until its first reset.
        first = self.observed(inner.reset())
        self.action_space = Box(*(limit.astype(numpy.float32) for limit in inner.action_spec))
        parts = {key: Box(-numpy.inf, numpy.inf, numpy.shape(value)) for key, value in first.items()}
        self.observation_space = Dict(
            parts | {key: Box(0, 255, first[key].shape, numpy.uint8) for key in cameras}
        )

    def vectors(self, given: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in given.items() if key.endswith("-state")}

    def observed(self, given: dict[str, Any]) -> dict[str, Any]:
        pictures = {key: given[key][::-1] if self.is_upside_down else given[key] for key in self.cameras}
        return self.vectors(given) | pictures

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        # Its samplers share this generator, so that is changed in place.
        if hasattr(self.inner, "rng"):
            self.inner.rng.bit_generator.state = type(self.inner.rng.bit_generator)(seed).state
        return self.observed(self.inner.reset()), {}

    def step(self, action: Any) -> Any:
        given, reward, _, info = self.inner.step(action)
        return self.observed(given), reward, False, False, {**info, "is_success": self.inner._check_success()}

    def render(self) -> Any:
        names = self.inner.sim.model.camera_names
        camera = FILM_CAMERA if FILM_CAMERA in names else names[0]
        return self.inner.sim.render(width=FILM_SIDE, height=FILM_SIDE, camera_name=camera)[::-1]

    def close(self) -> None:
        self.inner.close()


class Robomimic(Robosuite):
    """Observes the parts that a robomimic file holds, under its names."""

    def __init__(self, inner: Any, cameras: list[str], stored: list[str], is_behind: bool) -> None:
        self.stored = stored
        self.is_behind = is_behind
        super().__init__(inner, cameras)

    def vectors(self, given: dict[str, Any]) -> dict[str, Any]:
        found = {key: value for key, value in given.items() if "-" not in key and numpy.ndim(value) < 2}
        observables = self.inner._observables
        own = {key: value for key, value in found.items() if observables[key].modality == "object"}
        objects = as_before_1_5(own) if self.is_behind else list(own.values())
        found = {key: value for key, value in found.items() if key not in own}
        found |= {"object": numpy.hstack(objects)} if objects else {}
        return {key: value for key, value in found.items() if key in self.stored} or found


def as_before_1_5(parts: dict[str, Any]) -> list[Any]:
    """Returns the parts of `object` in the order and with the signs that older files hold."""
    keys = list(parts)

    def place(key: str) -> float:
        # An object's pose came before its pose from the hand.
        name, is_relative, _ = key.partition("_to_robot")
        if is_relative and f"{name}_quat" in keys:
            return keys.index(f"{name}_quat") + 0.5
        return len(keys) if key in ONCE_LAST else keys.index(key)

    return [-parts[key] if key in ONCE_REVERSED else parts[key] for key in sorted(keys, key=place)]


def has_arm_controllers(given: Any) -> bool:
    """Before 1.5, robosuite described one arm's controller, and not a robot's."""
    return any("body_parts" not in one for one in (given if isinstance(given, list) else [given]) if one)


def controller(given: Any, robot: str, has_composites: bool) -> Any:
    """Returns a file's controller in the form that the installed robosuite takes."""
    if not isinstance(given, dict) or not isinstance(given.get("type"), str):
        raise UnusableError(
            "the controller_configs of task.env_args name no type. Give them in task.arguments"
        )
    if "body_parts" in given:
        if not has_composites:
            raise UnusableError("its demonstrations were recorded in robosuite 1.5 or later. Install that")
        # A whole-body controller may name a pickle to load.
        if given["type"] != "BASIC":
            raise UnusableError(
                f"task.env_args names the controller {given['type']}, and a file may choose only BASIC. "
                "If you trust it, give controller_configs in task.arguments"
            )
        return {"type": "BASIC", "body_parts": given["body_parts"]}
    if not has_composites:
        return given
    from robosuite.controllers import ALL_PART_CONTROLLERS, load_part_controller_config
    from robosuite.controllers.composite.composite_controller_factory import (
        refactor_composite_controller_config,
    )
    from robosuite.models.robots import create_robot

    if given["type"] not in ALL_PART_CONTROLLERS:
        raise UnusableError(
            f"robosuite has no controller {given['type']}. Give controller_configs in task.arguments"
        )
    # The old controllers worked in the world's frame, and had another word for absolute commands.
    renamed = {
        "input_ref_frame": "world",
        "input_type": "delta" if given.get("control_delta", True) else "absolute",
    }
    arm = load_part_controller_config(default_controller=given["type"]) | renamed | given
    return refactor_composite_controller_config(arm, robot, create_robot(robot).arms)


def from_file(stored: dict[str, Any], chosen: dict[str, Any], taken: Any) -> dict[str, Any]:
    """Returns the keywords that `env_args` sets, of those that the task has `taken`."""
    import robosuite.controllers
    from robosuite.robots import ROBOT_CLASS_MAPPING

    given = {key: value for key, value in stored.items() if key not in chosen}
    found: dict[str, Any] = {"reward_shaping": False} | {
        key: given[key] for key in FROM_FILE if key in given and key in taken
    }
    if unused := [key for key in given if key not in found and not any(word in key for word in OURS)]:
        print(
            f"warning: the demonstrations' {', '.join(unused)} are not used. "
            "If they matter, give them in task.arguments"
        )
    robots = (USUAL | found | chosen)["robots"]
    robots = robots if isinstance(robots, list | tuple) else [robots]
    for robot in robots:
        if not isinstance(robot, str) or robot not in ROBOT_CLASS_MAPPING:
            raise UnusableError(f"robosuite has no robot {robot}. Name one in task.arguments=robots=NAME")
    if configs := found.get("controller_configs"):
        has_composites = hasattr(robosuite.controllers, "load_composite_controller_config")
        each = configs if isinstance(configs, list) else [configs] * len(robots)
        found["controller_configs"] = [
            controller(one, robot, has_composites) for one, robot in zip(each, robots, strict=False)
        ]
        if "lite_physics" in taken and has_arm_controllers(configs):
            found.setdefault("lite_physics", False)
    return found


def parse_env_args(text: str) -> dict[str, Any]:
    try:
        found = json.loads(text)
        kinds = {"env_kwargs": dict, "observations": list, "longest_episode": int, "env_version": str}
        if all(isinstance(found.get(key, kind()), kind) for key, kind in kinds.items()):
            return {key: kind() for key, kind in kinds.items()} | found
    except (AttributeError, ValueError):
        pass
    raise UnusableError("task.env_args is not robomimic's JSON, with env_kwargs as an object. Leave it out")


def make_robosuite(name: str, chosen: dict[str, Any], recipe: dict[str, Any]) -> Any:
    import robosuite
    from robosuite.environments.base import REGISTERED_ENVS

    if name not in REGISTERED_ENVS:
        raise UnusableError(f"robosuite has no {name}. Choose from {', '.join(REGISTERED_ENVS)}")
    taken = {key for kind in REGISTERED_ENVS[name].__mro__ for key in inspect.signature(kind).parameters}
    cameras = recipe["cameras"]
    if any(not camera.endswith(PICTURE) for camera in cameras):
        raise UnusableError(
            f"robosuite names its pictures CAMERA{PICTURE}, as in task.cameras=agentview{PICTURE}"
        )
    draws = bool(cameras) or recipe.get("draws", False)
    keywords = USUAL | {
        "has_renderer": False,
        "has_offscreen_renderer": draws,
        "use_camera_obs": bool(cameras),
    }
    if cameras:
        names = [camera.removesuffix(PICTURE) for camera in cameras]
        keywords |= {"camera_names": names, "camera_heights": PICTURE_SIDE, "camera_widths": PICTURE_SIDE}
    if "seed" in taken:
        # It draws the sizes of its objects as it is made, and every instance must have the same.
        keywords["seed"] = 0
    horizon = chosen.pop("max_episode_steps", None)
    if recipe["env_args"] is None:
        env = Robosuite(robosuite.make(name, **(keywords | chosen)), cameras)
        return gymnasium.wrappers.TimeLimit(env, horizon or HORIZON)

    stored = parse_env_args(recipe["env_args"])
    inner = robosuite.make(name, **(keywords | from_file(stored["env_kwargs"], chosen, taken) | chosen))
    for key in inner.observation_names & set(stored["observations"]):
        inner.modify_observable(key, "active", True)
    version = stored["env_version"]
    is_old = (
        version < "1.5" if version else has_arm_controllers(stored["env_kwargs"].get("controller_configs"))
    )
    is_behind = is_old and robosuite.__version__ >= "1.5"
    env = Robomimic(inner, cameras, stored["observations"], is_behind)
    return gymnasium.wrappers.TimeLimit(env, horizon or max(ROBOMIMIC_HORIZON, stored["longest_episode"]))
