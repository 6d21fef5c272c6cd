"""Times the loading of a generated data set of MIME's size, beside plain Python readers.

Usage: PYTHONPATH=scripts python scripts/demos/time_mime.py target/release/zpolicy

The files are hard links to a few hundred distinct demonstrations, so they take little disk and
every reader finds them in the page cache.
"""

import argparse
import ast
import json
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from common.command import Program, header, row
from numpy.typing import NDArray

ARMS = [
    f"{side}_{joint}" for side in ("left", "right") for joint in ("s0", "s1", "e0", "e1", "w0", "w1", "w2")
]
JOINTS = [*ARMS, "head_nod", "head_pan", "torso_t0"]
FILES = ["joint_angles.txt", "left_gripper.txt", "right_gripper.txt"]
DISTINCT = 200
TASKS = 20
EVERY = 20
ENCODER_STEP = 2 * np.pi / 2**14

Parser = Callable[[str], dict[str, float]]


def write_demonstration(folder: Path, random: np.random.Generator) -> None:
    """Writes 10 to 20 s at Baxter's 100 Hz, with angles in whole steps of its encoders."""
    folder.mkdir(parents=True)
    rows = int(random.integers(1000, 2001))
    count = len(JOINTS)
    waves = np.sin(
        np.arange(rows)[:, None] * random.uniform(0.002, 0.02, count) + random.uniform(0, 6, count)
    )
    angles = (np.round(waves / ENCODER_STEP) * ENCODER_STEP).tolist()
    lines = [repr(dict(zip(JOINTS, pose, strict=True))) for pose in angles]
    lines.insert(rows // 2, repr({"l_gripper_l_finger_joint": 0.02, "l_gripper_r_finger_joint": -0.02}))
    (folder / FILES[0]).write_text("\n".join(lines) + "\n")
    for name in FILES[1:]:
        openings = np.clip(50 + 200 * np.sin(np.arange(rows // 5) / 20 + random.uniform(0, 6)), 0, 100)
        (folder / name).write_text("".join(f"{value}\n" for value in openings.tolist()))


def generate(root: Path, count: int) -> list[Path]:
    folders = [root / str(index % TASKS) / str(index) for index in range(count)]
    random = np.random.default_rng(0)
    for index, folder in enumerate(folders):
        if index < DISTINCT:
            write_demonstration(folder, random)
            continue
        folder.mkdir()
        for name in FILES:
            os.link(folders[index % DISTINCT] / name, folder / name)
    return folders


def as_json(line: str) -> dict[str, float]:
    return json.loads(line.replace("'", '"'))


def read_in_python(folder: Path, parse: Parser, checks_every_row: bool) -> NDArray[np.float32]:
    with (folder / FILES[0]).open() as file:
        lines = [line for line in file if "gripper" not in line]
    poses = [parse(line) for line in lines][::EVERY] if checks_every_row else map(parse, lines[::EVERY])
    columns = [np.array([[pose[joint] for joint in ARMS] for pose in poses])]
    for name in FILES[1:]:
        openings = np.loadtxt(folder / name) / 100
        stretch = (len(openings) - 1) / (len(lines) - 1)
        columns.append(openings[(np.arange(0, len(lines), EVERY) * stretch + 0.5).astype(int)])
    return np.column_stack(columns).astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--count", type=int, default=8260)
    parser.add_argument(
        "--peer-seconds", type=float, default=10, help="after which a peer's time is scaled up"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = generate(Path(scratch, "mime"), arguments.count)
        zpolicy = Program(arguments.program, Path(scratch))
        convert = "demos convert mime --resample 10 --force --out mime.npz"
        pretrain = "skills pretrain mime skills.steps=0 skills.prior_steps=0 --out mime.safetensors"
        header("reader", "demonstrations timed", "seconds for all", "times the first", "peak MB")
        times = []
        for words in (convert, pretrain):
            started = time.perf_counter()
            megabytes = zpolicy(*words.split())["megabytes"]
            times.append(time.perf_counter() - started)
            row(
                f"`{words}`",
                len(folders),
                f"{times[-1]:.1f}",
                f"{times[-1] / times[0]:.1f}",
                f"{megabytes:.0f}",
            )

        peers: list[tuple[str, Parser, bool]] = [
            ("Python, `ast.literal_eval` of every row", ast.literal_eval, True),
            ("Python, `json.loads` of every row", as_json, True),
            ("Python, `json.loads` of the kept rows alone", as_json, False),
        ]
        archive = np.load(Path(scratch, "mime.npz"))
        values = archive["values"]
        names = json.loads(archive["zpolicy.json"])["episodes"]
        ours = dict(zip(names, np.split(values, np.cumsum(archive["lengths"])[:-1]), strict=True))
        for name, parse, checks_every_row in peers:
            started = time.perf_counter()
            episodes = []
            for folder in folders:
                episodes.append(read_in_python(folder, parse, checks_every_row))
                if time.perf_counter() - started > arguments.peer_seconds:
                    break
            seconds = (time.perf_counter() - started) * len(folders) / len(episodes)
            row(name, len(episodes), f"{seconds:.1f}", f"{seconds / times[0]:.1f}", "")
            for folder, episode in zip(folders, episodes, strict=False):
                assert np.array_equal(ours[f"{folder.parent.name}/{folder.name}/{FILES[0]}"][:, :16], episode)
        stored = sum((folder / FILES[0]).stat().st_size for folder in folders)
        print(f"\n{stored / 1e9:.1f} GB of text gives {values.nbytes / 1e6:.0f} MB of resampled values.")


if __name__ == "__main__":
    main()
