"""The worlds of a Gymnasium VectorEnv, which start their episodes together and step together.

Arrays are shared through a mapped file of floats: actions [steps, worlds, actions], which are NaN for a
world that is not asked, and then rows [steps, worlds, row]. An answer is a line of JSON with the keys of
`info`, and then floats [keys, worlds] with each world's latest numbers.
"""

import functools
import json
import math
import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from zpolicy_environment import Environment, Scorer, as_number
from zpolicy_making import ENVPOOL, keywords, make, seed_globally
from zpolicy_worker import SharedFile, UnusableError

Array = Any
OUTCOME_COLUMNS = 5
# A list in `info` may be a score, by its length, and is not logged.
LENGTH_OF = "\0"


def on_host(values: Any) -> Array:
    return numpy.asarray(values.cpu() if hasattr(values, "cpu") else values)


def of_each_world(name: str, given: Any, count: int, shape: tuple[int, ...] = ()) -> Array:
    values = on_host(given)
    if values.shape[:1] != (count,) or values.size != count * math.prod(shape):
        raise UnusableError(
            f"{name} has the shape {values.shape}, where {count} worlds need {(count, *shape)}. "
            "Fix that in the environment"
        )
    return values


def flattened(space: Any, batch: Any, count: int) -> Array:
    """Returns [worlds, columns], each row as `spaces.flatten` gives it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        return numpy.hstack([flattened(part, batch[key], count) for key, part in parts])
    values = of_each_world("an observation", batch, count, space.shape)
    if isinstance(space, spaces.Box):
        return values.reshape(len(values), -1)
    return numpy.array([spaces.flatten(space, one) for one in values])


def numbers_in(info: Mapping[str, Any], count: int) -> dict[str, Array]:
    """Returns each key's [worlds], with NaN for a world that lacks it."""
    found = {}
    for key, value in info.items():
        if getattr(value, "shape", None) != (count,) or key.startswith(("_", "final_")):
            continue
        values, name = on_host(value), key
        # Gymnasium gathers NumPy's booleans as objects too.
        if values.dtype == object:
            if any(isinstance(one, list | tuple | set) for one in values):
                values, name = numpy.array([len(one or ()) for one in values]), LENGTH_OF + key
            else:
                values = numpy.array([as_number(one) for one in values], float)
        if values.dtype.kind in "biuf":
            found[name] = numpy.where(on_host(info.get(f"_{key}", True)), values, numpy.nan)
    return found


class Scorers(Scorer):
    """Judges the episodes of all worlds."""

    def __init__(self, rules: dict[str, Any], count: int) -> None:
        super().__init__(rules)
        self.successes, self.scores = numpy.zeros(count, bool), numpy.full(count, numpy.nan)

    def update_all(self, worlds: Array, rewards: Array, info: dict[str, Array], is_over: bool) -> None:
        info = {key.removeprefix(LENGTH_OF): values for key, values in info.items()}
        self.check_keys(info, is_over)
        key = self.key or next((key for key in ("is_success", "success") if key in info), "")
        self.has_success |= bool(key)
        given = info.get(key.lstrip("!"), numpy.full(len(worlds), numpy.nan))
        holds = given == 0 if key.startswith("!") else numpy.nan_to_num(given) != 0
        self.successes[worlds] = holds | self.successes[worlds] & (self.at == "any")

        earlier = self.scores[worlds]
        if self.rule == "return":
            self.scores[worlds] = numpy.nan_to_num(earlier) + rewards
        elif self.rule == "max_reward":
            self.scores[worlds] = numpy.fmax(earlier, rewards)
        elif self.rule != "none":
            value = info.get(self.rule.removeprefix("info:"), earlier)
            self.scores[worlds] = numpy.where(numpy.isnan(value), numpy.nan_to_num(earlier), value)


class Plain:
    """Drives any VectorEnv. A world whose episode has ended must go on stepping, and is ignored."""

    def __init__(self, recipe: dict[str, Any]) -> None:
        self.count = recipe["worlds"]
        self.env = make(recipe["id"], recipe["arguments"], worlds=self.count)
        if (found := getattr(self.env, "num_envs", None)) is None:
            raise UnusableError("it is a single environment. Return a VectorEnv, or set task.worlds=none")
        if found != self.count:
            raise UnusableError(f"it has {found} worlds. Have it take num_envs, or set task.worlds={found}")
        # Gymnasium's own two hold ordinary environments, and one of those tells the rules.
        factories = getattr(self.env.unwrapped, "env_fns", None)
        self.sample = factories[0]() if factories else self.env
        self.takes_every_seed, self.convert = bool(factories), lambda actions: actions

    def reset(self, seeds: list[int]) -> tuple[Array, Any, Any]:
        """Returns the worlds that the observation and the `info` are of, and those two."""
        padded = seeds + seeds[-1:] * (self.count - len(seeds))
        observation, info = self.env.reset(seed=padded if self.takes_every_seed else seeds[0])
        leaf = observation
        while isinstance(leaf, Mapping):
            leaf = next(iter(leaf.values()))
        # A simulator that observes in PyTorch's tensors takes them too, on the same device.
        self.convert = getattr(leaf, "new_tensor", self.convert)
        return numpy.arange(self.count), observation, info

    def step(self, actions: Array, _: Array) -> tuple[Array, Any]:
        """Returns the worlds that it stepped, and what Gymnasium's `step` does."""
        return numpy.arange(self.count), self.env.step(self.convert(actions))

    def time_limit(self) -> int | None:
        holders = self.env.unwrapped, self.sample.spec
        return next(filter(None, (getattr(holder, "max_episode_steps", None) for holder in holders)), None)

    def restart(self, has_ended: Array) -> None:
        if self.env.metadata.get("autoreset_mode") in (AutoresetMode.DISABLED, AutoresetMode.DISABLED.value):
            self.env.reset(options={"reset_mask": has_ended})


class Pooled:
    """Drives EnvPool. It takes seeds only as it is made, so it is made anew for each batch."""

    def __init__(self, recipe: dict[str, Any]) -> None:
        import envpool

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

    def restart(self, _: Array) -> None:
        """An ended world is not stepped again."""


class Worlds(Environment):
    def __init__(self, recipe: dict[str, Any]) -> None:
        self.shared = SharedFile(recipe["shared"])
        seed_globally(0)
        self.driver = (Pooled if recipe["id"].startswith(ENVPOOL) else Plain)(recipe)
        env, self.count = self.driver.env, recipe["worlds"]
        self.study(self.driver.sample, env.single_observation_space, env.single_action_space, recipe)
        self.horizon = int(self.driver.time_limit() or self.horizon)

    def can_render(self) -> bool:
        return False

    def close(self) -> None:
        self.driver.env.close()

    def observed(self, observation: Any, worlds: Array) -> Array:
        return self.rows_of(observation, self.goals[worlds], functools.partial(flattened, count=len(worlds)))

    def begin(self, seeds: list[int]) -> None:
        seed_globally(seeds[0])
        worlds, observation, info = self.driver.reset(seeds)
        goals = self.goal_in(
            {key: on_host(value) if hasattr(value, "cpu") else value for key, value in info.items()}
        )
        self.goals = numpy.zeros((self.count, goals.size // len(worlds)))
        self.goals[worlds] = goals.reshape(len(worlds), self.goals.shape[1])
        self.goal, first = self.goals[0], self.observed(observation, worlds)
        # This is each world's latest row.
        self.rows = numpy.zeros((self.count, OUTCOME_COLUMNS + first.shape[1]), "<f4")
        self.rows[worlds, OUTCOME_COLUMNS:] = first
        self.scorers, self.steps = Scorers(self.rules, self.count), 0
        self.numbers: dict[str, Array] = {}

    def start(self, seed: int) -> bytes:
        self.begin([seed])
        return self.rows[0].tobytes()

    def arrays(self, steps: int) -> list[Array]:
        """Returns the shared actions and rows."""
        return self.shared.arrays((steps, self.count, self.actions.size), (steps, *self.rows.shape))

    def reset_all(self, seeds: list[int]) -> bytes:
        self.begin(seeds)
        self.arrays(1)[1][0] = self.rows
        return b"[]\n"

    def step_all(self, steps: int) -> bytes:
        actions, rows = self.arrays(steps)
        live = ~numpy.isnan(actions[0, :, 0])
        for asked, row in zip(actions, rows, strict=True):
            if not live.any():
                break
            given = numpy.where(live[:, None] & ~numpy.isnan(asked), asked, self.actions.resting)
            live[self.advance(self.actions.own(given), live)] = False
            row[:] = self.rows
        keys = [key for key in self.numbers if not key.startswith(LENGTH_OF)]
        table = numpy.array([self.numbers[key] for key in keys], "<f4")
        return json.dumps(keys).encode() + b"\n" + table.tobytes()

    def advance(self, actions: Array, live: Array) -> Array:
        """Takes one step, updates the rows, and returns the worlds whose episodes ended."""
        worlds, results = self.driver.step(actions, live)
        if len(results) != 5 or not isinstance(results[-1], Mapping):
            raise UnusableError(
                "its step must return observations, rewards, terminated, truncated, and info as one dict"
            )
        observation, *outcome, info = results
        rewards, terminated, truncated = (
            of_each_world(name, values, len(worlds)).ravel()
            for name, values in zip(("the reward", "terminated", "truncated"), outcome, strict=True)
        )
        has_ended = numpy.logical_or(terminated, truncated)
        seen, numbers = self.observed(observation, worlds), numbers_in(info, len(worlds))
        if has_ended.any():
            self.undo_reset(worlds, has_ended, info, seen, numbers)
            self.driver.restart(has_ended)
        self.steps += 1
        is_over = self.steps == self.horizon or not (live[worlds] & ~has_ended).any()
        scorers = self.scorers
        scorers.update_all(worlds, rewards, numbers, is_over)
        success = scorers.successes[worlds] if scorers.has_success else numpy.full(len(worlds), numpy.nan)
        outcomes = rewards, success, terminated, truncated, scorers.scores[worlds]
        self.rows[worlds, :OUTCOME_COLUMNS] = numpy.column_stack(outcomes)
        self.rows[worlds, OUTCOME_COLUMNS:] = seen
        kept = live[worlds]
        for key in dict.fromkeys([*self.numbers, *numbers]):
            column = self.numbers.setdefault(key, numpy.full(self.count, numpy.nan))
            column[worlds[kept]] = numbers[key][kept] if key in numbers else numpy.nan
        return worlds[has_ended]

    def undo_reset(
        self, worlds: Array, has_ended: Array, info: Any, seen: Array, numbers: dict[str, Array]
    ) -> None:
        """A world that resets in the step that ends it shows the next episode. This puts its own end back."""
        final = info.get("final_obs", info.get("final_observation"))
        mode = self.driver.env.metadata.get("autoreset_mode")
        if getattr(final, "dtype", None) == numpy.dtype(object):
            ended = numpy.flatnonzero(has_ended)
            batch: Any = gymnasium.vector.utils.create_empty_array(self.space, len(ended))
            batch = gymnasium.vector.utils.concatenate(self.space, list(final[ended]), batch)
            seen[ended] = self.observed(batch, worlds[ended])
        elif final is not None:
            seen[has_ended] = self.observed(final, worlds)[has_ended]
        elif mode in (AutoresetMode.SAME_STEP, AutoresetMode.SAME_STEP.value):
            # The last observation is lost, and the one before it is the nearest.
            seen[has_ended] = self.rows[worlds[has_ended], OUTCOME_COLUMNS:]
        if "final_info" in info:
            last = numbers_in(info["final_info"], len(worlds))
            for key in dict.fromkeys([*numbers, *last]):
                numbers[key] = numpy.where(has_ended, last.get(key, numpy.nan), numbers.get(key, numpy.nan))
