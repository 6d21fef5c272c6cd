"""Gives your own agent zpolicy's evaluation episodes and run folder."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from . import _native
from ._convert import PathLike, Settings, words

FIRST_SEEDS = {"val": 2 << 30, "test": 3 << 30}


class Run:
    """Creates a run folder, which `zpolicy plot`, `zpolicy report` and TensorBoard read like any other.

    `settings` are stored for grouping runs, and may have any keys, such as `task.name` and `seed`.
    """

    path: Path

    def __init__(self, path: PathLike, settings: Settings) -> None:
        self.path = Path(path)
        self._started = time.monotonic()
        self._columns = ["episodes", "env_steps", "seconds", "return", "success", "val_return", "val_success"]
        self._progress: dict[str, float] = {"episodes": 0, "env_steps": 0}
        self._row: Settings = {}
        self._validations: list[dict[str, Any]] = []
        quoted = {
            ".".join(map(json.dumps, key.split("."))): "none" if value is None else value
            for key, value in settings.items()
        }
        text = "".join(f"{line}\n" for line in words(None, quoted))
        self._native = _native.RunLog(self.path)
        self._native.write_file("config.toml", text)

    def log(self, episodes: int, env_steps: int, metrics: Settings) -> None:
        """Adds a row at these totals of episodes and steps. Plots show `return` and `success` by default."""
        self._progress = {"episodes": episodes, "env_steps": env_steps}
        self._write(
            {**metrics, **self._progress, "seconds": round(time.monotonic() - self._started, 3)}, False
        )

    def _write(self, row: Settings, replaces: bool) -> None:
        columns = self._columns + [name for name in row if name not in self._columns]
        self._native.write_row(
            columns, [None if row.get(name) is None else float(row[name]) for name in columns], replaces
        )
        self._columns = columns
        self._row = row

    def evaluate(
        self,
        env: Any,
        new_agent: Callable[[], Callable[[Any], Any]],
        *,
        split: Literal["val", "test"] = "val",
        episodes: int = 100,
    ) -> dict[str, Any]:
        """Scores an agent on the fixed episodes of `zpolicy eval`, and stores the result.

        `new_agent` is called for each episode, and returns a function from an observation to an
        action. An action of None ends the episode. A score on `val` joins the latest row.
        """
        if split not in FIRST_SEEDS or episodes < 1:
            raise _native.Error("split must be val or test, and episodes at least 1")
        if hasattr(env, "single_action_space"):
            raise _native.Error("evaluate takes a single environment, such as a TaskEnv or a SkillEnv")
        rows = [_play(env, new_agent(), FIRST_SEEDS[split] + number) for number in range(episodes)]
        outcomes, returns, choices = zip(*rows, strict=True)
        successes = outcomes.count(True)
        is_judged = outcomes.count(None) < episodes
        score = {
            "episodes": episodes,
            "success": successes / episodes if is_judged else None,
            "success_interval": _native.wilson_interval(successes, episodes) if is_judged else None,
            "return": sum(returns) / episodes,
            "skills_used": sum(choices) / episodes,
            "split": split,
        }
        trained, steps = (int(self._progress[name]) for name in ("episodes", "env_steps"))
        (self.path / "eval").mkdir(exist_ok=True)
        self._native.write_file(f"eval/episode-{trained:09}-{split}.json", json.dumps(score, indent=2) + "\n")
        if split == "val":
            self._validations.append({**score, **self._progress})
        if split == "val" and self._row:
            self._write({**self._row, "val_return": score["return"], "val_success": score["success"]}, True)
        return score

    def finish(self) -> None:
        """Writes `summary.json` from the latest score on `val`, and draws `curve.png`."""
        if not self._validations:
            raise _native.Error("there is nothing to sum up. Call evaluate first, with split val")
        first = self._validations[0]
        summary = {**self._validations[-1], "seconds": time.monotonic() - self._started}
        if first["env_steps"] == 0:
            summary |= {"success_before": first["success"], "return_before": first["return"]}
        self._native.write_file("summary.json", json.dumps(summary, indent=2) + "\n")
        self._native.draw_curve()


def _play(env: Any, agent: Callable[[Any], Any], seed: int) -> tuple[bool | None, float, int]:
    """Returns whether the episode succeeded, if its `info` says, its return, and the number of actions."""
    (observation, info) = env.reset(seed=seed)
    total = 0.0
    choices = 0
    has_ended = False
    while not has_ended and (action := agent(observation)) is not None:
        observation, reward, terminated, truncated, info = env.step(action)
        total = total + float(reward)
        choices = choices + 1
        has_ended = terminated or truncated
    success = info.get("is_success", info.get("success"))
    return None if success is None else bool(success), total, choices
