"""Runs Gymnasium environments for zpolicy.

Its arguments are a recipe as JSON, its parent's id, and the name and source of each module beside this one.
Standard input is a socket. Each line on it is a JSON list of jobs, [environment, verb, argument].
Each job is answered by a byte (0, or 1 for a fault), a 32-bit length, and that many bytes.
"""

import contextlib
import ctypes
import json
import os
import signal
import socket
import struct
import sys
import threading
import time
import traceback
import types
from typing import Any

PR_SET_PDEATHSIG = 1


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


def load(sources: dict[str, str], recipe: dict[str, Any]) -> Any:
    """Returns a new environment, or the worlds of a VectorEnv."""
    while sources:
        name = next(iter(sources))
        module = types.ModuleType(name)
        exec(compile(sources[name], name, "exec"), vars(module))
        sys.modules[name] = module
        del sources[name]
    if recipe["worlds"]:
        return sys.modules["zpolicy_vector"].Worlds(recipe)
    return sys.modules["zpolicy_environment"].Environment(recipe)


def explain(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name in ("gymnasium", "envpool"):
        return f"{sys.executable} has no {error.name}. Install it there, or set ZPOLICY_PYTHON"
    if type(error).__name__ == "UnusableError":
        return str(error)
    return f"the environment raised an exception:\n{traceback.format_exc()}"


def main() -> None:
    die_with(int(sys.argv[2]))
    recipe, channel = json.loads(sys.argv[1]), socket.socket(fileno=os.dup(0))
    sources = dict(zip(sys.argv[3::2], sys.argv[4::2], strict=True))
    del sys.argv[3:]
    # An environment that asks for input must not read our jobs.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if recipe["folder"] and os.path.isdir(recipe["folder"]):
        os.chdir(recipe["folder"])
        sys.path.insert(0 if ":" in recipe["id"] else len(sys.path), recipe["folder"])
    environments: dict[int, Any] = {}
    with contextlib.suppress(ConnectionError):
        for line in channel.makefile("rb"):
            for number, verb, argument in json.loads(line):
                try:
                    if number not in environments:
                        environments[number] = load(sources, recipe)
                    kind, answer = 0, getattr(environments[number], verb)(argument)
                except Exception as error:
                    kind, answer = 1, explain(error).encode(errors="replace")
                channel.sendall(struct.pack("<BI", kind, len(answer)) + answer)
    for environment in environments.values():
        environment.close()


if __name__ == "__main__":
    main()
