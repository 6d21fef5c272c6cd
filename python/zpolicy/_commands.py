"""Runs long jobs as the `zpolicy` command in a subprocess, so that they can be interrupted and resumed."""

import csv
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._convert import PathLike, Settings, words
from ._native import Error
from ._skills import Skills

# -P keeps a folder named zpolicy in the working directory from standing in for the package.
LAUNCHER = [sys.executable, "-P", "-m", "zpolicy"]


def _command(arguments: list[str], flags: dict[str, Any], quiet: bool) -> dict[str, Any]:
    given = [f"--{flag}={value}" for flag, value in flags.items() if value is not None]
    line = [*LAUNCHER, *arguments, *given, "--json"]
    notes = []
    with (
        tempfile.TemporaryFile() as result,
        subprocess.Popen(line, stdout=result, stderr=subprocess.PIPE, text=True, errors="replace") as process,
    ):
        try:
            for note in process.stderr or ():
                notes.append(note)
                sys.stderr.write("" if quiet else note)
        except BaseException:
            process.terminate()
            sys.stderr.write(process.communicate()[1])
            raise
        if process.wait() != 0:
            first = next((index for index, note in enumerate(notes) if note.startswith("error: ")), -1)
            cause = "".join(notes[first:]).removeprefix("error: ").strip()
            raise Error(cause or f"zpolicy ended with status {process.returncode}")
        result.seek(0)
        return json.load(result)


def train(
    preset: PathLike | None = None,
    settings: Settings | None = None,
    *,
    out: PathLike | None = None,
    resume: PathLike | None = None,
    threads: int | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Runs `zpolicy train` and returns its JSON object. Ctrl-C saves the run, and is then raised."""
    folders = {name: path and os.fspath(path) for name, path in (("out", out), ("resume", resume))}
    return _command(["train", *words(preset, settings)], {**folders, "threads": threads}, quiet)


def pretrain(
    preset: PathLike | None = None, settings: Settings | None = None, *, out: PathLike, quiet: bool = False
) -> Skills:
    """Runs `zpolicy skills pretrain`. Your own demonstrations go in the setting `skills.demos`."""
    flags = {"out": os.fspath(out), "config": preset and os.fspath(preset)}
    _command(["skills", "pretrain", *words(None, settings)], flags, quiet)
    return Skills(out)


def read_metrics(run: PathLike) -> dict[str, NDArray[np.float64]]:
    """Returns the columns of a run's `metrics.csv`, with NaN for an empty cell. The run may be live."""
    path = Path(run) / "metrics.csv"
    try:
        # A last line without a newline is still being written.
        header, *rows = csv.reader(path.read_text("utf-8-sig").split("\n")[:-1])
        table = np.array([[float(cell or "nan") for cell in row] for row in rows if row]).reshape(
            -1, len(header)
        )
    except (OSError, ValueError) as error:
        raise Error(f"cannot read {path}: {error}. Give a folder that zpolicy wrote") from None
    return {name: table[:, index].copy() for index, name in enumerate(header)}
