"""Times cameras, and the encoders beside JAX.

Usage: PYTHONPATH=scripts python scripts/timing/pixels.py PROGRAM
"""

import sys
import tempfile
import time
from pathlib import Path

from common.command import Program, header, row
from peers.jax_encoder import seconds_a_step


def main(zpolicy: Program, folder: Path) -> None:
    """Our step is the difference between two whole pretrainings, over the difference in their steps."""
    for task in ["sawyer-lift-pixels", "kitchen"]:
        checked = zpolicy("task", "check", task, "task.cameras=view")
        print(f"a frame of {task}: {1e3 * checked['frame_seconds']:.2f} ms")
    brief = ["task.name=sawyer-lift-pixels", "skills.scripted=9", "skills.steps=0", "--force", "--out"]

    def pretrain(form: str, steps: int) -> float:
        started = time.monotonic()
        settings = [f"skills.encoder={form}", f"skills.encoder_steps={steps}"]
        zpolicy("skills", "pretrain", *settings, *brief, folder / "timed.safetensors")
        return time.monotonic() - started

    header("encoder", "zpolicy, ms", "JAX, ms", "ratio")
    for form, steps in [("small", 600), ("impala", 60)]:
        own = (pretrain(form, steps) - pretrain(form, 0)) / steps
        peer = seconds_a_step(form, 8, steps)
        row(form, f"{1e3 * own:.1f}", f"{1e3 * peer:.1f}", f"{peer / own:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Program(Path(sys.argv[1])), Path(scratch))
