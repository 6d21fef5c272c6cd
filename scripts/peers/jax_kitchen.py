"""Implements `zpolicy train kitchen` in JAX, with its sizes and settings, until it scores 3.5 of 4 on val.

Usage, from the scripts folder: python -m peers.jax_kitchen DATA SEED [overlap]
Physics is zpolicy's own, through its Python package. Every stage of learning is one compiled scan, and
compiles while the one before it runs. Acting is in NumPy, which is quicker for four rows. With `overlap`,
each update runs while the next batch is collected. It prints one JSON object, and logs and saves nothing.
"""

import json
import math
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy
import optax
import zpolicy.gym
from common import kitchen
from common.kitchen import JOINTS, POSITIONS, REACH, WANTED

from .jax_steps import Weights, divergence, linear, norm_relu, trunk
from .step_sizes import BATCH, TAU

LENGTH = 10
LATENT = 4
WIDTH = 256
POLICY_WIDTH = 128
HEAD_WIDTH = 64
GOALS = kitchen.TASK["order"]
FEATURES = POSITIONS + len(GOALS)
EPISODES = 4
GRADIENT_STEPS = 200
VALIDATE_EVERY = 10
VALIDATION_EPISODES = 20
ENV_STEPS = 98_000
CAPACITY = 50_000
DEMO_ROWS = BATCH // 4
DISCOUNT = 0.93
ALPHA = 0.02
PER_STEP = DISCOUNT ** (1 / LENGTH)
FIRST_VAL_SEED = 2**31
# A row of a replay buffer has a state, z, the reward, the discount and the next state. A state has the
# observation, and the prior's mean and spread.
STATE = FEATURES + 2 * LATENT
PARTS = numpy.cumsum([STATE, LATENT, 1, 1])
ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())

# This is a NumPy array or a JAX array.
Array = Any


def layers(draws: numpy.random.Generator, **sizes: tuple[float, ...]) -> Weights:
    """Each layer has its inputs and outputs, and perhaps a gain. `a_0` is named `a.0`."""
    weights: dict[str, Array] = {}
    for name, (inputs, outputs, *gain) in sizes.items():
        bound = (gain or [1])[0] / math.sqrt(inputs)
        name = name.replace("_", ".")
        for part, shape in [("weight", (inputs, outputs)), ("bias", (outputs,))]:
            weights[f"{name}.{part}"] = draws.uniform(-bound, bound, tuple(map(int, shape))).astype("f")
    return weights


def mlp(draws: numpy.random.Generator, inputs: int, width: int, outputs: int, gain: float = 1) -> Weights:
    return layers(draws, trunk_0=(inputs, width), trunk_1=(width, width), output=(width, outputs, gain))


def run(weights: Weights, activation: Callable[[Array], Array], x: Array) -> Array:
    return linear(weights, "output", trunk(weights, "trunk", activation, x))


def relu(x: Array) -> Array:
    return numpy.maximum(x, 0) if isinstance(x, numpy.ndarray) else jax.nn.relu(x)


def gaussian(parameters: Array) -> tuple[Array, Array]:
    return parameters[:, :LATENT], jax.nn.softplus(parameters[:, LATENT:]) + 1e-12


def normaliser(rows: Array) -> Callable[[Array], Array]:
    mean = rows.mean(0)
    scale = rows.std(0).clip(0.01)
    return lambda values: (values - mean) / scale


def descend(state: Any, gradient: Any, rate: Array) -> tuple[Any, Any]:
    """`state` has the weights and Adam's moments."""
    change, moments = ADAM.update(gradient, state[1])
    return jax.tree.map(lambda weight, step: weight - rate * step, state[0], change), moments


def fit(loss: Callable[..., Array], steps: int, rate: float) -> Any:
    def fitted(weights: Any, key: Array, *data: Any) -> Any:
        def step(state: Any, now: Any) -> tuple[Any, None]:
            return descend(state, jax.grad(loss)(state[0], now[0], *data), now[1]), None

        rates = rate * 0.5 * (1 + jnp.cos(jnp.pi * jnp.arange(steps) / steps))
        return jax.lax.scan(step, (weights, ADAM.init(weights)), (jax.random.split(key, steps), rates))[0][0]

    return jax.jit(fitted)


def encode(skills: Any, segments: Array, poses: Array) -> tuple[Array, Array]:
    return gaussian(run(skills[0], relu, jnp.concatenate([segments - jnp.tile(poses, LENGTH), poses], 1)))


def decode(xp: Any, skills: Any, z: Array, poses: Array) -> Array:
    return run(skills[1], xp.tanh, xp.concatenate([z, poses], 1)) + xp.tile(poses, LENGTH)


def skill_loss(skills: Any, key: Array, starts: Array, segments: Array, poses: Array) -> Array:
    choosing, drawing = jax.random.split(key)
    rows = starts[jax.random.randint(choosing, BATCH, 0, len(starts))]
    noise = jax.random.normal(drawing, (BATCH, JOINTS + LATENT))
    segments = segments[rows]
    poses = poses[rows] + 0.1 * noise[:, :JOINTS]
    mean, variance = encode(skills, segments, poses)
    error = decode(jnp, skills, mean + jnp.sqrt(variance) * noise[:, JOINTS:], poses) - segments
    return (error**2).mean() + 0.02 / LATENT * divergence(mean, variance, 0, 1).mean()


def prior_loss(
    prior: Weights, key: Array, starts: Array, firsts: Array, seen: Array, posterior: Any
) -> Array:
    keys = jax.random.split(key, 3)
    some = jax.random.choice(keys[0], firsts, (BATCH // 16,))
    rows = jnp.concatenate([some, jax.random.choice(keys[1], starts, (BATCH - len(some),))])
    guess = run(prior, relu, seen[rows] + 0.03 * jax.random.normal(keys[2], (BATCH, seen.shape[1])))
    return divergence(posterior[0][rows], posterior[1][rows], *gaussian(guess)).mean()


def steer(xp: Any, policy: Weights, features: Array, prior: Array) -> Array:
    """Returns the policy's mean and spread, which add to the prior's."""
    hidden = linear(policy, "hidden", trunk(policy, "trunk", xp.tanh, features))
    direct = linear(policy, "direct", features)
    return linear(policy, "output", hidden) + xp.concatenate([direct, xp.zeros_like(direct)], 1) + prior


def update(
    state: Any, key: Array, shown: Array, own: Array, filled: Array, scaling: Array, rate: Array
) -> Any:
    """Takes one batch's gradient steps of SAC. `scaling` has the observations' means and deviations."""

    def features(states: Array) -> Array:
        return ((states[:, :FEATURES] - scaling[0]) / scaling[1]).clip(-5, 5)

    def draw(policy: Weights, states: Array, noise: Array) -> tuple[Array, Array]:
        mean, variance = gaussian(steer(jnp, policy, features(states), states[:, FEATURES:]))
        return mean + jnp.sqrt(variance) * noise, divergence(mean, variance, *gaussian(states[:, FEATURES:]))

    def values(critics: list[Weights], states: Array, z: Array) -> list[Array]:
        return [run(critic, norm_relu, jnp.concatenate([features(states), z], 1))[:, 0] for critic in critics]

    def step(state: Any, drawn: Any) -> tuple[Any, None]:
        ((policy, moments), trained, targets) = state
        (rows, noise) = drawn
        now, z, rewards, discounts, later = jnp.split(rows, PARTS, 1)
        next_z, kl = draw(policy, later, noise[0])
        wanted = rewards[:, 0] + discounts[:, 0] * (jnp.minimum(*values(targets, later, next_z)) - ALPHA * kl)
        critics = [critic for critic, _ in trained]

        def critic_loss(critics: list[Weights]) -> Array:
            return sum(((value - wanted) ** 2).mean() for value in values(critics, now, z))

        def policy_loss(policy: Weights) -> Array:
            z, kl = draw(policy, now, noise[1])
            return (ALPHA * kl - jnp.minimum(*values(critics, now, z))).mean()

        gradients = zip(trained, jax.grad(critic_loss)(critics), strict=True)
        trained = [descend(pair, gradient, 1e-3) for pair, gradient in gradients]
        targets = optax.incremental_update([critic for critic, _ in trained], targets, TAU)
        return (descend((policy, moments), jax.grad(policy_loss)(policy), rate), trained, targets), None

    keys = jax.random.split(key, 3)
    sources = [(shown, DEMO_ROWS, len(shown), keys[0]), (own, BATCH - DEMO_ROWS, filled, keys[1])]
    rows = [
        kept[jax.random.randint(key, (GRADIENT_STEPS, count), 0, end)] for kept, count, end, key in sources
    ]
    noise = jax.random.normal(keys[2], (GRADIENT_STEPS, 2, BATCH, LATENT))
    return jax.lax.scan(step, state, (jnp.concatenate(rows, 1), noise))[0]


def transitions(holds: Array, start: int) -> list[tuple[int, int, int, int, float, float]]:
    """Cuts one demonstration, whose `holds` is [rows, goals], for each number of goals already met. Returns
    each skill's first row and goals met, the same after it, its reward and its discount."""
    found = []
    for first in range(len(GOALS)):
        met = [first]
        for goals in holds[1:].tolist():
            met.append([*goals, False].index(False, met[-1]))
            if met[-1] == len(GOALS):
                break
        last = len(met) - 1
        paid = numpy.diff(met)
        # The buffer has room for a third of the rows as first rows.
        for row in range(start % 3, last, 3):
            end = min(row + LENGTH, last)
            reward = paid[row:end] @ PER_STEP ** numpy.arange(end - row) if met[end] > met[row] else 0.0
            discount = PER_STEP ** (end - row) * (met[end] < len(GOALS))
            found.append((start + row, met[row], start + end, met[end], reward, discount))
    return found


class Agent:
    def __init__(self, data: str, seed: int) -> None:
        self.draws = draws = numpy.random.default_rng(seed)
        shown = kitchen.read(data)
        columns = zpolicy.gym.TaskEnv("kitchen").observations
        positions, targets = (
            numpy.concatenate(part) for part in zip(*(vars(one).values() for one in shown), strict=True)
        )
        lengths = numpy.array([len(one.targets) for one in shown])
        firsts = lengths.cumsum() - lengths
        ahead = numpy.arange(len(targets))[:, None] + numpy.arange(LENGTH)
        ends = (firsts + lengths - 1).repeat(lengths)[:, None]
        starts = numpy.flatnonzero(ahead[:, -1:] <= ends)
        self.mean = targets.mean(0)
        self.scale = targets.std(0).clip(0.01)
        self.normalise = normaliser(positions)
        segments = self.posed(targets)[numpy.minimum(ahead, ends)].reshape(len(targets), -1)
        poses = self.posed(positions)
        seen = self.seen(positions)

        cells = LENGTH * JOINTS
        skills = mlp(draws, cells + JOINTS, WIDTH, 2 * LATENT), mlp(draws, LATENT + JOINTS, WIDTH, cells)
        skills[0]["output.bias"][LATENT:] -= 3
        prior = mlp(draws, seen.shape[1], WIDTH, 2 * LATENT)
        # Pretraining runs in the background, while this thread prepares and compiles the rest.
        skills = fit(skill_loss, 8000, 2e-3)(skills, self.next_key(), starts, segments, poses)
        holds = numpy.split(kitchen.holding(positions, columns, GOALS), firsts[1:])
        cuts = numpy.array(
            [cut for own, first in zip(holds, firsts, strict=True) for cut in transitions(own, first)]
        )
        self.own = numpy.zeros((CAPACITY, PARTS[-1] + STATE), "f")
        self.filled = 0
        self.state = self.untrained()
        zeros = numpy.zeros((len(cuts), self.own.shape[1]), "f")
        posterior = jax.jit(encode)(skills, segments, poses)
        prior = fit(prior_loss, 2000, 3e-3)(prior, self.next_key(), starts, firsts, seen, posterior)
        inputs = self.state, self.next_key(), zeros, self.own, 0, zeros[:2, :FEATURES], 0.0
        self.update = jax.jit(update).lower(*inputs).compile()
        self.skills, self.prior = jax.device_get((skills, prior))

        priors = run(self.prior, relu, seen)
        flags = numpy.tri(len(GOALS) + 1, len(GOALS), -1, "f")
        row, met, next_row, next_met = cuts[:, :4].astype(int).T
        now, later = (
            [positions[at], flags[count], priors[at]] for at, count in [(row, met), (next_row, next_met)]
        )
        rows = numpy.concatenate([*now, numpy.asarray(posterior[0])[row], cuts[:, 4:].astype("f"), *later], 1)
        self.shown = jnp.asarray(rows)
        self.sums = numpy.zeros((3, FEATURES))
        self.count(rows)
        self.publish()

    def untrained(self) -> Any:
        sizes = {"hidden": (POLICY_WIDTH, HEAD_WIDTH), "output": (HEAD_WIDTH, 2 * LATENT, 0)}
        policy = mlp(self.draws, FEATURES, POLICY_WIDTH, 1) | layers(
            self.draws, **sizes, direct=(FEATURES, LATENT, 0)
        )
        critics = [mlp(self.draws, FEATURES + LATENT, POLICY_WIDTH, 1, 0.1) for _ in range(2)]
        pairs = jax.eval_shape(lambda: [ADAM.init(weights) for weights in (policy, *critics)])
        first, *others = jax.tree.map(lambda shape: numpy.zeros(shape.shape, shape.dtype), pairs)
        return (policy, first), list(zip(critics, others, strict=True)), critics

    def next_key(self) -> Array:
        return jax.random.key(int(self.draws.integers(2**31)), impl="rbg")

    def posed(self, positions: Array) -> Array:
        return (positions[:, :JOINTS] - self.mean) / self.scale

    def seen(self, positions: Array) -> Array:
        return numpy.concatenate([self.posed(positions), self.normalise(positions[:, :POSITIONS])], 1).clip(
            -5, 5
        )

    def count(self, rows: Array) -> None:
        self.sums += [(rows[:, :FEATURES].astype(float) ** power).sum(0) for power in range(3)]
        mean, square = self.sums[1:] / self.sums[0]
        self.scaling = numpy.array([mean, numpy.sqrt(square - mean**2).clip(0.01)], "f")

    def publish(self) -> None:
        """Waits for the latest update, and acts by it."""
        self.policy = jax.device_get(self.state[0][0])

    def learn(self, rows: Array, episodes: int) -> None:
        self.own[self.filled : self.filled + len(rows)] = rows
        self.filled += len(rows)
        rate = 1e-3 * 0.3 ** min(episodes / 500, 1)
        self.state = self.update(
            self.state, self.next_key(), self.shown, self.own, self.filled, self.scaling, rate
        )
        self.count(rows)

    def play(self, env: Any, seed: int, explores: bool) -> tuple[Array, Array, int]:
        """Returns the rows for the replay buffer, each episode's score, and the number of steps."""
        observations, _ = env.reset(seed=seed)
        going = numpy.ones(env.num_envs, bool)
        scores = numpy.zeros(env.num_envs)
        steps = 0
        found = []
        states = self.state_of(observations)
        while going.any():
            features = ((observations - self.scaling[0]) / self.scaling[1]).clip(-5, 5)
            z, spread = numpy.split(steer(numpy, self.policy, features, states[:, FEATURES:]), 2, 1)
            if explores:
                z = z + numpy.sqrt(numpy.logaddexp(spread, 0)) * self.draws.standard_normal(
                    z.shape, numpy.float32
                )
            segments = decode(numpy, self.skills, z, self.posed(observations))
            targets = segments.reshape(-1, LENGTH, JOINTS) * self.scale + self.mean
            began = going.copy()
            rewards = numpy.zeros_like(scores)
            discounts = numpy.ones_like(scores)
            for step in range(LENGTH):
                latest, paid, won, late, _ = env.step((targets[:, step] - observations[:, :JOINTS]) / REACH)
                observations[going] = latest[going]
                steps = steps + going.sum()
                scores = scores + going * paid
                rewards = rewards + going * paid * discounts
                discounts[going] *= PER_STEP * ~won[going]
                going &= ~(won | late)
            now = states
            states = self.state_of(observations)
            found.append(numpy.column_stack([now, z, rewards, discounts, states])[began])
        return numpy.concatenate(found), scores, int(steps)

    def state_of(self, observations: Array) -> Array:
        return numpy.concatenate([observations, run(self.prior, relu, self.seen(observations))], 1)


def main(data: str, seed: str, overlap: str = "") -> None:
    agent = Agent(data, int(seed))
    steps = 0
    updates = 0
    training, validation = (
        zpolicy.gym.TaskVectorEnv("kitchen", num_envs=n) for n in (EPISODES, VALIDATION_EPISODES)
    )
    score = before = agent.play(validation, FIRST_VAL_SEED, False)[1].mean()
    while score < WANTED and steps < ENV_STEPS:
        rows, _, taken = agent.play(training, int(agent.draws.integers(2**30)), True)
        agent.publish()
        agent.learn(rows, updates * EPISODES)
        steps = steps + taken
        updates = updates + 1
        if not overlap or updates % VALIDATE_EVERY == 0:
            agent.publish()
        if updates % VALIDATE_EVERY == 0:
            score = agent.play(validation, FIRST_VAL_SEED, False)[1].mean()
    print(json.dumps({"score_before": before, "score": score, "env_steps": steps}))


if __name__ == "__main__":
    main(*sys.argv[1:])
