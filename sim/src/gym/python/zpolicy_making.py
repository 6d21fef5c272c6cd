"""Makes the environment that follows `gym:` in a task's name."""

import ast
import contextlib
import importlib
import inspect
import random
import sys
from typing import Any

import gymnasium
import numpy
from zpolicy_lerobot import make_lerobot
from zpolicy_metaworld import make_metaworld
from zpolicy_ogbench import FILM_SIZE, make_ogbench
from zpolicy_robosuite import make_robosuite
from zpolicy_worker import UnusableError, imported

ENVPOOL = "envpool/"
LEROBOT = "lerobot/"
METAWORLD = "metaworld/"
ROBOSUITE = "robosuite/"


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


def reset_options(recipe: dict[str, Any]) -> dict[str, Any]:
    """Returns the keywords of a reset, beside its seed. Some environments take no options."""
    options = keywords(recipe["reset_options"])
    if options and recipe["id"].startswith((ENVPOOL, LEROBOT, METAWORLD, ROBOSUITE)):
        raise UnusableError("its reset reads no options. Leave task.reset_options out")
    return {"options": options} if options else {}


def seed_globally(seed: int) -> None:
    """Older environments draw from the global generators."""
    random.seed(seed)
    numpy.random.seed(seed)


def taken_by(factory: Any, offered: dict[str, Any]) -> dict[str, Any]:
    """Keeps the keywords that a function takes."""
    parameters = inspect.signature(factory).parameters if offered else {}
    takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
    return {name: value for name, value in offered.items() if takes_any or name in parameters}


def call(factory: Any, given: dict[str, Any]) -> Any:
    try:
        inspect.signature(factory).bind(**given)
    except TypeError as error:
        if "required" in str(error) and "'num_envs'" in str(error):
            raise UnusableError("it needs num_envs. Set task.worlds to that number") from None
        raise UnusableError(f"it cannot be called: {error}. Correct task.arguments") from None
    except ValueError:
        # A compiled function may have no signature.
        pass
    return factory(**given)


def make(recipe: dict[str, Any]) -> Any:
    """With `worlds` in the recipe, it asks for a VectorEnv."""
    name = recipe["id"]
    worlds = recipe["worlds"]
    chosen = keywords(recipe["arguments"])
    module, _, last = name.rpartition(":")
    mode: dict[str, Any] = {"render_mode": "rgb_array"} if recipe.get("draws") else {}
    if name.startswith(ROBOSUITE):
        imported("robosuite")
        return make_robosuite(name.removeprefix(ROBOSUITE), chosen, recipe)
    if name.startswith(METAWORLD):
        imported("metaworld")
        return make_metaworld(name.removeprefix(METAWORLD), chosen | mode)
    if name.startswith(LEROBOT):
        imported("lerobot")
        return make_lerobot(name.removeprefix(LEROBOT), chosen)
    if recipe.get("ogbench"):
        return make_ogbench(recipe["ogbench"], (FILM_SIZE if mode else {}) | chosen)
    if name.startswith(ENVPOOL):
        raise UnusableError(
            "EnvPool runs only as many worlds, which cannot be filmed. Set task.worlds to their number"
        )
    if module:
        factory = getattr(imported(module), last, None)
        if callable(factory) and last not in gymnasium.registry:
            return call(factory, chosen | taken_by(factory, {"num_envs": worlds} if worlds else mode))
    elif not any(known == name or known.startswith(f"{name}-v") for known in gymnasium.registry):
        with contextlib.suppress(ImportError):
            importlib.import_module("gymnasium_robotics")
    if last not in gymnasium.registry and last in getattr(sys.modules.get("gym.envs"), "registry", ()):
        raise UnusableError(
            f"{last} is registered with the old gym package. Make it in a gym:MODULE:FUNCTION"
        )
    try:
        if worlds:
            return gymnasium.make_vec(last, worlds, **chosen)
        return gymnasium.make(name, disable_env_checker=True, **(chosen | mode))
    except gymnasium.error.Error as error:
        raise UnusableError(f"{error} For an id that a module registers, write gym:MODULE:ID") from None
    except TypeError as error:
        if any(f"unexpected keyword argument '{key}'" in str(error) for key in chosen):
            raise UnusableError(f"{error}. Correct task.arguments") from None
        if "must inherit from the gymnasium.Env" in str(error):
            raise UnusableError(
                "it is no gymnasium.Env, and may be of the old gym package. Name it as gym:MODULE:CLASS"
            ) from None
        raise
