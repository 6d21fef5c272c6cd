"""Implements the steps of jax_steps.py in PyTorch, each as one CUDA graph with its own batch and noise."""

import math
import time
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .step_sizes import BATCH, DATA_ROWS, DISCOUNT, JITTER, KL_WEIGHT, TARGET_KL, TAU

Weights = dict[str, Tensor]
# This takes one step, and returns its loss.
Step = Callable[[], Tensor]

DEVICE = "cuda"


def timer(step: Step, steps: int) -> Callable[[], float]:
    """Returns a function that times one step. Its products may round to TF32, as JAX's do."""
    torch.set_float32_matmul_precision("high")
    graph = torch.cuda.CUDAGraph()
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        first = sum(step().item() for _ in range(10)) / 10
    with torch.cuda.graph(graph, stream=side):
        loss = step()

    def seconds() -> float:
        started = time.perf_counter()
        for _ in range(steps):
            graph.replay()
        last = loss.item()
        taken = time.perf_counter() - started
        assert last < first, "the peer does not learn"
        return taken / steps

    return seconds


def under(tensors: dict[str, Any], prefix: str) -> Weights:
    return {
        name.removeprefix(prefix): torch.tensor(tensor, device=DEVICE, requires_grad=True)
        for name, tensor in tensors.items()
        if name.startswith(prefix)
    }


def linear(weights: Weights, name: str, x: Tensor) -> Tensor:
    return functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])


def trunk(weights: Weights, name: str, activation: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return activation(linear(weights, f"{name}.1", activation(linear(weights, f"{name}.0", x))))


def norm_relu(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[1:]).relu()


def made_up(*shape: int) -> Tensor:
    return torch.randn(DATA_ROWS, *shape, generator=torch.Generator().manual_seed(sum(shape))).to(DEVICE)


def descender(networks: Iterable[Weights]) -> Callable[[Tensor], None]:
    """Returns a function that takes a step of Adam down a loss, clipping each network's gradient apart."""
    groups = [list(weights.values()) for weights in networks]
    flat = [weight for group in groups for weight in group]
    optimiser = torch.optim.Adam(flat, lr=1e-3, fused=True, capturable=True)

    def descend(loss: Tensor) -> None:
        for weight, gradient in zip(flat, torch.autograd.grad(loss, flat), strict=True):
            weight.grad = gradient
        for group in groups:
            torch.nn.utils.clip_grad_norm_(group, 1.0)
        optimiser.step()

    return descend


def pretraining(weights: Weights, loss: Callable[[Tensor], Tensor]) -> Step:
    descend = descender([weights])

    def step() -> Tensor:
        value = loss(torch.randint(DATA_ROWS, [BATCH], device=DEVICE))
        descend(value)
        return value.detach()

    return step


def autoencoder(tensors: dict[str, Any]) -> Step:
    weights = under({name: tensor for name, tensor in tensors.items() if "coder." in name}, "")
    data = made_up(weights["encoder.trunk.0.weight"].shape[1])

    def loss(rows: Tensor) -> Tensor:
        poses = data[rows]
        features = trunk(weights, "encoder.trunk", torch.relu, poses)
        mean = linear(weights, "encoder.mean", features)
        variance = functional.softplus(linear(weights, "encoder.variance", features)) + 1e-12
        z = torch.addcmul(mean, variance.sqrt(), torch.randn_like(mean))
        decoded = linear(weights, "decoder.output", trunk(weights, "decoder.trunk", torch.tanh, z))
        divergence = (variance + mean.square() - variance.log() - 1).sum()
        return functional.mse_loss(decoded, poses) + 0.5 * KL_WEIGHT / BATCH * divergence

    return pretraining(weights, loss)


def flow(tensors: dict[str, Any]) -> Step:
    weights = under(tensors, "decoder.")
    (cells, known) = weights["guess.weight"].shape
    log_deviation = weights["log_deviation"]
    columns = tensors["held_out"].shape[1]
    blocks = sum(name.startswith("blocks") for name in weights) // 2
    data = made_up(cells)
    contexts = made_up(known)
    basis = torch.linalg.qr(made_up(log_deviation.numel())[:cells].cpu())[0].to(DEVICE)
    frequencies = math.pi * torch.tensor([1, 2, 4], device=DEVICE)

    def loss(rows: Tensor) -> Tensor:
        poses = data[rows]
        context = contexts[rows].add(torch.randn(BATCH, known, device=DEVICE), alpha=JITTER)
        guess = linear(weights, "guess", context) + context[:, :columns].tile(cells // columns)
        cosines = (poses - guess.detach()) @ basis
        seen = (cosines.square().mean(0, keepdim=True).sqrt() + 1e-3).log()
        noise = torch.randn_like(cosines)
        moment = torch.rand(BATCH, 1, device=DEVICE)
        path = cosines / (log_deviation.detach().exp() + 1e-3) - noise
        angles = moment * frequencies
        inputs = [torch.addcmul(noise, moment, path), context, angles.sin(), angles.cos(), moment]
        hidden = linear(weights, "input", torch.cat(inputs, 1))
        for block in range(blocks):
            hidden = hidden + linear(weights, f"blocks.{block}", norm_relu(hidden))
        matching = functional.mse_loss(linear(weights, "output", norm_relu(hidden)), path)
        return matching + functional.mse_loss(guess, poses) + functional.mse_loss(log_deviation, seen)

    return pretraining(weights, loss)


def soft_actor_critic(tensors: dict[str, Any]) -> Step:
    policy = {
        name: tensor for name, tensor in under(tensors, "policy.weights.").items() if "stop" not in name
    }
    critics, targets = (
        [under(tensors, f"learner.critic_{n}.weights.{name}.") for n, name in enumerate(["first", "second"])]
        for _ in range(2)
    )
    trained, followers = (
        [weight for critic in own for weight in critic.values()] for own in (critics, targets)
    )
    latent, features = policy["direct.weight"].shape
    observations = made_up(features)
    priors = made_up(2, latent)
    choices = made_up(latent)
    rewards = made_up()
    log_alpha = torch.tensor(math.log(0.1), device=DEVICE)
    descend_policy = descender([policy])
    descend_critics = descender(critics)

    def draw(seen: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
        prior_mean, prior_spread = prior.unbind(1)
        hidden = linear(policy, "hidden", trunk(policy, "trunk", torch.tanh, seen))
        offset = linear(policy, "mean", hidden) + linear(policy, "direct", seen)
        variance = functional.softplus(linear(policy, "variance", hidden) + prior_spread) + 1e-12
        other = functional.softplus(prior_spread)
        z = torch.addcmul(offset + prior_mean, variance.sqrt(), torch.randn_like(offset))
        return z, 0.5 * ((variance + offset.square()) / other + (other / variance).log() - 1).sum(1)

    def values(critics: list[Weights], seen: Tensor, z: Tensor) -> list[Tensor]:
        inputs = torch.cat([seen, z], 1)
        return [
            linear(critic, "output", trunk(critic, "trunk", norm_relu, inputs)).squeeze(1)
            for critic in critics
        ]

    def step() -> Tensor:
        alpha = log_alpha.exp()
        rows = torch.randint(DATA_ROWS - 1, [BATCH], device=DEVICE)
        now = observations[rows]
        with torch.no_grad():
            later = observations[1:][rows]
            z, kl = draw(later, priors[1:][rows])
            wanted = rewards[rows] + DISCOUNT * (torch.minimum(*values(targets, later, z)) - alpha * kl)
        z, kl = draw(now, priors[rows])
        descend_policy((alpha * kl - torch.minimum(*values(critics, now, z))).mean())
        first, second = values(critics, now, choices[rows])
        loss = functional.mse_loss(first, wanted) + functional.mse_loss(second, wanted)
        descend_critics(loss)
        with torch.no_grad():
            torch._foreach_lerp_(followers, trained, TAU)
            log_alpha.add_((kl.mean() / (TARGET_KL * latent) - 1).clamp(max=1), alpha=0.003)
        return loss.detach()

    return step
