"""The worlds of a Gymnasium VectorEnv, which start their episodes together and step together.

Arrays are shared through a mapped file of floats: actions [steps, worlds, actions], which are NaN for a
world that is not asked, and then rows [steps, worlds, row]. An answer is a line of JSON with the keys of
`info`, and then floats [keys, worlds] with each world's latest numbers.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy
from zpolicy_drivers import Plain, Pooled
from zpolicy_environment import Environment
from zpolicy_making import ENVPOOL, seed_globally
from zpolicy_old_gym import space_of
from zpolicy_scoring import Scorers
from zpolicy_values import FIX, Array, as_number, flags, on_host, shaped
from zpolicy_worker import SharedFile, UnusableError

OUTCOME_COLUMNS = 5


def numbers_in(info: Any, count: int) -> dict[str, Array]:
    """Returns the [worlds] of each key that holds numbers, with NaN for a world that lacks it."""
    if not isinstance(info, Mapping):
        # Each world has a dictionary of its own, or None.
        keys = dict.fromkeys(key for own in info for key in own or ())
        info = {key: numpy.array([as_number((own or {}).get(key)) for own in info], object) for key in keys}
    found = {}
    for key, value in info.items():
        if getattr(value, "shape", None) != (count,) or str(key).startswith(("_", "final_")):
            continue
        values = on_host(value)
        # Gymnasium gathers NumPy's booleans as objects too.
        if values.dtype == object:
            values = numpy.array([as_number(one) for one in values], float)
        if values.dtype.kind in "biuf":
            found[str(key)] = numpy.where(on_host(info.get(f"_{key}", True)), values, numpy.nan)
    return found


class Worlds(Environment):
    def __init__(self, recipe: dict[str, Any]) -> None:
        self.shared = SharedFile(recipe["shared"])
        self.count = recipe["worlds"]
        seed_globally(0)
        self.driver = (Pooled if recipe["id"].startswith(ENVPOOL) else Plain)(recipe)
        spaces = [space_of(self.driver.env, f"single_{kind}_space") for kind in ("observation", "action")]
        self.study(self.driver.sample, spaces[0], spaces[1], recipe)
        self.time_limit = self.driver.time_limit()
        if isinstance(self.driver, Plain):
            self.driver.check_each_world(self.space, self.rules)
            if "fresh_starts" in self.rules:
                self.begin([0])
                for name, value in self.rules["fresh_starts"].items():
                    self.driver.set_in_every_world(name, value)

    def can_render(self) -> bool:
        return False

    def close(self) -> None:
        self.driver.env.close()

    def observed(self, observation: Any, worlds: Array) -> Array:
        return self.rows_of(observation, self.goals[worlds], len(worlds))

    def begin(self, seeds: list[int]) -> None:
        seed_globally(seeds[0])
        worlds, observation, info = self.driver.reset(seeds)
        goals = self.goal_in(info)
        if goals.size % len(worlds):
            raise UnusableError(
                f"the goal in reset's info has {goals.size} numbers for {len(worlds)} worlds. "
                f"{FIX}, or set task.goal_key=none"
            )
        self.goals = numpy.zeros((self.count, goals.size // len(worlds)))
        self.goals[worlds] = goals.reshape(len(worlds), self.goals.shape[1])
        self.keep_goal(self.goals[0])
        first = self.observed(observation, worlds)
        # This is each world's latest row.
        self.rows = numpy.zeros((self.count, OUTCOME_COLUMNS + first.shape[1]), "<f4")
        self.rows[worlds, OUTCOME_COLUMNS:] = first
        self.scorers = Scorers(self.rules, self.count)
        self.steps = 0
        self.numbers: dict[str, Array] = {}

    def start(self, seed: int) -> bytes:
        self.begin([seed])
        return self.rows[0].tobytes()

    def rest(self) -> bool:
        resting = numpy.tile(self.actions.resting, (self.count, 1))
        return 0 in self.advance(self.actions.own(resting), numpy.arange(self.count) == 0)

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
        table = numpy.array(list(self.numbers.values()), "<f4")
        return json.dumps(list(self.numbers)).encode() + b"\n" + table.tobytes()

    def advance(self, actions: Array, live: Array) -> Array:
        """Takes one step, updates the rows, and returns the worlds whose episodes ended."""
        worlds, results = self.driver.step(actions, live)
        if not isinstance(results, tuple | list) or len(results) != 5 or not isinstance(results[-1], Mapping):
            raise UnusableError(
                "its step must return observations, rewards, terminated, truncated, and info as one dict. "
                "The old Gym API's four values cannot be used for many worlds"
            )
        observation, *outcome, info = results
        rewards = shaped("the reward", outcome[0], (), len(worlds))
        terminated = flags("terminated", outcome[1], len(worlds))
        truncated = flags("truncated", outcome[2], len(worlds))
        has_ended = terminated | truncated
        kept = live[worlds]
        seen = self.observed(observation, worlds)
        numbers = numbers_in(info, len(worlds))
        infos = [(info, kept)]
        if has_ended.any():
            # A world that resets in the step that ends it shows the next episode. This puts its own end back.
            self.restore_last_observations(worlds, has_ended, info, seen)
            if (final := info.get("final_info")) is not None:
                infos = [(info, kept & ~has_ended), (final, kept & has_ended)]
                last = numbers_in(final, len(worlds))
                numbers = {
                    key: numpy.where(has_ended, last.get(key, numpy.nan), numbers.get(key, numpy.nan))
                    for key in numbers | last
                }
            self.driver.restart(has_ended)
        self.steps += 1
        scorers = self.scorers
        scorers.update(worlds, rewards, infos)
        if self.is_last_step() or not (kept & ~has_ended).any():
            scorers.check_keys(info)
        success = scorers.successes[worlds] if scorers.has_success else numpy.full(len(worlds), numpy.nan)
        outcomes = rewards, success, terminated, truncated, scorers.scores[worlds]
        self.rows[worlds, :OUTCOME_COLUMNS] = numpy.column_stack(outcomes)
        self.rows[worlds, OUTCOME_COLUMNS:] = seen
        for key in self.numbers | numbers:
            column = self.numbers.setdefault(key, numpy.full(self.count, numpy.nan))
            column[worlds[kept]] = numbers[key][kept] if key in numbers else numpy.nan
        return worlds[has_ended]

    def restore_last_observations(self, worlds: Array, has_ended: Array, info: Any, seen: Array) -> None:
        final = info.get("final_obs", info.get("final_observation"))
        if getattr(final, "dtype", None) == numpy.dtype(object):
            for at in numpy.flatnonzero(has_ended):
                seen[at] = self.rows_of(final[at], self.goals[worlds[at]][None], None)[0]
        elif final is not None:
            seen[has_ended] = self.observed(final, worlds)[has_ended]
        elif self.driver.resets_in_same_step():
            # The last observation is lost, and the one before it is the nearest.
            seen[has_ended] = self.rows[worlds[has_ended], OUTCOME_COLUMNS:]
