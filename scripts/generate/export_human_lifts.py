"""Resamples robosuite 0.3.0's two BaxterLift demonstrations into the table that the program embeds.

Usage: python scripts/generate/export_human_lifts.py PATH/TO/BaxterLift
"""

import sys
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

RATE_HZ = 10
OPEN_GAP = 0.02
SETTLING_TIME = 0.25
JOINTS = ["s0", "s1", "e0", "e1", "w0", "w1", "w2"]
ARMS = {side: [f"{side}_{joint}" for joint in JOINTS] for side in ("left", "right")}
FINGERS = {side: [f"{side[0]}_gripper_{finger}_finger_joint" for finger in "lr"] for side in ARMS}
POT = [f"pot.{part}" for part in ("x", "y", "z", "qw", "qx", "qy", "qz")]
STORED = ["head_pan", *ARMS["right"], *FINGERS["right"], *ARMS["left"], *FINGERS["left"], *POT]
POSES = [*ARMS["left"], *ARMS["right"], "left_gripper", "right_gripper"]
COLUMNS = ["time", *POSES, "head_pan", *FINGERS["right"], *FINGERS["left"], *POT]


def resample(states: NDArray[np.float64]) -> NDArray[np.float64]:
    """Converts rows of time, positions and velocities to rows of COLUMNS."""
    clock = states[:, 0] - states[0, 0]
    times = np.arange(int((clock[-1] + 1e-6) * RATE_HZ) + 1) / RATE_HZ
    before = np.searchsorted(clock, times + 1e-6, side="right") - 1
    after = np.minimum(before + 1, len(clock) - 1)
    share = np.clip((times - clock[before]) / np.maximum(clock[after] - clock[before], 1e-9), 0, 1)
    stored = dict(zip(STORED, states[:, 1:].T, strict=False))
    table = {
        name: column[before] + share * (column[after] - column[before]) for name, column in stored.items()
    }
    settled = np.maximum(before, np.argmax(states[:, 0] >= SETTLING_TIME))
    for side, (left, right) in FINGERS.items():
        table[f"{side}_gripper"] = (stored[left] - stored[right])[settled] >= OPEN_GAP
    table["time"] = times
    return np.column_stack([table[name] for name in COLUMNS])


def main() -> None:
    lines = [",".join(["episode", *COLUMNS])]
    with h5py.File(Path(sys.argv[1]) / "demo.hdf5") as file:
        for episode in (1, 2):
            for row in resample(file[f"data/demo_{episode}/states"][:]):
                lines.append(",".join([str(episode), *(f"{round(value, 5) + 0.0:g}" for value in row)]))
    (Path(__file__).resolve().parents[2] / "skills/data/human-lifts.csv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
