"""Loads the user's learner or reward, and calls it for the trainer. `host.rs` is the other half."""

import ast
import functools
import importlib
import importlib.util
import inspect
import json
import os
import random
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from . import _native, _state
from ._arrays import matrix, observations, setup_of, transitions
from ._convert import checked
from ._native import Error
from ._replay import Replay

PACKAGE = Path(__file__).parent
# The command sets it. Another program's threads and random generators are its own.
is_command = False


def keywords(words: list[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for word in words:
        name, text = (part.strip() for part in word.split("=", 1))
        try:
            found[name] = ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
        except (ValueError, SyntaxError):
            found[name] = text
    return found


@functools.cache
def module_at(path: Path) -> ModuleType:
    if not path.is_file():
        raise Error(f"there is no {path}. Name the file from the working folder")
    # It may import its neighbours, and may itself be named as an installed module is.
    sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(f"zpolicy_user_{len(sys.path)}_{path.stem}", path)
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def seed_globally(seed: int) -> None:
    if not is_command:
        return
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        # `torch.manual_seed` would queue a call for every device that is not in use.
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(seed)


def as_array(value: Any) -> Any:
    return value.float().numpy(force=True) if _state.is_tensor(value) else value


class Host:
    def __init__(self, described: str) -> None:
        facts = json.loads(described)
        self.name = f"{facts['source']}:{facts['name']}"
        self.setup = setup_of(facts["layout"], facts["seed"])
        with self.explained():
            made = self.find(facts)
            # Small networks are slower on several threads, whose number also changes their sums.
            if is_command and "torch" in sys.modules and "OMP_NUM_THREADS" not in os.environ:
                sys.modules["torch"].set_num_threads(1)
            seed_globally(facts["seed"] % 2**32)
            self.own = self.make(made, facts["key"] == "learner.name", keywords(facts["arguments"]))
            # What no checkpoint can hold is found before any pretraining.
            _state.save(self.own)

    def find(self, facts: dict[str, Any]) -> Any:
        if facts["file"]:
            module = module_at(Path(facts["file"]))
        else:
            sys.path.append(facts["folder"])
            module = importlib.import_module(facts["source"])
        if not callable(found := getattr(module, facts["name"], None)):
            names = (name for name, own in vars(module).items() if inspect.getmodule(own) is module)
            raise Error(
                f"it has no class or function {facts['name']}. It defines {', '.join(names) or 'none'}"
            )
        return found

    def make(self, made: Any, is_learner: bool, given: dict[str, Any]) -> Any:
        try:
            inspect.signature(made).bind(None, **given)
        except TypeError as error:
            first = "the setup" if is_learner or inspect.isclass(made) else "the transitions"
            key = "learner.arguments" if is_learner else "learner.reward_arguments"
            raise Error(f"it is called with {first} and then {key}, and that fails: {error}") from None
        if not is_learner and not inspect.isclass(made):
            return functools.partial(made, **given)
        own = made(self.setup, **given)
        for method in ("act", "update") if is_learner else ("__call__",):
            if not callable(getattr(own, method, None)):
                raise Error(f"it needs the method {method}")
        return own

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns an exception into a message that has the user's own frames alone."""
        try:
            yield
        except (Exception, SystemExit) as error:
            trace = traceback.TracebackException.from_exception(error)
            theirs = [
                frame
                for frame in trace.stack
                if Path(frame.filename).parent != PACKAGE and "importlib" not in frame.filename
            ]
            if isinstance(error, Error) and not theirs:
                raise Error(f"{self.name}: {error}") from None
            trace.stack = traceback.StackSummary.from_list(theirs)
            raise Error(f"{self.name} raised an exception:\n{''.join(trace.format()).rstrip()}") from None

    def act(self, parts: list[bytearray], noise: bytearray, seed: int) -> bytes:
        with self.explained():
            seed_globally(seed)
            seen = observations(parts, self.setup)
            rows = len(seen.skills)
            z = as_array(self.own.act(seen, matrix(noise, rows)))
            return checked(z, "the z that act returns", rows, self.setup.latent, finite=False).tobytes()

    def update(self, replay: _native.Replay, steps: int, seed: int) -> list[tuple[str, float]]:
        with self.explained():
            seed_globally(seed)
            metrics = self.own.update(Replay._lent(replay, self.setup, seed), steps)
            if not isinstance(metrics, Mapping | None):
                raise Error(
                    f"update returned a {type(metrics).__name__}. Return a dictionary of metrics, or None"
                )
            return [(str(name), float(np.mean(as_array(own)))) for name, own in (metrics or {}).items()]

    def reward(self, parts: Any, seed: int) -> bytes:
        with self.explained():
            seed_globally(seed)
            skills = transitions(parts, self.setup)
            rows = len(skills.reward)
            return checked(as_array(self.own(skills)), "the reward that it returns", rows).tobytes()

    def save(self) -> bytes:
        with self.explained():
            return _state.save(self.own)

    def load(self, saved: bytes) -> None:
        with self.explained():
            _state.load(self.own, saved)
