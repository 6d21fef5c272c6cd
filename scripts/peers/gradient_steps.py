"""Times zpolicy's gradient steps and JAX's in turns, and prints the medians as Markdown.

Usage, from the scripts folder: python -m peers.gradient_steps PROGRAM [ROUNDS]
"""

import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import jax
import numpy
from common.command import header, row

from . import jax_steps, step_cases

LARGE = 2048


def product_rate() -> float:
    """Returns the operations a second of one large product, by the faster of NumPy and JAX."""
    rates = []
    for matrix in (numpy.ones((LARGE, LARGE), numpy.float32), jax.numpy.ones((LARGE, LARGE))) * 3:
        started = time.perf_counter()
        jax.block_until_ready(matrix @ matrix)
        rates.append(2 * LARGE**3 / (time.perf_counter() - started))
    return max(rates)


def main(program: str, rounds: str = "5") -> None:
    with tempfile.TemporaryDirectory() as folder:
        cases = step_cases.cases(Path(program), Path(folder))
        peers = {
            name: jax_steps.timer(getattr(jax_steps, case.peer)(case.tensors), case.steps)
            for name, case in cases.items()
        }
        rates = []
        times = defaultdict(list)
        for _ in range(int(rounds)):
            rates.append(product_rate())
            for name, case in cases.items():
                times[name].append((case.ours("--threads 1"), case.ours("--threads 2"), peers[name]()))
    rate = median(rates)
    header(
        "step", "zpolicy, ms", "JAX, ms", "times as fast", "two threads to one", "share of the rate", "JAX's"
    )
    for name, found in times.items():
        _, ours, theirs = map(median, zip(*found, strict=True))
        ratios = ([one[other] / one[1] for one in found] for other in (2, 0))
        row(
            name,
            *(f"{1e3 * seconds:.2f}" for seconds in (ours, theirs)),
            *(f"{median(own):.2f} ({min(own):.2f} to {max(own):.2f})" for own in ratios),
            *(f"{cases[name].operations / seconds / rate:.0%}" for seconds in (ours, theirs)),
        )
    print(f"\nThe rate of a large product is {rate / 1e9:.0f} GFLOP/s.")


if __name__ == "__main__":
    main(*sys.argv[1:])
