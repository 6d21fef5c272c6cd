"""Computes the published episode and loss in plain PyTorch, for the `reference` preset's test.

Usage: python scripts/reference/reference_vectors.py
"""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

OUT = Path(__file__).resolve().parents[2] / "downstream/src/learners/reinforce/published.safetensors"
OBSERVATION = 85
LATENT = 64
LENGTH = 10
ROBOT_ORDER = [*range(7, 14), *range(7), 15, 14]
REWARDS = [0.7, 1.3, -0.4, 2.1]
# A stop is drawn when its threshold is below its probability, so only the last skill stops.
THRESHOLDS = [0.99, 0.95, 0.9, 0.01]


class Policy(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(OBSERVATION, 20, num_layers=4)
        self.hidden = nn.Linear(20, 64)
        self.mean = nn.Linear(64, LATENT)
        self.variance = nn.Linear(64, LATENT)
        self.stop = nn.Linear(20, 2)


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(LATENT, 64, num_layers=4)
        self.output = nn.Linear(64, 16)

    def forward(self, z: Tensor) -> Tensor:
        """Maps [latent] to poses [length, 16]."""
        poses: Tensor = self.output(self.lstm(torch.cat([z[None], torch.zeros(LENGTH - 1, LATENT)]))[0])
        return poses


def fill(module: nn.Module) -> None:
    """Sets the weights by a formula that the test repeats, so that the file need not hold them."""
    for name, weight in module.named_parameters():
        index = torch.arange(weight.numel(), dtype=torch.float64) + sum(name.encode())
        weight.data = (0.3 * torch.sin(index * index % 1009)).float().reshape(weight.shape)


def episode(policy: Policy, decoder: Decoder, observations: Tensor, noise: Tensor) -> dict[str, Tensor]:
    steps: list[dict[str, Tensor]] = []
    memory = None
    previous = torch.zeros(0, 16)
    for observation, epsilon, threshold in zip(observations, noise, THRESHOLDS, strict=True):
        recalled, memory = policy.lstm(observation[None], memory)
        hidden = policy.hidden(recalled[0])
        gaussian = torch.distributions.MultivariateNormal(
            policy.mean(hidden), torch.diag(nn.functional.softplus(policy.variance(hidden)))
        )
        prior = torch.distributions.MultivariateNormal(torch.zeros(LATENT), torch.eye(LATENT))
        z = (gaussian.mean + gaussian.stddev * epsilon).detach()
        chances = policy.stop(recalled[0]).softmax(0)
        poses = torch.cat([previous, decoder(z).detach()])
        actions = poses.diff(dim=0)[:, ROBOT_ORDER]
        actions[:, 14:] = 1 - 2 * actions[:, 14:]
        previous = poses[-1:]
        step = {
            "z": z,
            "log_probability": gaussian.log_prob(z),
            "kl": torch.distributions.kl_divergence(gaussian, prior),
            "stop_probability": chances[1],
            "stop_log_probability": chances[int(threshold < chances[1])].log(),
            "actions": actions,
        }
        steps.append(step)
    return {name: torch.cat([step[name].flatten() for step in steps]) for name in steps[0]}


def main() -> None:
    torch.manual_seed(0)
    policy = Policy()
    decoder = Decoder()
    fill(policy)
    fill(decoder)
    observations = torch.randn(len(REWARDS), OBSERVATION)
    noise = torch.randn(len(REWARDS), LATENT)
    found = episode(policy, decoder, observations, noise)

    returns = torch.tensor(REWARDS).flip(0).cumsum(0).flip(0)
    baseline = 0.9 * 0.0 + 0.1 * returns.mean()
    z_loss = -(returns * found["log_probability"]).sum()
    stop_loss = -((returns - baseline) * found["stop_log_probability"]).sum()
    kl_loss = found["kl"].sum()
    loss = 1.0 * z_loss + 0.1 * stop_loss + 0.0 * kl_loss
    optimiser = torch.optim.Adam(policy.parameters(), lr=1e-4)
    loss.backward()
    weights = [weight for _, weight in sorted(policy.named_parameters())]
    found["gradient"] = torch.cat([weight.grad.flatten() for weight in weights if weight.grad is not None])
    optimiser.step()

    found |= {
        "observations": observations,
        "noise": noise,
        "rewards": torch.tensor(REWARDS),
        "thresholds": torch.tensor(THRESHOLDS),
        "losses": torch.stack([loss, z_loss, stop_loss, kl_loss]),
        "weights_after": torch.cat([weight.flatten() for weight in weights]),
    }
    save_file({name: tensor.detach().flatten() for name, tensor in found.items()}, OUT)


if __name__ == "__main__":
    main()
