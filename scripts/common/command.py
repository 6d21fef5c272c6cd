"""Runs zpolicy and prints Markdown tables for the measuring scripts."""

import csv
import json
import math
import os
import subprocess
import sys
from pathlib import Path
from typing import Any


class Program:
    def __init__(self, path: Path, folder: Path | None = None) -> None:
        self.path = path.resolve()
        self.folder = folder

    def __call__(self, *words: str | Path) -> Any:
        """Returns the command's JSON object, with its peak memory added as `megabytes`."""
        process = subprocess.Popen([self.path, *words, "--json"], stdout=subprocess.PIPE, cwd=self.folder)
        assert process.stdout
        text = process.stdout.read()
        (_, status, usage) = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"zpolicy {words} failed")
        # Linux counts in kibibytes, and macOS in bytes.
        unit = 1 if sys.platform == "darwin" else 1024
        return json.loads(text) | {"megabytes": usage.ru_maxrss * unit / 1e6}


def first_reaching(run: Path, success: float, column: str) -> float:
    """Returns a column of the run's metrics at the first validation that reaches `success`, or infinity."""
    with (run / "metrics.csv").open() as file:
        lines = (line for line in csv.DictReader(file) if float(line["val_success"] or 0) >= success)
        return next((float(line[column]) for line in lines), math.inf)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names: str) -> None:
    row(*names)
    row(*["---"] * len(names))
