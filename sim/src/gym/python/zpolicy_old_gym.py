"""Runs environments of the `gym` package, and those with its old API, as Gymnasium's."""

import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium import spaces
from zpolicy_layers import attribute, core_of
from zpolicy_values import FIX, flag, info_of, shown
from zpolicy_worker import UnusableError

WRAPPED = (
    "which Gymnasium's wrappers cannot run. Update it, or name its class as gym:MODULE:CLASS with no wrapper"
)


def space_of(env: Any, name: str) -> Any:
    space = attribute(env, name)
    if space is None:
        raise UnusableError(f"it has no {name}. Give it one from gymnasium.spaces")
    return converted(name, space)


def converted(name: str, space: Any) -> Any:
    if isinstance(space, spaces.Space):
        return space
    kinds = [kind.__name__ for kind in type(space).__mro__ if kind.__module__.startswith("gym.")]
    match kinds[:1]:
        case ["Box"]:
            return spaces.Box(space.low, space.high, space.shape, space.dtype)
        case ["Discrete"]:
            return spaces.Discrete(space.n, start=getattr(space, "start", 0))
        case ["MultiDiscrete"]:
            return spaces.MultiDiscrete(space.nvec)
        case ["MultiBinary"]:
            return spaces.MultiBinary(space.n)
        case ["Tuple"]:
            return spaces.Tuple(converted(name, part) for part in space.spaces)
        case ["Dict"]:
            return spaces.Dict([(key, converted(name, part)) for key, part in space.spaces.items()])
    origin = ", of the old gym package" if kinds else ""
    raise UnusableError(f"its {name} has {shown(space)}{origin}. Use a space from gymnasium.spaces")


def takes(env: Any, keyword: str) -> bool:
    """Tells whether its reset does."""
    parameters = inspect.signature(env.reset).parameters
    return keyword in parameters or any(one.kind is one.VAR_KEYWORD for one in parameters.values())


class AnyApi:
    """Resets and steps an environment of either API, and answers as Gymnasium does."""

    def __init__(self, env: Any, space: Any, given: dict[str, Any] | None = None) -> None:
        """`given` holds further keywords for each reset."""
        for verb in "reset", "step":
            if not callable(getattr(env, verb, None)):
                raise UnusableError(f"it has no method {verb}. Make it a gymnasium.Env")
        self.env = env
        self.given = given or {}
        if given and not takes(core_of(env), "options"):
            raise UnusableError("its reset takes no options. Leave task.reset_options out")
        self.takes_seed = takes(env, "seed") and takes(core_of(env), "seed")
        if not self.takes_seed and isinstance(env, gymnasium.Wrapper):
            raise UnusableError(f"its reset takes no seed, as in the old Gym API, {WRAPPED}")
        # Such an observation looks like an observation with its info.
        self.observes_pair = isinstance(space, spaces.Tuple) and isinstance(space[-1], spaces.Dict)

    def reset(self, seed: int) -> tuple[Any, Mapping[Any, Any]]:
        if not self.takes_seed and callable(getattr(self.env, "seed", None)):
            self.env.seed(seed)
        answer = self.env.reset(**self.given, **({"seed": seed} if self.takes_seed else {}))
        is_pair = isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Mapping | None)
        if is_pair and (self.takes_seed or not self.observes_pair):
            return answer[0], answer[1] or {}
        return answer, {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Mapping[Any, Any]]:
        try:
            answer = self.env.step(action)
        except ValueError as error:
            if isinstance(self.env, gymnasium.Wrapper) and "(expected 5, got 4)" in str(error):
                raise UnusableError(
                    f"its step returns four values, as in the old Gym API, {WRAPPED}"
                ) from None
            raise
        if not isinstance(answer, tuple | list) or len(answer) not in (4, 5):
            raise UnusableError(
                f"its step returned {shown(answer)}, and must return an observation, a reward, terminated, "
                f"truncated and info. {FIX}"
            )
        observation, reward, *ends, info = answer
        info = info_of("step", info)
        if len(ends) == 2:
            return observation, reward, flag("terminated", ends[0]), flag("truncated", ends[1]), info
        is_done = flag("done", ends[0])
        is_cut = is_done and flag("TimeLimit.truncated", info.get("TimeLimit.truncated", False))
        return observation, reward, is_done and not is_cut, is_cut, info
