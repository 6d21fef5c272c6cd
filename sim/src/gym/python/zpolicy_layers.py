"""What an environment says of itself, in whichever of its wrappers it says so."""

import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy

DEFAULT_RATE_HZ = 10.0
# Gymnasium's and ManiSkill's wrappers, Gymnasium's own VectorEnvs, Isaac Lab and Meta-World, in that order.
TIME_LIMITS = "_max_episode_steps", "max_episode_steps", "max_episode_length", "max_path_length"
MAX_LAYERS = 100


def core_of(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def layers(env: Any) -> Iterator[Any]:
    """Yields them from the outside in."""
    layer = env
    for _ in range(MAX_LAYERS):
        yield layer
        inner = getattr(layer, "env", None)
        # ManiSkill's wrapper keeps `_env`. An environment's own `_env` may step at another rate.
        if inner is None and not (isinstance(layer, gymnasium.Env) and layer.unwrapped is layer):
            inner = getattr(layer, "_env", None)
        layer = inner
        if layer is None:
            break
    yield core_of(env)


def attribute(env: Any, name: str) -> Any:
    found = (getattr(layer, name, None) for layer in layers(env))
    return next((value for value in found if value is not None), None)


def positive(value: Any) -> float | None:
    """Some write 0, -1 or infinity for none, and some have a method of the same name."""
    value = value.item() if isinstance(value, numpy.ndarray) and value.size == 1 else value
    return float(value) if isinstance(value, numbers.Real) and 0 < float(value) < numpy.inf else None


def metadata(env: Any, key: str) -> Any:
    found = (getattr(layer, "metadata", None) for layer in layers(env))
    return next((own[key] for own in found if isinstance(own, Mapping) and key in own), None)


def time_limit(env: Any) -> int | None:
    limits = [attribute(env, name) for name in TIME_LIMITS]
    limits.insert(1, getattr(attribute(env, "spec"), "max_episode_steps", None))
    return next((int(limit) for limit in map(positive, limits) if limit), None)


def rate_hz(env: Any) -> float:
    """Beside a `control_hz` or a `step_dt`, `dt` is the physics step. Some have an inner environment."""
    inner = [one for one in getattr(core_of(env), "__dict__", {}).values() if isinstance(one, gymnasium.Env)]
    steps = [attribute(env, "step_dt"), attribute(env, "dt"), *(getattr(one, "dt", None) for one in inner)]
    rates = [
        attribute(env, "control_hz"),
        *(1 / seconds for seconds in map(positive, steps) if seconds),
        attribute(env, "control_freq"),
        metadata(env, "render_fps"),
    ]
    return next(filter(None, map(positive, rates)), DEFAULT_RATE_HZ)


def is_vector(env: Any) -> bool:
    """Isaac Lab's and ManiSkill's are no VectorEnv, though they step many worlds."""
    core = core_of(env)
    has_worlds = hasattr(core, "single_action_space") and getattr(core, "num_envs", 1) > 1
    return isinstance(env, gymnasium.vector.VectorEnv) or has_worlds or getattr(core, "is_vector_env", False)


def rules_for(env: Any, recipe: dict[str, Any]) -> dict[str, Any]:
    """Lays the user's settings over the rules of the benchmark that the environment belongs to."""
    classes = [f"{kind.__module__}.{kind.__name__}" for kind in type(core_of(env)).__mro__]
    rules: dict[str, Any] = {}
    for start, own in recipe["benchmarks"].items():
        if any(name.startswith(start) for name in classes):
            rules |= own
    if getattr(env, "action_space", None) != getattr(core_of(env), "action_space", None):
        # A wrapper has changed the actions, and declares its own limits.
        rules.pop("action_limits", None)
    if any(attribute(env, name) is None for name in rules.get("fresh_starts", ())):
        rules.pop("fresh_starts")
    return rules | {key: value for key, value in recipe["rules"].items() if value is not None}
