"""Two ways to reset and step many worlds: any VectorEnv, and EnvPool."""

import warnings
from collections.abc import Mapping
from typing import Any, cast

import numpy
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from zpolicy_layers import attribute, core_of, metadata, time_limit
from zpolicy_making import ENVPOOL, keywords, make, reset_options
from zpolicy_old_gym import AnyApi, takes
from zpolicy_scoring import Rules
from zpolicy_spaces import flattened
from zpolicy_values import Array, info_of, number
from zpolicy_worker import UnusableError

OLD_API = "as in the old Gym API. Update it to Gymnasium's"
NO_PAIR = f"its reset returns no pair of an observation and info, {OLD_API}"


class Checked:
    """Stands for one world of a SyncVectorEnv, which would cast whatever the world returns, or fail on it."""

    def __init__(self, env: Any, space: Any, rules: dict[str, Any]) -> None:
        self.env = env
        self.api = AnyApi(env, space)
        self.verdict = Rules(rules).verdict
        self.observation = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def reset(self, **given: Any) -> Any:
        answer = self.env.reset(**given)
        if not isinstance(answer, tuple) or len(answer) != 2:
            raise UnusableError(NO_PAIR)
        self.observation = answer[0]
        return answer

    def step(self, action: Any) -> Any:
        self.observation, reward, terminated, truncated, info = self.api.step(action)
        if self.verdict:
            self.verdict.of_one(info)
        return self.observation, number("the reward", reward), terminated, truncated, info


class Plain:
    """Drives any VectorEnv. A world whose episode has ended must go on stepping, and is ignored."""

    def __init__(self, recipe: dict[str, Any]) -> None:
        self.count = recipe["worlds"]
        self.env = make(recipe)
        self.given = reset_options(recipe)
        if (found := attribute(self.env, "num_envs")) is None:
            raise UnusableError("it is a single environment. Return a VectorEnv, or set task.worlds=none")
        if found != self.count:
            raise UnusableError(f"it has {found} worlds. Have it take num_envs, or set task.worlds={found}")
        if not takes(self.env, "seed"):
            raise UnusableError(f"its reset takes no seed, {OLD_API}")
        # Gymnasium's own two hold ordinary environments, and one of those tells the rules.
        factories = getattr(core_of(self.env), "env_fns", None)
        self.sample = factories[0]() if factories else self.env
        self.holds_singles = bool(factories)
        self.convert = lambda actions: actions
        self.checked: list[Checked] = []

    def check_each_world(self, space: Any, rules: dict[str, Any]) -> None:
        if isinstance(core := core_of(self.env), SyncVectorEnv):
            self.checked = [Checked(env, space, rules) for env in core.envs]
            core.envs = cast(Any, self.checked)

    def call(self, method: Any, *given: Any, **named: Any) -> Any:
        """If the worlds' observations cannot be stacked, this says what is wrong with one."""
        try:
            return method(*given, **named)
        except (LookupError, TypeError, ValueError):
            for world in self.checked:
                if world.observation is not None:
                    flattened("the observation", world.observation_space, world.observation, None)
            raise

    def set_in_every_world(self, name: str, value: Any) -> None:
        """A list holds a value for each."""
        if self.holds_singles:
            core_of(self.env).set_attr(name, value)

    def reset(self, seeds: list[int]) -> tuple[Array, Any, Any]:
        """Returns the worlds that the observation and the `info` are of, and those two."""
        padded = seeds + seeds[-1:] * (self.count - len(seeds))
        if self.holds_singles:
            # Meta-World ignores the seed of a reset, and draws from this.
            self.set_in_every_world("np_random", [numpy.random.default_rng(seed) for seed in padded])
        answer = self.call(self.env.reset, seed=padded if self.holds_singles else seeds[0], **self.given)
        if not isinstance(answer, tuple) or len(answer) != 2:
            raise UnusableError(NO_PAIR)
        leaf = answer[0]
        while isinstance(leaf, Mapping) and leaf:
            leaf = next(iter(leaf.values()))
        # A simulator that observes in PyTorch's tensors takes them too, on the same device.
        if hasattr(leaf, "new_tensor"):
            self.convert = (leaf.float() if hasattr(leaf, "float") else leaf).new_tensor
        return numpy.arange(self.count), answer[0], info_of("reset", answer[1])

    def step(self, actions: Array, _: Array) -> tuple[Array, Any]:
        """Returns the worlds that it stepped, and what Gymnasium's `step` does."""
        return numpy.arange(self.count), self.call(self.env.step, self.convert(actions))

    def time_limit(self) -> int | None:
        return time_limit(self.sample)

    def has_mode(self, mode: AutoresetMode) -> bool:
        return metadata(self.env, "autoreset_mode") in (mode, mode.value)

    def resets_in_same_step(self) -> bool:
        # Older versions of Isaac Lab do, and do not say so.
        is_silent = metadata(self.env, "autoreset_mode") is None and attribute(self.env, "max_episode_length")
        return self.has_mode(AutoresetMode.SAME_STEP) or bool(is_silent)

    def restart(self, has_ended: Array) -> None:
        if self.has_mode(AutoresetMode.DISABLED):
            self.env.reset(options={"reset_mask": has_ended})


class Pooled:
    """Drives EnvPool. It takes seeds only as it is made, so it is made anew for each batch."""

    def __init__(self, recipe: dict[str, Any]) -> None:
        import envpool

        reset_options(recipe)
        # It declares its spaces in another precision than Gymnasium's.
        warnings.filterwarnings("ignore", ".*precision lowered")
        name = recipe["id"].removeprefix(ENVPOOL)
        if name not in envpool.list_all_envs():
            raise UnusableError(f"EnvPool has no {name}. Choose from envpool.list_all_envs()")
        chosen = {"num_threads": recipe["threads"]} | keywords(recipe["arguments"])
        self.make = lambda seeds: envpool.make_gymnasium(name, num_envs=len(seeds), seed=seeds, **chosen)
        self.sample: Any = self.make([0])
        self.env: Any = self.sample

    def reset(self, seeds: list[int]) -> tuple[Array, Any, Any]:
        self.env.close()
        del self.env
        self.env = self.make(numpy.array(seeds, numpy.uint32).view(numpy.int32).tolist())
        observation, info = self.env.reset()
        return info.pop("env_id"), observation, info

    def step(self, actions: Array, live: Array) -> tuple[Array, Any]:
        worlds = numpy.flatnonzero(live).astype(numpy.int32)
        results = self.env.step(actions[worlds], worlds)
        return results[-1].pop("env_id"), results

    def time_limit(self) -> int | None:
        return self.env.config["max_episode_steps"]

    def resets_in_same_step(self) -> bool:
        return False

    def restart(self, _: Array) -> None:
        """An ended world is not stepped again."""
