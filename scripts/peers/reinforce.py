"""Implements zpolicy's training loop in Python, either batched or one episode at a time, as published."""

import math
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from .lift import HORIZON, PERIOD, SIDES, Lift
from .networks import LATENT, LENGTH, POSE, SKILLS, Decoder, Encoder, Trained, kl_divergence

ACTIONS = [f"{side}_{joint}" for side in SIDES for joint in ("s0", "s1", "e0", "e1", "w0", "w1", "w2")]
ACTIONS += [f"{side}_gripper" for side in SIDES]
MAX_STEP = 1.5 * PERIOD
GAIN = 0.5


@dataclass
class Timing:
    steps_per_second: float
    update_seconds: float
    success: float
    mean_return: float


class Reinforce:
    def __init__(self, checkpoint: Path, lift: Lift) -> None:
        self.trained = Trained(checkpoint)
        self.lift = lift
        settings = self.trained.learner
        self.order = [self.trained.columns.index(name) for name in ACTIONS]
        self.scale = settings["final_exploration"] ** 2
        rate = settings["learning_rate"] * settings["final_rate_share"]
        self.networks: list[torch.nn.Module] = [self.trained.policy, self.trained.critic]
        groups = [
            {"params": network.parameters(), "lr": lr}
            for network, lr in zip(self.networks, (rate, 3e-3), strict=True)
        ]
        self.optimiser = torch.optim.Adam(groups, fused=True)
        ahead = torch.arange(SKILLS)[None] - torch.arange(SKILLS)[:, None]
        self.discounts = torch.triu(settings["discount"] ** ahead.float())

    @torch.no_grad()
    def collect(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Returns observations, inputs, z and rewards, each [skills, episodes, ...]."""
        lift = self.lift
        trained = self.trained
        memory = None
        skills = []
        lift.reset()
        reference = lift.angles()
        per_radian = 1 / (PERIOD * lift.reach[:14])
        deviation = (trained.squares / trained.count).sqrt().clamp(min=0.01)
        actions = np.zeros((lift.episodes, POSE))
        for clock in torch.eye(SKILLS):
            observation = torch.from_numpy(lift.observe())
            seen = ((observation - trained.means) / deviation).clamp(-5, 5).float()
            inputs = torch.cat([seen, clock.expand(lift.episodes, SKILLS)], 1)
            mean, variance, memory = trained.policy(inputs[None], memory)
            z = (mean + (self.scale * variance).sqrt() * torch.randn_like(mean))[0]
            poses = trained.decoder(z).view(-1, LENGTH, POSE) * trained.pose_scale + trained.pose_mean
            reward = np.zeros(lift.episodes)
            for pose in poses[..., self.order].numpy().transpose(1, 0, 2):
                change = (pose[:, :14] - reference).clip(-MAX_STEP, MAX_STEP)
                actions[:, :14] = (change + GAIN * (reference - lift.angles())) * per_radian
                actions[:, 14:] = np.sign(1 - 2 * pose[:, 14:])
                reference = reference + change
                reward += lift.step(actions)
            skills.append((observation, inputs, z, torch.from_numpy(reward).float()))
        observations, inputs, z, rewards = (torch.stack(part) for part in zip(*skills, strict=True))
        return observations, inputs, z, rewards

    def update(self, observations: Tensor, inputs: Tensor, z: Tensor, rewards: Tensor) -> None:
        trained = self.trained
        mean, variance, _ = trained.policy(inputs, None)
        variance = self.scale * variance
        log_probability = -0.5 * ((z - mean).square() / variance + variance.log() + math.log(math.tau)).sum(
            -1
        )
        advantages = self.discounts @ rewards
        loss = torch.zeros(())
        if self.lift.episodes > 1:
            earlier = torch.cat(
                [torch.zeros_like(rewards[:1]), standardised(rewards[:-1] - rewards[:-1].mean(1, True))]
            )
            targets = torch.stack([advantages, advantages - rewards], 2)
            errors = standardised(targets - targets.mean(1, True)) - trained.critic(
                torch.cat([inputs, earlier[..., None]], 2)
            )
            advantages = standardised(errors[..., 0].detach())
            loss = errors.square().mean()
        terms = trained.learner["kl_weight"] * kl_divergence(mean, variance) - advantages * log_probability
        self.optimiser.zero_grad()
        (loss + terms.sum(0).mean()).backward()
        for network in self.networks:
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        self.optimiser.step()

        rows = observations.flatten(0, 1)
        offsets = rows - trained.means
        trained.count += len(rows)
        trained.means += offsets.sum(0) / trained.count
        trained.squares += (offsets * (rows - trained.means)).sum(0)

    def time(self, seconds: float) -> Timing:
        self.update(*self.collect())
        started = time.perf_counter()
        updating = []
        outcomes = []
        while time.perf_counter() - started < seconds:
            batch = self.collect()
            collected = time.perf_counter()
            self.update(*batch)
            updating.append(time.perf_counter() - collected)
            outcomes.append((self.lift.success.mean(), float(batch[3].sum(0).mean())))
        steps = len(outcomes) * self.lift.episodes * HORIZON
        return Timing(
            steps / (time.perf_counter() - started), float(np.mean(updating)), *np.mean(outcomes, 0)
        )


def standardised(values: Tensor) -> Tensor:
    return values / values.square().mean(1, True).sqrt().clamp(min=1e-6)


def pretraining_step_seconds(steps: int = 500, batch: int = 128) -> float:
    encoder = Encoder()
    decoder = Decoder()
    segments = torch.randn(10_000, LENGTH * POSE)
    weights = [*encoder.parameters(), *decoder.parameters()]
    optimiser = torch.optim.Adam(weights, 3e-3, fused=True)
    started = 0.0
    for step in range(-20, steps):
        if step == 0:
            started = time.perf_counter()
        targets = segments[torch.randint(len(segments), (batch,))]
        mean, variance = encoder(targets)
        decoded = decoder(mean + variance.sqrt() * torch.randn_like(mean))
        optimiser.zero_grad()
        loss = (
            torch.nn.functional.mse_loss(decoded, targets)
            + 0.01 / LATENT * kl_divergence(mean, variance).mean()
        )
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimiser.step()
    return (time.perf_counter() - started) / steps
