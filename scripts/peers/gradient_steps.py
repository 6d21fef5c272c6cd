"""Times zpolicy's gradient steps and JAX's in turns, and prints the medians as Markdown.

Usage, from the scripts folder: python -m peers.gradient_steps PROGRAM [ROUNDS]
"""

import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import jax
import numpy
from common.command import Program, header, row
from common.learners import tuned
from safetensors.numpy import load_file

from . import jax_steps

PRETRAIN = "skills pretrain builtin:human-lifts skills.prior_steps=0 --force --out skills.safetensors"
SAC = f"""train {tuned("sac")} learner.layer_norm=true policy.width=128 policy.from_prior=true policy.clock=0
    train.episodes=168 train.pictures=false train.score_on_exact=false --out run"""
FLOW = "skills.decoder=flow skills.length=12 skills.width=256 skills.layers=3"
LARGE = 2048


@dataclass
class Case:
    # This gives the seconds of one of zpolicy's steps on a number of threads.
    ours: Callable[[int], float]
    theirs: Callable[[], float]
    # These are the floating-point operations in a step's matrix products.
    operations: float


def compiled(peer: tuple[jax_steps.Step, Any], steps: int) -> Callable[[], float]:
    """Returns a function that times one step, with the faster of JAX's two random generators."""
    step, state = peer

    @jax.jit
    def scan(state: Any, keys: jax.Array) -> jax.Array:
        return jax.lax.scan(step, state, keys)[1]

    def seconds(keys: jax.Array) -> float:
        started = time.perf_counter()
        losses = scan(state, keys).block_until_ready()
        taken = time.perf_counter() - started
        assert losses[-10:].mean() < losses[:10].mean(), "the peer does not learn"
        return taken / steps

    choices = [jax.random.split(jax.random.key(0, impl=name), steps) for name in ("threefry2x32", "rbg")]
    # The first call compiles.
    best = min(choices, key=lambda keys: min(seconds(keys), seconds(keys)))
    return lambda: seconds(best)


def products(tensors: dict[str, Any], prefix: str) -> float:
    """Counts the operations of one pass over a batch, for the matrices whose names begin so."""
    sizes = (tensor.size for name, tensor in tensors.items() if name.startswith(prefix) and tensor.ndim == 2)
    return 2 * jax_steps.BATCH * sum(sizes)


def pretraining(zpolicy: Program, folder: Path, settings: str, peer: Any, steps: int) -> Case:
    def seconds(count: int, threads: int) -> float:
        return zpolicy(*f"{PRETRAIN} {settings} skills.steps={count} --threads {threads}".split())["seconds"]

    seconds(0, 1)
    tensors = load_file(folder / "skills.safetensors")
    forward = products(tensors, "encoder") + products(tensors, "decoder")
    # Nothing needs the gradient of the data.
    first = sum(products(tensors, name) for name in ("encoder.trunk.0", "decoder.input", "decoder.guess"))
    return Case(
        lambda threads: (seconds(steps, threads) - seconds(0, threads)) / steps,
        compiled(peer(tensors), steps),
        3 * forward - first,
    )


def soft_actor_critic(zpolicy: Program, folder: Path, steps: int) -> Case:
    def seconds(threads: int) -> float:
        words = f"bench --from run learner.gradient_steps={steps} --seconds 1 --threads {threads}"
        return zpolicy(*words.split())["update_seconds"] / steps

    zpolicy(*SAC.split())
    tensors = load_file(max((folder / "run/checkpoints").iterdir()))
    policy = products(tensors, "policy.weights")
    critic = products(tensors, "learner.critic_0.weights")
    firsts = "policy.weights.trunk.0", "policy.weights.direct", "learner.critic_0.weights.first.trunk.0"
    first_of_policy, direct, first_of_critic = (products(tensors, name) for name in firsts)
    # Each critic runs forward three times, back to its input once, and back to its weights once.
    operations = 4 * policy - first_of_policy - direct + 2 * (6 * critic - first_of_critic)
    return Case(seconds, compiled(jax_steps.soft_actor_critic(tensors), steps), operations)


def product_rate() -> float:
    """Returns the operations a second of one large product, by the faster of NumPy and JAX."""
    rates = []
    for matrix in (numpy.ones((LARGE, LARGE), numpy.float32), jax.numpy.ones((LARGE, LARGE))) * 3:
        started = time.perf_counter()
        jax.block_until_ready(matrix @ matrix)
        rates.append(2 * LARGE**3 / (time.perf_counter() - started))
    return max(rates)


def main(program: str, rounds: str = "5") -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        zpolicy = Program(Path(program), Path(name))
        cases = {
            "pretraining, width 128": pretraining(zpolicy, folder, "", jax_steps.autoencoder, 1000),
            "pretraining, width 512": pretraining(
                zpolicy, folder, "skills.width=512", jax_steps.autoencoder, 200
            ),
            "flow matching": pretraining(zpolicy, folder, FLOW, jax_steps.flow, 300),
            "SAC": soft_actor_critic(zpolicy, folder, 400),
        }
        rates = []
        times = defaultdict(list)
        for _ in range(int(rounds)):
            rates.append(product_rate())
            for name, case in cases.items():
                times[name].append((case.ours(1), case.ours(2), case.theirs()))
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
