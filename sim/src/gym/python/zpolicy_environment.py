"""One Gymnasium environment, as a worker runs it.

For a reset or steps, it answers with a line of JSON that has the numbers in the last `info`, and then rows
of floats. For a drawing, it answers with RGB pixels.
"""

import array
import json
import math
import time
from collections.abc import Mapping
from typing import Any

import numpy
from gymnasium import spaces
from zpolicy_actions import Actions
from zpolicy_goals import goal_test
from zpolicy_layers import attribute, core_of, is_vector, layers, metadata, rate_hz, rules_for, time_limit
from zpolicy_making import make, reset_options, seed_globally
from zpolicy_old_gym import AnyApi, space_of
from zpolicy_scoring import Scorer
from zpolicy_software import software
from zpolicy_spaces import Observations, Part, parts_of
from zpolicy_values import FIX, Array, as_number, number, on_host
from zpolicy_worker import UnusableError

# The vocabulary is that of the instructions at this many resets.
SAMPLED_RESETS = 300
# An episode that is played to find its end is given up after either of these.
TRIAL_STEPS = 20_000
TRIAL_SECONDS = 10
# A real environment gives here the action that a person took in the policy's place, as in HIL-SERL.
INTERVENTION = "intervene_action"


def letterboxed(picture: Any, width: int, height: int) -> Any:
    """Scales a picture to fit, keeping its proportions, and centres it on black."""
    scale = min(height / picture.shape[0], width / picture.shape[1])
    # Each pass scales the rows and then transposes. A new row is the mean of those that it covers.
    for _ in range(2):
        old = len(picture)
        new = max(1, round(old * scale))
        edges = numpy.arange(new + 1) * old // new
        sums = numpy.add.reduceat(picture, edges[:-1], dtype=numpy.float32)
        picture = (sums / numpy.diff(edges).clip(1).astype(numpy.float32)[:, None, None]).swapaxes(0, 1)
    frame = numpy.zeros((height, width, 3), numpy.uint8)
    top = (height - picture.shape[0]) // 2
    left = (width - picture.shape[1]) // 2
    frame[top : top + picture.shape[0], left : left + picture.shape[1]] = picture.round().clip(0, 255)
    return frame


class Environment:
    # It maps the latest observation to the action of a scripted expert, if the environment has one.
    expert: Any = None

    def __init__(self, recipe: dict[str, Any]) -> None:
        # Meta-World draws its list of goals as it is made.
        seed_globally(0)
        env = make(recipe)
        if is_vector(env):
            raise UnusableError(f"it is a VectorEnv. Set task.worlds={attribute(env, 'num_envs')}")
        self.study(env, space_of(env, "observation_space"), space_of(env, "action_space"), recipe)
        self.api = AnyApi(env, self.space, reset_options(recipe))
        self.expert = attribute(env, "scripted_action")
        if "fresh_starts" in self.rules:
            self.reset(0)
            for name, value in self.rules["fresh_starts"].items():
                setattr(next(layer for layer in layers(env) if hasattr(layer, name)), name, value)

    def study(self, env: Any, space: Any, actions: Any, recipe: dict[str, Any]) -> None:
        self.env = env
        self.space = space
        self.rules = rules_for(env, recipe)
        self.actions = Actions(actions, self.rules.get("action_limits"))
        self.parts = Observations(space, recipe["cameras"], recipe["state_key"], recipe["reads_text"])
        self.time_limit = time_limit(env)
        self.chosen_horizon = recipe["horizon"]
        self.trial_seconds = min(TRIAL_SECONDS, recipe["timeout"] / 4)
        self.is_real = bool(metadata(env, "real"))
        self.steps = 0
        self.scorer = Scorer(self.rules)
        self.goal = numpy.zeros(0)
        self.goal_size: int | None = None
        is_dictionary = isinstance(self.space, spaces.Dict)
        self.has_goal = is_dictionary and {"achieved_goal", "desired_goal"} <= {
            part.path[0] for part in self.parts.vector
        }

    def can_render(self) -> bool:
        return "rgb_array" in (metadata(self.env, "render_modes") or ())

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def start(self, seed: int) -> bytes:
        """Returns what an episode of this seed first observes."""
        return self.reset(seed)

    def rest(self) -> bool:
        """Takes a step with the resting action, and returns whether the episode has ended."""
        _, _, terminated, truncated, _ = self.api.step(self.actions.own(self.actions.resting)[0])
        return terminated or truncated

    def trial_length(self) -> int:
        """Returns the steps after which an episode ends by itself, or 0 if it does not."""
        if self.is_real:
            return 0
        self.start(0)
        deadline = time.monotonic() + self.trial_seconds
        for step in range(1, TRIAL_STEPS + 1):
            if self.rest():
                return step
            if time.monotonic() > deadline:
                break
        return 0

    def describe(self, needs_horizon: bool) -> bytes:
        if not self.is_real and self.start(0) != self.start(0):
            print(
                "warning: the environment starts differently from the same seed, so val and test are no "
                "fixed lists, and the run will not repeat. Have its reset draw from self.np_random"
            )
        for note in self.parts.notes():
            print(f"warning: {note}")
        offsets = parts_of(self.space["desired_goal"], ("goal_offset",)) if self.has_goal else ()
        sizes = [(part.name, part.size()) for part in (*self.parts.vector, *offsets)]
        sizes += [("goal", self.goal.size)] if self.goal.size else []
        sentences = {
            str(part.of(self.api.reset(seed)[0]))
            for part in self.parts.text
            for seed in range(0 if self.is_real else SAMPLED_RESETS)
        }
        is_point = self.has_goal and isinstance(self.space["desired_goal"], spaces.Box)
        description = {
            "text_bytes": self.parts.text_bytes,
            "sentences": sorted(sentences),
            "goal_test": goal_test(core_of(self.env), numpy.zeros(self.space["desired_goal"].shape))
            if is_point
            else None,
            "observations": sizes,
            "one_hots": self.parts.one_hots(),
            "pictures": [(part.name, part.space.shape) for part in self.parts.pictures],
            "spans": [
                (part.name, float(part.space.low.min()), float(part.space.high.max()))
                for part in self.parts.pictures
                if part.space.dtype != numpy.uint8
            ],
            "true_state": sum(part.size() or 0 for part in self.parts.state),
            "actions": self.actions.limits,
            "integer_actions": self.actions.are_integers,
            "choices": self.actions.choices,
            "first_choices": self.actions.firsts,
            "rate_hz": round(self.rules.get("rate_hz") or rate_hz(self.env), 6),
            "time_limit": self.time_limit,
            "trial_length": self.trial_length() if needs_horizon and not self.time_limit else None,
            "is_real": self.is_real,
            "layouts": self.rules.get("layouts", []),
            "can_render": self.can_render(),
            "has_expert": self.expert is not None,
            "success_stays": self.scorer.at_any_step,
            "software": software(),
        }
        return json.dumps(description).encode()

    def rows_of(self, observation: Any, goals: Array, count: int | None) -> Array:
        """`goals` is [worlds, goal]. A single environment has no `count` of worlds."""
        added = [goals]
        if self.has_goal:
            desired, achieved = (
                Part((key,), self.space["desired_goal"]).flat(observation, count)
                for key in ("desired_goal", "achieved_goal")
            )
            added.insert(0, desired.astype(float) - achieved)
        return self.parts.rows(observation, added, count)

    def row(self, observation: Any, *outcome: float) -> bytes:
        seen = self.rows_of(observation, self.goal[None], None)
        return array.array("f", outcome).tobytes() + bytes(seen.tobytes())

    def goal_in(self, info: Mapping[Any, Any]) -> Any:
        key = self.rules.get("goal_key")
        names = [part.name for part in parts_of(self.space)]
        if key == "none" or self.is_real or key is None and (self.has_goal or "goal" in names):
            return numpy.zeros(0)
        if key is None and info.get("goal") is None:
            return numpy.zeros(0)
        try:
            return on_host(info[key or "goal"]).astype(float).ravel()
        except (KeyError, TypeError, ValueError):
            if key is None:
                return numpy.zeros(0)
            keys = ", ".join(map(str, info)) or "none"
            raise UnusableError(
                f"task.goal_key names `{key}`, which is no array in reset's info. Its keys are: {keys}"
            ) from None

    def keep_goal(self, goal: Array) -> None:
        if self.goal_size not in (None, goal.size):
            raise UnusableError(
                f"the goal in reset's info had {self.goal_size} numbers, and now has {goal.size}. "
                f"{FIX}, or set task.goal_key=none"
            )
        self.goal = goal
        self.goal_size = goal.size

    def is_last_step(self) -> bool:
        return self.steps == (self.time_limit or self.chosen_horizon)

    def reset(self, seed: int) -> bytes:
        seed_globally(seed)
        if self.api.takes_seed:
            # Meta-World ignores the seed of a reset, and draws from this.
            core_of(self.env).np_random = numpy.random.default_rng(seed)
        observation, info = self.api.reset(seed)
        self.latest = observation
        self.scorer = Scorer(self.rules)
        self.steps = 0
        self.keep_goal(self.goal_in(info))
        return b"[]\n" + self.row(observation, 0, 0, 0, 0, math.nan)

    def step(self, actions: list[list[float]]) -> bytes:
        rows = []
        for action in self.actions.own(actions):
            observation, given, terminated, truncated, info = self.api.step(action)
            self.latest = observation
            self.steps += 1
            reward = number("the reward", given)
            self.scorer.update(reward, info)
            if terminated or truncated or self.is_last_step():
                self.scorer.check_keys(info)
            success = self.scorer.success if self.scorer.has_success else math.nan
            rows.append(self.row(observation, reward, success, terminated, truncated, self.scorer.score))
            if terminated or truncated:
                break
        numbers = ((str(key), as_number(value)) for key, value in info.items())
        finite = [(key, value) for key, value in numbers if value is not None and math.isfinite(value)]
        if self.is_real and info.get(INTERVENTION) is not None:
            taken = enumerate(on_host(info[INTERVENTION]).astype(float).ravel().tolist())
            finite += [(f"{INTERVENTION}.{index}", value) for index, value in taken if math.isfinite(value)]
        return b"".join([json.dumps(finite).encode(), b"\n", *rows])

    def scripted_action(self, _: None) -> bytes:
        return bytes(on_host(self.expert(self.latest)).astype("<f4").tobytes())

    def draw(self, size: list[int]) -> bytes:
        try:
            picture = on_host(self.env.render())
        except Exception as error:
            raise UnusableError(f"its render raised {type(error).__name__}: {error}") from None
        # ManiSkill draws a batch of one.
        picture = picture[0] if picture.ndim == 4 and len(picture) == 1 else picture
        if picture.ndim != 3 or picture.shape[2] not in (3, 4) or not picture.size:
            raise UnusableError(
                f"its render gave the shape {picture.shape}. Have it take render_mode, and "
                "return height × width × 3 bytes for rgb_array"
            )
        return bytes(letterboxed(picture[..., :3], *size).tobytes())
