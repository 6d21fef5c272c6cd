"""Meta-World's tasks, each with its own scripted expert."""

import difflib
import warnings
from typing import Any

import gymnasium
from zpolicy_worker import UnusableError


class MetaWorld(gymnasium.Wrapper[Any, Any, Any, Any]):
    """An episode ends at its first success, as in the benchmark's own evaluation."""

    def __init__(self, env: Any, expert: Any) -> None:
        super().__init__(env)
        self.expert = expert

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, _, truncated, info = self.env.step(action)
        return observation, reward, bool(info["success"]), truncated, info

    def scripted_action(self, observation: Any) -> Any:
        # Some experts write into what they are given.
        return self.expert.get_action(observation.copy()).clip(-1, 1)


def make_metaworld(name: str, chosen: dict[str, Any]) -> MetaWorld:
    from metaworld.env_dict import ALL_V3_ENVIRONMENTS
    from metaworld.policies import ENV_POLICY_MAP

    known = name.lower().replace("_", "-").removesuffix("-v3") + "-v3"
    if known not in ALL_V3_ENVIRONMENTS:
        nearest = difflib.get_close_matches(known, ALL_V3_ENVIRONMENTS, 1, 0)[0]
        raise UnusableError(f"Meta-World has no task {name}. Did you mean gym:metaworld/{nearest}?")
    # Its experts ask for more than an action can give, and say so at every step.
    warnings.filterwarnings("ignore", "Constant.s. may be too high")
    env = ALL_V3_ENVIRONMENTS[known](**chosen)
    # Its benchmarks set these too, but then keep to a pool of 50 goals. Here each seed draws its own.
    env._set_task_called = True
    env._partially_observable = False
    env._freeze_rand_vec = False
    env.seeded_rand_vec = True
    vars(env).pop("sawyer_observation_space", None)
    env.observation_space = env.sawyer_observation_space
    return MetaWorld(env, ENV_POLICY_MAP[known]())
