"""Times zpolicy's gradient steps on a GPU in turns with JAX's and PyTorch's, and prints the medians.

Usage, from the scripts folder: python -m peers.gpu_steps PROGRAM [cuda:N] [ROUNDS]
"""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

import jax
from common.command import header, row

from . import jax_steps, step_cases, torch_steps

REPEATS = 10


def main(program: str, device: str = "cuda:0", rounds: str = "5") -> None:
    # JAX would leave the others little memory.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    # All three take the first GPU that they see.
    shown = os.environ.get("CUDA_VISIBLE_DEVICES")
    number = device.removeprefix("cuda:")
    os.environ["CUDA_VISIBLE_DEVICES"] = shown.split(",")[int(number)] if shown else number
    if jax.default_backend() != "gpu":
        sys.exit("JAX sees no GPU. Install jax[cuda13]")
    header("step", "zpolicy, ms", "JAX, ms", "PyTorch, ms", "times as fast as the faster")
    with tempfile.TemporaryDirectory() as folder:
        for name, case in step_cases.cases(Path(program), Path(folder), REPEATS).items():
            peers = [
                peer.timer(getattr(peer, case.peer)(case.tensors), case.steps)
                for peer in (jax_steps, torch_steps)
            ]
            found = [(case.ours("--device cuda:0"), *(peer() for peer in peers)) for _ in range(int(rounds))]
            ratios = [min(theirs) / ours for ours, *theirs in found]
            row(
                name,
                *(f"{1e3 * median(seconds):.3f}" for seconds in zip(*found, strict=True)),
                f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
