"""Runs another simulator for zpolicy.

Its arguments are a recipe as JSON, its parent's id, the package that it needs, a class, and the name and
source of each module to load.
Standard input is a socket. Each line on it is a JSON list of jobs, [environment, verb, argument].
Each job is answered by a byte (0, or 1 for a fault), a 32-bit length, and that many bytes.
"""

import contextlib
import ctypes
import json
import linecache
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


def load(sources: dict[str, str]) -> types.ModuleType:
    """Returns the last module."""
    for name, source in sources.items():
        if name not in sys.modules:
            module = types.ModuleType(name)
            # Tracebacks and Warp's compiler read the source from here.
            linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
            exec(compile(source, name, "exec"), vars(module))
            sys.modules[name] = module
    return sys.modules[name]


def keep_their_frames(trace: traceback.TracebackException | None, ours: set[str]) -> None:
    """Drops the frames of the worker and of Python's importer, down the whole chain of exceptions."""
    while trace is not None:
        theirs = [one for one in trace.stack if one.filename not in ours and "importlib" not in one.filename]
        trace.stack = traceback.StackSummary.from_list(theirs)
        trace = trace.__cause__ or trace.__context__


def explain(error: Exception, sources: dict[str, str], package: str) -> str:
    # The package is to blame while the worker's own modules have not loaded.
    lacking = None if sources.keys() <= sys.modules.keys() else package
    if isinstance(error, ModuleNotFoundError) and (lacking or error.name == "envpool"):
        absent = lacking or error.name
        return f"{sys.executable} has no {absent}. Install it there, or set ZPOLICY_PYTHON to one that has"
    if type(error).__name__ == "UnusableError":
        return str(error)
    trace = traceback.TracebackException.from_exception(error)
    keep_their_frames(trace, {"<string>", *sources})
    if not trace.stack and not isinstance(error, SyntaxError):
        return (
            f"what the environment takes or gives cannot be understood ({type(error).__name__}: {error}). "
            f"Compare it with what {package} documents"
        )
    return f"the environment raised an exception:\n{''.join(trace.format())}"


def main() -> None:
    die_with(int(sys.argv[2]))
    recipe = json.loads(sys.argv[1])
    channel = socket.socket(fileno=os.dup(0))
    package, class_name = sys.argv[3:5]
    sources = dict(zip(sys.argv[5::2], sys.argv[6::2], strict=True))
    del sys.argv[3:]
    # An environment that asks for input must not read our jobs.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if recipe.get("folder") and os.path.isdir(recipe["folder"]):
        os.chdir(recipe["folder"])
        sys.path.insert(0 if ":" in recipe["id"] else len(sys.path), recipe["folder"])
    environments: dict[int, Any] = {}
    with contextlib.suppress(ConnectionError):
        for line in channel.makefile("rb"):
            for number, verb, argument in json.loads(line):
                try:
                    if number not in environments:
                        environments[number] = getattr(load(sources), class_name)(recipe)
                    kind = 0
                    answer = getattr(environments[number], verb)(argument)
                except Exception as error:
                    kind = 1
                    answer = explain(error, sources, package).encode(errors="replace")
                channel.sendall(struct.pack("<BI", kind, len(answer)) + answer)
    for environment in environments.values():
        try:
            environment.close()
        except Exception as error:
            print(f"warning: as it closed, {explain(error, sources, package)}")


if __name__ == "__main__":
    main()
