"""Runs Gymnasium environments for zpolicy. Its arguments are a recipe as JSON, and its parent's id.

Standard input is a socket. Each line on it is a JSON list of jobs, [environment, verb, argument].
Each job is answered by a byte (0, or 1 for a fault), a 32-bit length, and that many bytes.
"""

import ast
import contextlib
import ctypes
import importlib
import json
import os
import random
import signal
import socket
import struct
import sys
import threading
import time
import traceback
from typing import Any

DEFAULT_HORIZON = 1000
DEFAULT_RATE_HZ = 10.0
PR_SET_PDEATHSIG = 1


class UnusableError(Exception):
    """Its message says all, with no traceback."""


def die_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    # A thread cannot run while C code holds the interpreter's lock, so Linux is asked too.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    threading.Thread(target=watch, daemon=True).start()
    # A scheduler signals every process, and the parent needs us to finish its update.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)


def keywords(words: list[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for word in words:
        name, equals, text = (part.strip() for part in word.partition("="))
        if not equals:
            raise UnusableError(f"task.arguments has `{word}`, which is not name=value")
        try:
            found[name] = ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
        except (ValueError, SyntaxError):
            found[name] = text
    return found


def make_robosuite(name: str, max_episode_steps: int = 200, **chosen: Any) -> Any:
    """robosuite registers no ids, and its own wrapper reports no success and calls a time limit an end."""
    import gymnasium
    import numpy
    import robosuite
    from gymnasium.spaces import Box, Dict

    usual = {"robots": "Panda", "reward_shaping": True, "hard_reset": False, "ignore_done": True}
    blind = {"has_renderer": False, "has_offscreen_renderer": False, "use_camera_obs": False}
    inner = robosuite.make(name, **(usual | blind | chosen))

    states = {key: value.shape for key, value in inner.reset().items() if key.endswith("-state")}

    class Adapted(gymnasium.Env[Any, Any]):
        control_freq, close = inner.control_freq, inner.close
        action_space = Box(*(limit.astype(numpy.float32) for limit in inner.action_spec))
        observation_space = Dict({key: Box(-numpy.inf, numpy.inf, shape) for key, shape in states.items()})

        def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
            # Its samplers share this generator, so that is changed in place.
            if hasattr(inner, "rng"):
                inner.rng.bit_generator.state = type(inner.rng.bit_generator)(seed).state
            return inner.reset(), {}

        def step(self, action: Any) -> Any:
            observation, reward, _, info = inner.step(action)
            return observation, reward, False, False, {**info, "is_success": inner._check_success()}

    return gymnasium.wrappers.TimeLimit(Adapted(), max_episode_steps)


def make(name: str, arguments: list[str]) -> Any:
    try:
        import gymnasium
    except ImportError as error:
        raise UnusableError(
            f"{sys.executable} has no gymnasium ({error}). Install it there, or set ZPOLICY_PYTHON"
        ) from None
    chosen, (module, _, last) = keywords(arguments), name.rpartition(":")
    if name.startswith("robosuite/"):
        return make_robosuite(name.removeprefix("robosuite/"), **chosen)
    if module:
        factory = getattr(importlib.import_module(module), last, None)
        if callable(factory) and last not in gymnasium.registry:
            return factory(**chosen)
    elif not any(known == name or known.startswith(f"{name}-v") for known in gymnasium.registry):
        with contextlib.suppress(ImportError):
            importlib.import_module("gymnasium_robotics")
    try:
        return gymnasium.make(name, disable_env_checker=True, **chosen)
    except gymnasium.error.Error as error:
        raise UnusableError(f"{error} For an id that a module registers, write gym:MODULE:ID") from None


class Environment:
    def __init__(self, recipe: dict[str, Any]) -> None:
        self.env = make(recipe["id"], recipe["arguments"])
        import numpy
        from gymnasium import spaces

        self.numpy, self.spaces = numpy, spaces
        self.seen, self.actions = self.env.observation_space, self.env.action_space
        if not isinstance(self.actions, spaces.Box) or not self.actions.is_bounded():
            raise UnusableError(f"its actions are {self.actions}. Wrap it so that they are a bounded Box")
        self.parts = dict(self.seen.spaces) if isinstance(self.seen, spaces.Dict) else {}
        self.has_goal = {"achieved_goal", "desired_goal"} <= self.parts.keys()

    def attribute(self, name: str) -> Any:
        layer = self.env
        while layer is not None and not hasattr(layer, name):
            layer = getattr(layer, "env", None)
        return getattr(layer, name, None)

    def describe(self, _: None) -> bytes:
        parts = self.parts or {"observation": self.seen}
        sizes = [(name, int(self.spaces.flatdim(space))) for name, space in parts.items()]
        goal = [("goal_offset", dict(sizes)["desired_goal"])] if self.has_goal else []
        rate = 1 / seconds if (seconds := self.attribute("dt")) else self.attribute("control_freq")
        description = {
            "observations": sizes + goal,
            "actions": list(
                zip(self.actions.low.ravel().tolist(), self.actions.high.ravel().tolist(), strict=True)
            ),
            "rate_hz": round(float(rate or self.env.metadata.get("render_fps") or DEFAULT_RATE_HZ), 6),
            "horizon": int(self.attribute("_max_episode_steps") or DEFAULT_HORIZON),
        }
        return json.dumps(description).encode()

    def row(self, observation: Any, *outcome: float) -> bytes:
        parts: list[Any] = [outcome, self.spaces.flatten(self.seen, observation)]
        if self.has_goal:
            parts.append(
                self.numpy.subtract(observation["desired_goal"], observation["achieved_goal"]).ravel()
            )
        return self.numpy.concatenate(parts).astype("<f4").tobytes()

    def reset(self, seed: int) -> bytes:
        # Older environments draw from these two.
        random.seed(seed)
        self.numpy.random.seed(seed)
        return self.row(self.env.reset(seed=seed)[0], 0, 0, 0, 0)

    def step(self, actions: list[list[float]]) -> bytes:
        rows = []
        for action in self.numpy.array(actions, self.actions.dtype).reshape(-1, *self.actions.shape):
            observation, reward, terminated, truncated, info = self.env.step(action)
            success = bool(info.get("is_success", info.get("success", False)))
            rows.append(self.row(observation, float(reward), success, bool(terminated), bool(truncated)))
            if terminated or truncated:
                break
        return b"".join(rows)


def main() -> None:
    die_with(int(sys.argv[2]))
    recipe, channel = json.loads(sys.argv[1]), socket.socket(fileno=os.dup(0))
    # An environment that asks for input must not read our jobs.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    environments: dict[int, Environment] = {}
    with contextlib.suppress(ConnectionError):
        for line in channel.makefile("rb"):
            for number, verb, argument in json.loads(line):
                try:
                    if number not in environments:
                        environments[number] = Environment(recipe)
                    kind, answer = 0, getattr(environments[number], verb)(argument)
                except UnusableError as error:
                    kind, answer = 1, str(error).encode()
                except Exception:
                    text = f"the environment raised an exception:\n{traceback.format_exc()}"
                    kind, answer = 1, text.encode(errors="replace")
                channel.sendall(struct.pack("<BI", kind, len(answer)) + answer)
    for environment in environments.values():
        environment.env.close()


if __name__ == "__main__":
    main()
