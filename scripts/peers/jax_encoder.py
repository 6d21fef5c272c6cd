"""Times the estimator's training step in compiled JAX: bytes in, the encoder, a clipped Adam step."""

import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

BATCH = 64
SIDE = 64
CHANNELS = (16, 32, 32)
FEATURES = 128


def convolve(maps: Any, layer: Any, stride: int) -> Any:
    layout = ("NHWC", "HWIO", "NHWC")
    return (
        jax.lax.conv_general_dilated(maps, layer[0], (stride, stride), "SAME", dimension_numbers=layout)
        + layer[1]
    )


def seconds_a_step(form: str, outputs: int, steps: int) -> float:
    random = np.random.default_rng(0)

    def layer(*shape: int) -> Any:
        bound = float(np.prod(shape[:-1])) ** -0.5
        return [jnp.asarray(random.uniform(-bound, bound, size), jnp.float32) for size in (shape, shape[-1:])]

    def stage(inputs: int, width: int) -> Any:
        if form == "small":
            return [layer(4, 4, inputs, width)]
        return [layer(3, 3, inputs, width), *(layer(3, 3, width, width) for _ in range(4))]

    stages = [stage(inputs, width) for inputs, width in zip((3, *CHANNELS), CHANNELS, strict=False)]
    weights = [stages, layer((SIDE // 8) ** 2 * CHANNELS[-1], FEATURES), layer(FEATURES, outputs)]

    def loss(weights: Any, frames: Any, wanted: Any) -> Any:
        (stages, hidden, head) = weights
        maps = frames.astype(jnp.float32) / 255 - 0.5
        for first, *blocks in stages:
            if not blocks:
                maps = jax.nn.relu(convolve(maps, first, 2))
                continue
            maps = jax.lax.reduce_window(
                convolve(maps, first, 1), -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME"
            )
            for a, b in (blocks[:2], blocks[2:]):
                maps += convolve(jax.nn.relu(convolve(jax.nn.relu(maps), a, 1)), b, 1)
        sums = jax.nn.relu(maps).reshape(BATCH, -1) @ hidden[0] + hidden[1]
        return jnp.mean((jax.nn.relu(jax.nn.standardize(sums)) @ head[0] + head[1] - wanted) ** 2)

    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(2e-3))

    @jax.jit
    def step(weights: Any, state: Any, frames: Any, wanted: Any) -> Any:
        updates, state = optimiser.update(jax.grad(loss)(weights, frames, wanted), state)
        return optax.apply_updates(weights, updates), state

    frames = random.integers(0, 256, (2000, SIDE, SIDE, 3), np.uint8)
    wanted = random.normal(size=(2000, outputs)).astype(np.float32)
    state = optimiser.init(weights)
    started = 0.0
    # The first steps compile, and are not timed.
    for index in range(-3, steps):
        if index == 0:
            jax.block_until_ready(weights)
            started = time.perf_counter()
        drawn = random.integers(0, len(frames), BATCH)
        weights, state = step(weights, state, frames[drawn], wanted[drawn])
    jax.block_until_ready(weights)
    return (time.perf_counter() - started) / steps
