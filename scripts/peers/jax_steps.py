"""Implements zpolicy's gradient steps in JAX. Each starts from zpolicy's own weights.

A step draws its batch and its noise, and ends with clipped Adam. Many steps are one compiled scan.
"""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from .step_sizes import BATCH, DATA_ROWS, DISCOUNT, JITTER, KL_WEIGHT, TARGET_KL, TAU

Weights = dict[str, Array]
# This maps the state and a random key to the next state and the loss.
Step = Callable[[Any, Array], tuple[Any, Array]]

OPTIMISER = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(1e-3))


def timer(peer: tuple[Step, Any], steps: int) -> Callable[[], float]:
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


def under(tensors: dict[str, Any], prefix: str) -> Weights:
    """Matrices are turned to [inputs, outputs], as Flax keeps them."""
    return {
        name.removeprefix(prefix): jnp.array(tensor.T if name.endswith("weight") else tensor)
        for name, tensor in tensors.items()
        if name.startswith(prefix)
    }


def linear(weights: Weights, name: str, x: Array) -> Array:
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def trunk(weights: Weights, name: str, activation: Callable[[Array], Array], x: Array) -> Array:
    return activation(linear(weights, f"{name}.1", activation(linear(weights, f"{name}.0", x))))


def norm_relu(x: Array) -> Array:
    return jax.nn.relu(jax.nn.standardize(x, epsilon=1e-5))


def divergence(mean: Array, variance: Array, other_mean: Any, other_variance: Any) -> Array:
    squares = variance + (mean - other_mean) ** 2
    return 0.5 * (squares / other_variance + jnp.log(other_variance / variance) - 1).sum(-1)


def descend(weights: Any, moments: Any, gradient: Any) -> tuple[Any, Any]:
    change, moments = OPTIMISER.update(gradient, moments)
    return optax.apply_updates(weights, change), moments


def made_up(*shape: int) -> Array:
    return jax.random.normal(jax.random.key(sum(shape)), (DATA_ROWS, *shape))


def pretraining(weights: Weights, loss: Callable[[Weights, Array], Array]) -> tuple[Step, Any]:
    def step(state: Any, key: Array) -> tuple[Any, Array]:
        value, gradient = jax.value_and_grad(loss)(state[0], key)
        return descend(state[0], state[1], gradient), value

    return step, (weights, OPTIMISER.init(weights))


def autoencoder(tensors: dict[str, Any]) -> tuple[Step, Any]:
    weights = {name: tensor for name, tensor in under(tensors, "").items() if "coder." in name}
    data = made_up(len(weights["encoder.trunk.0.weight"]))

    def loss(weights: Weights, key: Array) -> Array:
        choosing, drawing = jax.random.split(key)
        poses = data[jax.random.randint(choosing, BATCH, 0, DATA_ROWS)]
        features = trunk(weights, "encoder.trunk", jax.nn.relu, poses)
        mean = linear(weights, "encoder.mean", features)
        variance = jax.nn.softplus(linear(weights, "encoder.variance", features)) + 1e-12
        z = mean + jnp.sqrt(variance) * jax.random.normal(drawing, mean.shape)
        decoded = linear(weights, "decoder.output", trunk(weights, "decoder.trunk", jnp.tanh, z))
        return ((decoded - poses) ** 2).mean() + KL_WEIGHT * divergence(mean, variance, 0, 1).mean()

    return pretraining(weights, loss)


def flow(tensors: dict[str, Any]) -> tuple[Step, Any]:
    weights = under(tensors, "decoder.")
    (known, cells) = weights["guess.weight"].shape
    latent = weights["log_deviation"].size
    columns = tensors["held_out"].shape[1]
    blocks = sum(name.startswith("blocks") for name in weights) // 2
    data = made_up(cells)
    contexts = made_up(known)
    basis = jnp.linalg.qr(made_up(latent)[:cells])[0]

    def loss(weights: Weights, key: Array) -> Array:
        choosing, jittering, drawing, timing = jax.random.split(key, 4)
        rows = jax.random.randint(choosing, BATCH, 0, DATA_ROWS)
        poses = data[rows]
        context = contexts[rows] + JITTER * jax.random.normal(jittering, (BATCH, known))
        guess = linear(weights, "guess", context) + jnp.tile(context[:, :columns], cells // columns)
        cosines = (poses - jax.lax.stop_gradient(guess)) @ basis
        seen = jnp.log(jnp.sqrt((cosines**2).mean(0)) + 1e-3)
        noise = jax.random.normal(drawing, cosines.shape)
        moment = jax.random.uniform(timing, (BATCH, 1))
        path = cosines / (jnp.exp(jax.lax.stop_gradient(weights["log_deviation"])) + 1e-3) - noise
        angles = moment * jnp.pi * jnp.array([1, 2, 4])
        inputs = [noise + moment * path, context, jnp.sin(angles), jnp.cos(angles), moment]
        hidden = linear(weights, "input", jnp.concatenate(inputs, 1))
        for block in range(blocks):
            hidden += linear(weights, f"blocks.{block}", norm_relu(hidden))
        errors = (
            linear(weights, "output", norm_relu(hidden)) - path,
            guess - poses,
            weights["log_deviation"] - seen,
        )
        return sum(((error**2).mean() for error in errors), jnp.zeros(()))

    return pretraining(weights, loss)


def soft_actor_critic(tensors: dict[str, Any]) -> tuple[Step, Any]:
    """The policy adds to the prior, and the critics have layer normalisation, as on Kitchen."""
    policy = {
        name: tensor for name, tensor in under(tensors, "policy.weights.").items() if "stop" not in name
    }
    critics = [
        under(tensors, f"learner.critic_{n}.weights.{name}.") for n, name in enumerate(["first", "second"])
    ]
    features, latent = policy["direct.weight"].shape
    observations = made_up(features)
    priors = made_up(2, latent)
    choices = made_up(latent)
    rewards = made_up()

    def draw(policy: Weights, rows: Array, key: Array) -> tuple[Array, Array]:
        seen = observations[rows]
        prior_mean = priors[rows, 0]
        prior_spread = priors[rows, 1]
        hidden = linear(policy, "hidden", trunk(policy, "trunk", jnp.tanh, seen))
        mean = linear(policy, "mean", hidden) + linear(policy, "direct", seen) + prior_mean
        variance = jax.nn.softplus(linear(policy, "variance", hidden) + prior_spread) + 1e-12
        z = mean + jnp.sqrt(variance) * jax.random.normal(key, mean.shape)
        return z, divergence(mean, variance, prior_mean, jax.nn.softplus(prior_spread))

    def values(critics: list[Weights], rows: Array, z: Array) -> list[Array]:
        inputs = jnp.concatenate([observations[rows], z], 1)
        return [
            linear(critic, "output", trunk(critic, "trunk", norm_relu, inputs))[:, 0] for critic in critics
        ]

    def step(state: Any, key: Array) -> tuple[Any, Array]:
        (policy, policy_moments), trained, targets, log_alpha = state
        critics = [critic for critic, _ in trained]
        alpha = jnp.exp(log_alpha)
        choosing, now, later = jax.random.split(key, 3)
        rows = jax.random.randint(choosing, BATCH, 0, DATA_ROWS - 1)
        z, kl = draw(policy, rows + 1, later)
        wanted = rewards[rows] + DISCOUNT * (jnp.minimum(*values(targets, rows + 1, z)) - alpha * kl)

        def critic_loss(critics: list[Weights]) -> Array:
            first, second = values(critics, rows, choices[rows])
            return ((first - wanted) ** 2 + (second - wanted) ** 2).mean()

        def policy_loss(policy: Weights) -> tuple[Array, Array]:
            z, kl = draw(policy, rows, now)
            return (alpha * kl - jnp.minimum(*values(critics, rows, z))).mean(), kl.mean()

        loss, of_critics = jax.value_and_grad(critic_loss)(critics)
        of_policy, kl = jax.grad(policy_loss, has_aux=True)(policy)
        trained = [
            descend(own, moments, gradient)
            for (own, moments), gradient in zip(trained, of_critics, strict=True)
        ]
        targets = optax.incremental_update([critic for critic, _ in trained], targets, TAU)
        log_alpha += 0.003 * jnp.minimum(kl / (TARGET_KL * latent) - 1, 1)
        return (descend(policy, policy_moments, of_policy), trained, targets, log_alpha), loss

    trained = [(critic, OPTIMISER.init(critic)) for critic in critics]
    return step, ((policy, OPTIMISER.init(policy)), trained, critics, jnp.log(0.1))
