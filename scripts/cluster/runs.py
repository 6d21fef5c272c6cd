"""Starts and inspects runs for the cluster checks."""

import json
import os
import struct
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

PROGRAM = str(Path(__file__).resolve().parents[2] / "target/release/zpolicy")
SMALL = [
    "baxter-reach",
    *("skills.steps=100", "skills.prior_steps=0", "skills.scripted=10", "policy.variable_nseg=true"),
    *("eval.episodes=4", "train.validation_episodes=4", "train.pictures=false", "--threads=1"),
]


def mpirun(ranks: int) -> list[str]:
    """Returns a launch command whose ranks stay on one machine and talk through shared memory."""
    as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    return ["mpirun", *as_root, "--oversubscribe", "--mca", "btl", "self,vader", "-n", str(ranks)]


def tensors(run: Path) -> dict[str, NDArray[np.float64]]:
    """Returns the tensors of the run's last checkpoint."""
    data = max((run / "checkpoints").glob("*.safetensors")).read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    layout = json.loads(data[8:start])
    del layout["__metadata__"]
    kinds = {"F32": np.float32, "F64": np.float64}
    return {
        name: np.frombuffer(data[start:][slice(*entry["data_offsets"])], kinds[entry["dtype"]]).astype(float)
        for name, entry in layout.items()
    }


def rows(run: Path) -> int:
    table = run / "metrics.csv"
    return table.read_text().count("\n") - 2 if table.exists() else 0


def wait_until(holds: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.02)
