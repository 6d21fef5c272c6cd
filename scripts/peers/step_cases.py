"""The gradient steps that are timed beside the peers."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common.command import Program
from common.learners import tuned
from safetensors.numpy import load_file

from .step_sizes import BATCH

PRETRAIN = "skills pretrain builtin:human-lifts skills.prior_steps=0 --force --out skills.safetensors"
SAC = f"""train {tuned("sac")} learner.layer_norm=true policy.width=128 policy.from_prior=true policy.clock=0
    train.episodes=168 train.pictures=false train.score_on_exact=false --out run"""
FLOW = "skills.decoder=flow skills.length=12 skills.width=256 skills.layers=3"


@dataclass
class Case:
    # This gives the seconds of one of zpolicy's steps, from the flags that say where it runs.
    ours: Callable[[str], float]
    # Each peer's module has a function of this name, which starts from these tensors of zpolicy's.
    peer: str
    tensors: dict[str, Any]
    steps: int
    # These are the floating-point operations in a step's matrix products.
    operations: float


def products(tensors: dict[str, Any], prefix: str) -> float:
    """Counts the operations of one pass over a batch, for the matrices whose names begin so."""
    sizes = (tensor.size for name, tensor in tensors.items() if name.startswith(prefix) and tensor.ndim == 2)
    return 2 * BATCH * sum(sizes)


def pretraining(zpolicy: Program, folder: Path, settings: str, peer: str, steps: int) -> Case:
    def seconds(count: int, machine: str) -> float:
        return zpolicy(*f"{PRETRAIN} {settings} skills.steps={count} {machine}".split())["seconds"]

    seconds(0, "")
    tensors = load_file(folder / "skills.safetensors")
    forward = products(tensors, "encoder") + products(tensors, "decoder")
    # Nothing needs the gradient of the data.
    first = sum(products(tensors, name) for name in ("encoder.trunk.0", "decoder.input", "decoder.guess"))
    return Case(
        lambda machine: (seconds(steps, machine) - seconds(0, machine)) / steps,
        peer,
        tensors,
        steps,
        3 * forward - first,
    )


def soft_actor_critic(zpolicy: Program, folder: Path, steps: int) -> Case:
    def seconds(machine: str) -> float:
        words = f"bench --from run learner.gradient_steps={steps} --seconds 1 {machine}"
        return zpolicy(*words.split())["update_seconds"] / steps

    zpolicy(*SAC.split())
    tensors = load_file(max((folder / "run/checkpoints").iterdir()))
    policy = products(tensors, "policy.weights")
    critic = products(tensors, "learner.critic_0.weights")
    firsts = "policy.weights.trunk.0", "policy.weights.direct", "learner.critic_0.weights.first.trunk.0"
    first_of_policy, direct, first_of_critic = (products(tensors, name) for name in firsts)
    # Each critic runs forward three times, back to its input once, and back to its weights once.
    operations = 4 * policy - first_of_policy - direct + 2 * (6 * critic - first_of_critic)
    return Case(seconds, "soft_actor_critic", tensors, steps, operations)


def cases(program: Path, folder: Path, repeats: int = 1) -> dict[str, Case]:
    """A faster machine needs more `repeats` of the usual count of steps."""
    zpolicy = Program(program, folder)
    return {
        "pretraining, width 128": pretraining(zpolicy, folder, "", "autoencoder", 1000 * repeats),
        "pretraining, width 512": pretraining(
            zpolicy, folder, "skills.width=512", "autoencoder", 200 * repeats
        ),
        "flow matching": pretraining(zpolicy, folder, FLOW, "flow", 300 * repeats),
        "SAC": soft_actor_critic(zpolicy, folder, 400 * repeats),
    }
