"""Judges episodes by a benchmark's rules, from their rewards and their `info`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy
from zpolicy_values import FIX, Array, number, on_host, shaped, shown
from zpolicy_worker import UnusableError

USUAL_KEYS = "is_success", "success"
# robomimic's success is a dictionary, with the whole task's under this key.
WHOLE_TASK = "task"


class Entry:
    """A number that steps report in `info`. A `/` in its key leads into a dictionary."""

    def __init__(self, setting: str, key: str | None, is_flag: bool) -> None:
        self.setting = setting
        self.key = key
        self.is_flag = is_flag
        self.was_seen = False

    def find(self, info: Mapping[Any, Any]) -> tuple[str, Any, Any]:
        """Returns its key, its value or None, and the mask of the worlds that have it."""
        key = self.key or next((key for key in USUAL_KEYS if info.get(key) is not None), USUAL_KEYS[0])
        value = info
        mask = True
        for name in [key] if key in info else key.split("/"):
            if not isinstance(value, Mapping) or name not in value:
                return key, None, False
            value, mask = value[name], value.get(f"_{name}", mask)
        # Gymnasium gathers the worlds' dictionaries into one, with a mask beside each key.
        while self.is_flag and isinstance(value, Mapping):
            name = self.choose(key, value)
            key, value, mask = f"{key}/{name}", value[name], value.get(f"_{name}", mask)
        self.was_seen = True
        return key, value, mask

    def choose(self, key: str, parts: Mapping[Any, Any]) -> Any:
        names = [name for name in parts if not str(name).startswith("_")]
        if WHOLE_TASK not in names and len(names) != 1:
            listed = ", ".join(map(str, names)) or "nothing"
            raise UnusableError(
                f"info's {key} is a dictionary of {listed}. Choose one, as in {self.setting}={key}/NAME"
            )
        return WHOLE_TASK if WHOLE_TASK in names else names[0]

    def read(self, key: str, value: Any) -> float:
        """Returns NaN for None, which tells nothing."""
        if value is None:
            return math.nan
        if self.is_flag and isinstance(value, Mapping):
            name = self.choose(key, value)
            return self.read(f"{key}/{name}", value[name])
        if not self.is_flag and isinstance(value, list | tuple | set | frozenset):
            return len(value)
        try:
            found = number(f"info's {key}", value)
        except UnusableError as error:
            raise UnusableError(f"{error}, or name another key in {self.setting}") from None
        if not math.isfinite(found):
            raise UnusableError(f"info's {key} is {found}, which tells nothing. {FIX}")
        if self.key is None and found not in (0, 1):
            raise UnusableError(
                f"info's {key} is {found}, and must be true or false. If any number but 0 is a success, "
                f"set {self.setting}={key}"
            )
        return found

    def of_one(self, info: Mapping[Any, Any]) -> float:
        return self.read(*self.find(info)[:2]) if info else math.nan

    def of_worlds(self, info: Any, asked: Array) -> Array:
        """Returns [worlds], with NaN for a world that lacks it or is not `asked`."""
        if not isinstance(info, Mapping):
            # Each world has a dictionary of its own.
            return numpy.array(
                [self.of_one(own or {}) if one else math.nan for own, one in zip(info, asked, strict=True)]
            )
        key, value, mask = self.find(info)
        if value is None:
            return numpy.full(len(asked), math.nan)
        asked = asked & on_host(mask).astype(bool)
        if getattr(value, "dtype", None) == numpy.dtype(object) and value.shape == asked.shape:
            return numpy.array(
                [self.read(key, own) if one else math.nan for own, one in zip(value, asked, strict=True)]
            )
        values = shaped(f"info's {key}", value, (), len(asked))
        odd = values[asked & (values != 0) & (values != 1)]
        if odd.size:
            # If any is refused, one of the extremes is.
            self.read(key, odd.min())
            self.read(key, odd.max())
        return numpy.where(asked, values, math.nan)

    def check_seen(self, info: Mapping[Any, Any]) -> None:
        """Call it at an episode's end, since a key may come only with the last step."""
        if self.key and not self.was_seen:
            names = [str(key) for key in info if not str(key).startswith("_")]
            keys = f"the keys of info are: {', '.join(names)}" if names else "info is empty"
            raise UnusableError(f"{self.setting} names `{self.key}`, but {keys}. Correct it, or leave it out")


class Rules:
    def __init__(self, rules: dict[str, Any]) -> None:
        key = rules.get("success_key")
        self.wants_empty = str(key).startswith("!")
        self.at_any_step = rules.get("success_at") == "any"
        self.rule = rules.get("score", "none")
        self.verdict = self.points = None
        if key != "none":
            self.verdict = Entry("task.success_key", key and key.removeprefix("!"), not self.wants_empty)
        if self.rule.startswith("info:") and self.rule != "info:":
            self.points = Entry("task.score", self.rule.removeprefix("info:"), False)
        elif self.rule not in ("none", "return", "max_reward"):
            raise UnusableError(
                f"task.score is {shown(self.rule)}. Give return, max_reward, info:KEY or none"
            )
        self.has_success = key not in (None, "none")

    def holds(self, value: Any) -> Any:
        """NaN, for no report, is no success."""
        return value == 0 if self.wants_empty else abs(value) > 0

    def check_keys(self, info: Mapping[Any, Any]) -> None:
        for entry in filter(None, (self.verdict, self.points)):
            entry.check_seen(info)


class Scorer(Rules):
    """Judges one episode."""

    success = False
    score = math.nan

    def update(self, reward: float, info: Mapping[Any, Any]) -> None:
        verdict = self.verdict.of_one(info) if self.verdict else math.nan
        self.has_success |= not math.isnan(verdict)
        self.success = self.holds(verdict) or self.success and self.at_any_step

        is_first = math.isnan(self.score)
        if self.rule == "return":
            self.score = reward if is_first else self.score + reward
        elif self.rule == "max_reward":
            self.score = reward if is_first else max(self.score, reward)
        elif self.points:
            value = self.points.of_one(info)
            self.score = (0 if is_first else self.score) if math.isnan(value) else value


class Scorers(Rules):
    """Judges the episodes of all worlds."""

    def __init__(self, rules: dict[str, Any], count: int) -> None:
        super().__init__(rules)
        self.successes = numpy.zeros(count, bool)
        self.scores = numpy.full(count, numpy.nan)

    def update(self, worlds: Array, rewards: Array, infos: list[tuple[Any, Array]]) -> None:
        """Each of `infos` comes with the mask of the worlds that it speaks for."""

        def gathered(entry: Entry) -> Array:
            return numpy.fmax.reduce([entry.of_worlds(info, asked) for info, asked in infos])

        if self.verdict:
            verdicts = gathered(self.verdict)
            self.has_success |= not numpy.isnan(verdicts).all()
            self.successes[worlds] = self.holds(verdicts) | self.successes[worlds] & self.at_any_step

        earlier = self.scores[worlds]
        if self.rule == "return":
            self.scores[worlds] = numpy.nan_to_num(earlier) + rewards
        elif self.rule == "max_reward":
            self.scores[worlds] = numpy.fmax(earlier, rewards)
        elif self.points:
            values = gathered(self.points)
            self.scores[worlds] = numpy.where(numpy.isnan(values), numpy.nan_to_num(earlier), values)
