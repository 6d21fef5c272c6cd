"""SPiRL (Pertsch et al. 2020) in PyTorch: SAC over z, with the KL to the skill prior for the entropy.

Usage: python -m zpolicy train kitchen skills.demos=kitchen.hdf5 learner.name=examples/python/spirl.py:Spirl
"""

import copy
import math

import torch
import zpolicy
from torch import Tensor, nn
from torch.nn import functional


def network(inputs: int, outputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Linear(inputs, width), nn.LayerNorm(width), nn.ReLU()),
        *(nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU()),
        nn.Linear(width, outputs),
    )


class Spirl(zpolicy.Learner):
    def __init__(
        self,
        setup: zpolicy.Setup,
        width: int = 128,
        learning_rate: float = 1e-3,
        target_kl: float = 0.5,
        tau: float = 0.02,
    ) -> None:
        """`target_kl` is in nats for each number of z."""
        if setup.has_codes:
            raise zpolicy.Error("SPiRL needs a continuous z. Choose another skills.decoder")
        features = len(setup.observations)
        # The policy adds to the prior, and so starts as it.
        self.policy = network(features, 2 * setup.latent, width)
        for weight in self.policy[-1].parameters():
            nn.init.zeros_(weight)
        self.critics = nn.ModuleList(network(features + setup.latent, 1, width) for _ in range(2))
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        self.log_alpha = nn.Parameter(torch.tensor(math.log(0.1)))
        self.policy_optimiser = torch.optim.Adam(
            [*self.policy.parameters(), self.log_alpha], learning_rate, fused=True
        )
        self.critic_optimiser = torch.optim.Adam(self.critics.parameters(), learning_rate, fused=True)
        self.target_kl = target_kl * setup.latent
        self.tau = tau

    def draw(self, seen: zpolicy.Observations, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Returns z [n, latent], and the policy's KL to the prior [n]."""
        shift, log_ratio = self.policy(seen.normalised).chunk(2, dim=1)
        log_ratio = log_ratio.clamp(-5, 2)
        z = seen.prior_mean + seen.prior_std * (shift + log_ratio.exp() * noise)
        return z, (0.5 * (shift.square() + (2 * log_ratio).exp() - 1) - log_ratio).sum(1)

    @staticmethod
    def values(critics: nn.ModuleList, seen: zpolicy.Observations, z: Tensor) -> Tensor:
        """Returns [2, n]."""
        inputs = torch.cat([seen.normalised, z], 1)
        return torch.stack([critic(inputs).squeeze(1) for critic in critics])

    def critic_loss(self, values: Tensor, wanted: Tensor) -> Tensor:
        """Compares each critic's values with their targets, both [2, n]."""
        return functional.mse_loss(values, wanted)

    @torch.no_grad()
    def act(self, seen: zpolicy.Observations, noise: Tensor) -> Tensor:
        return self.draw(seen.map(torch.from_numpy), torch.from_numpy(noise))[0]

    def step(self, batch: zpolicy.Transitions) -> dict[str, Tensor]:
        alpha = self.log_alpha.detach().exp()
        with torch.no_grad():
            z, kl = self.draw(batch.next, torch.randn_like(batch.z))
            later = self.values(self.targets, batch.next, z).amin(0) - alpha * kl
            wanted = batch.reward + batch.discount * later
        values = self.values(self.critics, batch.now, batch.z)
        q_loss = self.critic_loss(values, wanted.expand_as(values))
        self.critic_optimiser.zero_grad()
        q_loss.backward()
        self.critic_optimiser.step()

        z, kl = self.draw(batch.now, torch.randn_like(batch.z))
        policy_loss = (alpha * kl - self.values(self.critics, batch.now, z).amin(0)).mean()
        # α rises while the KL is above its target.
        alpha_loss = self.log_alpha * (self.target_kl - kl.detach().mean())
        self.policy_optimiser.zero_grad()
        (policy_loss + alpha_loss).backward(inputs=[*self.policy.parameters(), self.log_alpha])
        self.policy_optimiser.step()

        with torch.no_grad():
            for target, own in zip(self.targets.parameters(), self.critics.parameters(), strict=True):
                target.lerp_(own, self.tau)
        return {"q_loss": q_loss, "policy_loss": policy_loss, "kl": kl.mean(), "alpha": alpha}

    def update(self, replay: zpolicy.Replay, steps: int) -> dict[str, Tensor]:
        for _ in range(steps):
            metrics = self.step(replay.sample().map(torch.from_numpy))
        return metrics
