"""Kills runs at random moments, resumes them, and checks that each ends as an unbroken run does.

Every other kill waits until a checkpoint is being written. Exits with 1 at the first difference.

Usage: python scripts/checks/kill_and_resume.py PROGRAM [KILLS]
"""

import csv
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SETTINGS = (
    "baxter-reach policy.variable_nseg=true skills.steps=100 skills.scripted=10 learner.batch=8 "
    "train.episodes=240 train.validate_every=80 train.validation_episodes=4 eval.episodes=4 "
    "train.checkpoint_seconds=0 train.pictures=false"
)


def outcome(run: Path) -> tuple[bytes, list[dict[str, str]]]:
    """Returns the bytes of every tensor in the last checkpoint, and the metrics without their times."""
    checkpoint = max(run.glob("checkpoints/*.safetensors")).read_bytes()
    with (run / "metrics.csv").open() as file:
        rows = [
            {name: cell for name, cell in row.items() if "second" not in name} for row in csv.DictReader(file)
        ]
    return checkpoint[8 + int.from_bytes(checkpoint[:8], "little") :], rows


def is_saving(run: Path) -> bool:
    return any(run.glob("checkpoints/.*.partial"))


def main() -> None:
    program = Path(sys.argv[1]).resolve()
    wanted = int(sys.argv[2]) if len(sys.argv) > 2 else 200
    draws = random.Random(0)
    kills = 0
    inside_save = 0
    before_first = 0

    def start(words: list[str | Path]) -> subprocess.Popen[bytes]:
        command = [program, "train", *words, f"--threads={draws.randint(1, 3)}"]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)

    def finish(process: subprocess.Popen[bytes]) -> None:
        _, notes = process.communicate()
        if process.returncode or b"warning" in notes:
            sys.exit(f"after {kills} kills: {notes.decode()}")

    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        finish(start([*SETTINGS.split(), "--out", f"{folder}/whole"]))
        duration = time.perf_counter() - started
        expected = outcome(Path(folder, "whole"))
    while kills < wanted:
        with tempfile.TemporaryDirectory() as folder:
            run = Path(folder, "run")
            process = start([*SETTINGS.split(), "--out", run])
            # Before its first file a run does not exist, and the same command starts it again.
            while not (run / "config.toml").exists() and process.poll() is None:
                time.sleep(0.001)
            time.sleep(draws.uniform(0, duration))
            while kills % 2 and not is_saving(run) and process.poll() is None:
                pass
            process.kill()
            process.communicate()
            if process.returncode == 0:
                continue
            kills = kills + 1
            inside_save = inside_save + is_saving(run)
            before_first += not any(run.glob("checkpoints/*.safetensors"))
            finish(start(["--resume", run]))
            if outcome(run) != expected:
                sys.exit(f"the run that met kill {kills} ended differently")
    print(
        f"{kills} kills, {inside_save} inside a save and {before_first} before the first checkpoint: "
        "every resume ended with the same tensors and metrics as the unbroken run"
    )


if __name__ == "__main__":
    main()
