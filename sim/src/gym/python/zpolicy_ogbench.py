"""OGBench's environments, under the benchmark's own protocol."""

import difflib
import re
import warnings
from typing import Any

import gymnasium
from zpolicy_worker import UnusableError, imported

# `val` and `test` count their seeds up from multiples of this.
SEEDS_OF_A_SPLIT = 2**30
FILM_SIZE = {"width": 480, "height": 360}


class OgBench(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Takes its `goals` in turn, by the seed. A single task has none, and shows none."""

    def __init__(self, env: Any, goals: int) -> None:
        super().__init__(env)
        self.goals = goals
        self.metadata = {"render_modes": ["rgb_array"]}
        # A goal is staged with random actions. The arms make a new, unseeded space whenever they are asked.
        core = env.unwrapped
        core.__class__ = type(type(core).__name__, (type(core),), {"action_space": core.action_space})

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.unwrapped.action_space.seed(seed)
        chosen = {"task_id": (seed or 0) % SEEDS_OF_A_SPLIT % self.goals + 1} if self.goals else {}
        observation, info = self.env.reset(seed=seed, options=chosen | (options or {}))
        return observation, {"goal": info["goal"]} if self.goals else {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, {"success": bool(info["success"])}


def make_registered(name: str, style: str, /, **chosen: Any) -> Any:
    # Its renderer's library complains of a missing display even if nothing is drawn.
    warnings.filterwarnings("ignore", module="glfw")
    warnings.filterwarnings("ignore", ".*precision lowered by casting")
    imported("ogbench")
    # Without this, a renderer that finds no display adds a traceback as it is deleted.
    imported("mujoco").Renderer._mjr_context = None
    if name not in gymnasium.registry:
        own = [key for key, spec in gymnasium.registry.items() if "ogbench" in str(spec.entry_point)]
        nearest = difflib.get_close_matches(name, own, 1, 0)[0]
        nearest = re.sub("(?=-singletask|-v0)", f"-{style}", nearest, count=1)
        raise UnusableError(f"OGBench has no environment {name}. Did you mean gym:ogbench/{nearest}?")
    return gymnasium.make(name, disable_env_checker=True, **chosen)


def make_ogbench(own: dict[str, Any], chosen: dict[str, Any]) -> OgBench:
    return OgBench(make_registered(own["id"], own["style"], **chosen), own["goals"])
