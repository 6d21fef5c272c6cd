"""Makes the environment that follows `gym:` in a task's name."""

import ast
import contextlib
import importlib
import inspect
import random
from typing import Any

import gymnasium
import numpy
from gymnasium.spaces import Box, Dict
from zpolicy_worker import UnusableError

ENVPOOL = "envpool/"


def keywords(words: list[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for word in words:
        name, equals, text = (part.strip() for part in word.partition("="))
        if not equals:
            raise UnusableError(f"task.arguments has `{word}`, which is not name=value")
        try:
            found[name] = ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
        except (ValueError, SyntaxError):
            found[name] = text
    return found


def seed_globally(seed: int) -> None:
    """Older environments draw from the global generators."""
    random.seed(seed)
    numpy.random.seed(seed)


def make_robosuite(name: str, max_episode_steps: int = 200, **chosen: Any) -> Any:
    """robosuite registers no ids, and its own wrapper reports no success and calls a time limit an end."""
    import robosuite

    usual = {"robots": "Panda", "reward_shaping": True, "hard_reset": False, "ignore_done": True}
    blind = {"has_renderer": False, "has_offscreen_renderer": False, "use_camera_obs": False}
    inner = robosuite.make(name, **(usual | blind | chosen))

    states = {key: value.shape for key, value in inner.reset().items() if key.endswith("-state")}

    class Adapted(gymnasium.Env[Any, Any]):
        control_freq, close = inner.control_freq, inner.close
        action_space = Box(*(limit.astype(numpy.float32) for limit in inner.action_spec))
        observation_space = Dict({key: Box(-numpy.inf, numpy.inf, shape) for key, shape in states.items()})

        def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
            # Its samplers share this generator, so that is changed in place.
            if hasattr(inner, "rng"):
                inner.rng.bit_generator.state = type(inner.rng.bit_generator)(seed).state
            return inner.reset(), {}

        def step(self, action: Any) -> Any:
            observation, reward, _, info = inner.step(action)
            return observation, reward, False, False, {**info, "is_success": inner._check_success()}

    return gymnasium.wrappers.TimeLimit(Adapted(), max_episode_steps)


def taken_by(factory: Any, offered: dict[str, Any]) -> dict[str, Any]:
    """Keeps the keywords that a function takes."""
    parameters = inspect.signature(factory).parameters if offered else {}
    takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
    return {name: value for name, value in offered.items() if takes_any or name in parameters}


def make(name: str, arguments: list[str], draws: bool = False, worlds: int | None = None) -> Any:
    """With `worlds`, it asks for a VectorEnv."""
    chosen, (module, _, last) = keywords(arguments), name.rpartition(":")
    mode: dict[str, Any] = {"render_mode": "rgb_array"} if draws else {}
    if name.startswith("robosuite/"):
        return make_robosuite(name.removeprefix("robosuite/"), **chosen)
    if name.startswith(ENVPOOL):
        raise UnusableError(
            "EnvPool runs only as many worlds, which cannot be filmed. Set task.worlds to their number"
        )
    if module:
        factory = getattr(importlib.import_module(module), last, None)
        if callable(factory) and last not in gymnasium.registry:
            try:
                return factory(**(chosen | taken_by(factory, {"num_envs": worlds} if worlds else mode)))
            except TypeError as error:
                if not worlds and "required" in str(error) and "'num_envs'" in str(error):
                    raise UnusableError("it needs num_envs. Set task.worlds to that number") from None
                raise
    elif not any(known == name or known.startswith(f"{name}-v") for known in gymnasium.registry):
        with contextlib.suppress(ImportError):
            importlib.import_module("gymnasium_robotics")
    try:
        if worlds:
            return gymnasium.make_vec(last, worlds, **chosen)
        return gymnasium.make(name, disable_env_checker=True, **(chosen | mode))
    except gymnasium.error.Error as error:
        raise UnusableError(f"{error} For an id that a module registers, write gym:MODULE:ID") from None
