"""One Gymnasium environment, as a worker runs it.

For a reset or steps, it answers with a line of JSON that has the numbers in the last `info`, and then rows
of floats. For a drawing, it answers with RGB pixels.
"""

import json
import math
from typing import Any

import gymnasium
import numpy
from gymnasium import spaces
from zpolicy_goals import goal_test
from zpolicy_making import make, seed_globally
from zpolicy_spaces import Actions, Observations, parts_of
from zpolicy_worker import UnusableError

DEFAULT_HORIZON = 1000
DEFAULT_RATE_HZ = 10.0
# The vocabulary is that of the instructions at this many resets.
SAMPLED_RESETS = 300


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
    top, left = (height - picture.shape[0]) // 2, (width - picture.shape[1]) // 2
    frame[top : top + picture.shape[0], left : left + picture.shape[1]] = picture.round().clip(0, 255)
    return frame


def rules_for(env: Any, recipe: dict[str, Any]) -> dict[str, Any]:
    """Lays the user's settings over the rules of the benchmark that the environment belongs to."""
    modules = [kind.__module__ for kind in type(env.unwrapped).__mro__]
    rules: dict[str, Any] = {}
    for start, own in recipe["benchmarks"].items():
        if any(module.startswith(start) for module in modules):
            rules |= own
    return rules | {key: value for key, value in recipe["rules"].items() if value is not None}


def as_number(value: Any) -> float | None:
    is_scalar = (
        isinstance(value, int | float) or getattr(value, "size", 0) == 1 and value.dtype.kind in "biuf"
    )
    return float(value.item() if hasattr(value, "item") else value) if is_scalar else None


class Scorer:
    """Judges one episode by a benchmark's rules."""

    def __init__(self, rules: dict[str, Any]) -> None:
        self.key, self.at = rules.get("success_key"), rules.get("success_at", "last")
        self.rule = rules.get("score", "none")
        if self.rule not in ("none", "return", "max_reward") and not self.rule.startswith("info:"):
            raise UnusableError(f"task.score is `{self.rule}`. Give return, max_reward, info:KEY or none")
        self.success, self.score = False, math.nan
        self.has_success = self.key is not None
        self.unseen = {
            "task.success_key": (self.key or "").lstrip("!"),
            "task.score": self.rule.partition(":")[2],
        }

    def check_keys(self, info: dict[str, Any], is_over: bool) -> None:
        # A key may come only with the last step.
        self.unseen = {setting: key for setting, key in self.unseen.items() if key and key not in info}
        if is_over and self.unseen:
            setting, key = self.unseen.popitem()
            keys = f"the keys of info are: {', '.join(map(str, info))}" if info else "info is empty"
            raise UnusableError(f"{setting} names `{key}`, but {keys}. Correct it, or leave it out")

    def update(self, reward: float, info: dict[str, Any], is_over: bool) -> None:
        self.check_keys(info, is_over)
        if self.key is None:
            self.has_success |= "is_success" in info or "success" in info
            holds = bool(info.get("is_success", info.get("success", False)))
        else:
            holds = not info.get(self.key[1:], True) if self.key[0] == "!" else bool(info.get(self.key))
        self.success = holds or self.success and self.at == "any"

        is_first = math.isnan(self.score)
        if self.rule == "return":
            self.score = reward if is_first else self.score + reward
        elif self.rule == "max_reward":
            self.score = reward if is_first else max(self.score, reward)
        elif self.rule != "none":
            value = info.get(self.rule.removeprefix("info:"), 0 if is_first else self.score)
            self.score = len(value) if isinstance(value, list | tuple | set) else float(value)


class Environment:
    def __init__(self, recipe: dict[str, Any]) -> None:
        # Meta-World draws its list of goals as it is made.
        seed_globally(0)
        env = make(recipe["id"], recipe["arguments"], recipe.get("draws", False))
        if isinstance(env, gymnasium.vector.VectorEnv):
            raise UnusableError(f"it is a VectorEnv. Set task.worlds={env.num_envs}")
        self.study(env, env.observation_space, env.action_space, recipe)

    def study(self, env: Any, space: Any, actions: Any, recipe: dict[str, Any]) -> None:
        self.env, self.space, self.actions = env, space, Actions(actions)
        self.parts = Observations(space, recipe["cameras"], recipe["state_key"], recipe["reads_text"])
        self.rules = rules_for(self.env, recipe)
        self.steps, self.horizon = 0, int(self.attribute("_max_episode_steps") or DEFAULT_HORIZON)
        self.scorer, self.goal = Scorer(self.rules), numpy.zeros(0)
        is_dictionary = isinstance(self.space, spaces.Dict)
        self.has_goal = is_dictionary and {"achieved_goal", "desired_goal"} <= {
            part.path[0] for part in self.parts.vector
        }

    def attribute(self, name: str) -> Any:
        layer = self.env
        while layer is not None and not hasattr(layer, name):
            layer = getattr(layer, "env", None)
        return getattr(layer, name, None)

    def rate_hz(self) -> float:
        """Beside a `control_hz`, `dt` is the physics step. Some keep their robot in an inner environment."""
        inner = [part for part in vars(self.env.unwrapped).values() if isinstance(part, gymnasium.Env)]
        steps = [self.attribute("dt"), *(getattr(part, "dt", None) for part in inner)]
        rates = [
            self.rules.get("rate_hz"),
            self.attribute("control_hz"),
            *(1 / seconds for seconds in steps if seconds),
            self.attribute("control_freq"),
            self.env.metadata.get("render_fps"),
        ]
        return round(float(next(filter(None, rates), DEFAULT_RATE_HZ)), 6)

    def can_render(self) -> bool:
        return "rgb_array" in (self.env.metadata.get("render_modes") or ())

    def close(self) -> None:
        self.env.close()

    def start(self, seed: int) -> bytes:
        """Returns what an episode of this seed first observes."""
        return self.reset(seed)

    def describe(self, _: None) -> bytes:
        if self.start(0) != self.start(0):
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
            str(part.of(self.env.reset(seed=seed)[0]))
            for part in self.parts.text
            for seed in range(SAMPLED_RESETS)
        }
        is_point = self.has_goal and isinstance(self.space["desired_goal"], spaces.Box)
        description = {
            "text_bytes": self.parts.text_bytes,
            "sentences": sorted(sentences),
            "goal_test": goal_test(self.env.unwrapped, numpy.zeros(self.space["desired_goal"].shape))
            if is_point
            else None,
            "observations": sizes,
            "one_hots": self.parts.one_hots(),
            "pictures": [(part.name, part.space.shape) for part in self.parts.pictures],
            "true_state": sum(part.size() or 0 for part in self.parts.state),
            "actions": self.actions.ranges,
            "choices": self.actions.choices,
            "first_choices": self.actions.firsts,
            "rate_hz": self.rate_hz(),
            "horizon": self.horizon,
            "layouts": self.rules.get("layouts", []),
            "can_render": self.can_render(),
        }
        return json.dumps(description).encode()

    def rows_of(self, observation: Any, goals: Any, flatten: Any) -> Any:
        """`goals` is [worlds, goal], and `flatten` takes a space and the worlds' values."""
        added = [goals]
        if self.has_goal:
            desired, achieved = (
                flatten(self.space["desired_goal"], observation[key])
                for key in ("desired_goal", "achieved_goal")
            )
            added.insert(0, numpy.asarray(desired, float) - numpy.asarray(achieved))
        return self.parts.rows(observation, added, len(goals), flatten)

    def row(self, observation: Any, *outcome: float) -> bytes:
        seen = self.rows_of(observation, self.goal[None], spaces.flatten)
        return b"".join([numpy.array(outcome, "<f4").tobytes(), seen.tobytes()])

    def goal_in(self, info: dict[str, Any]) -> Any:
        key = self.rules.get("goal_key")
        names = [part.name for part in parts_of(self.space)]
        if key == "none" or key is None and (self.has_goal or "goal" in names):
            return numpy.zeros(0)
        try:
            return numpy.array(info[key or "goal"], float).ravel()
        except (KeyError, TypeError, ValueError):
            if key is None:
                return numpy.zeros(0)
            keys = ", ".join(map(str, info)) or "none"
            raise UnusableError(
                f"task.goal_key names `{key}`, which is no array in reset's info. Its keys are: {keys}"
            ) from None

    def reset(self, seed: int) -> bytes:
        seed_globally(seed)
        # Meta-World ignores the seed of a reset, and draws from this.
        self.env.unwrapped.np_random = numpy.random.default_rng(seed)
        observation, info = self.env.reset(seed=seed)
        self.scorer, self.goal, self.steps = Scorer(self.rules), self.goal_in(info), 0
        return b"[]\n" + self.row(observation, 0, 0, 0, 0, math.nan)

    def step(self, actions: list[list[float]]) -> bytes:
        rows, scorer = [], self.scorer
        for action in self.actions.own(actions):
            observation, reward, terminated, truncated, info = self.env.step(action)
            self.steps += 1
            scorer.update(float(reward), info, bool(terminated or truncated) or self.steps == self.horizon)
            ends = bool(terminated), bool(truncated)
            success = scorer.success if scorer.has_success else math.nan
            rows.append(self.row(observation, float(reward), success, *ends, scorer.score))
            if terminated or truncated:
                break
        numbers = ((str(key), as_number(value)) for key, value in info.items())
        finite = [(key, value) for key, value in numbers if value is not None and math.isfinite(value)]
        return b"".join([json.dumps(finite).encode(), b"\n", *rows])

    def draw(self, size: list[int]) -> bytes:
        try:
            picture = numpy.asarray(self.env.render())
        except Exception as error:
            raise UnusableError(f"its render raised {type(error).__name__}: {error}") from None
        if picture.ndim != 3 or picture.shape[2] not in (3, 4) or not picture.size:
            raise UnusableError(
                f"its render gave the shape {picture.shape}. Have it take render_mode, and "
                "return height × width × 3 bytes for rgb_array"
            )
        return bytes(letterboxed(picture[..., :3], *size).tobytes())
