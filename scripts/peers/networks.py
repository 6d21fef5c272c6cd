"""Implements zpolicy's default networks in PyTorch, with a checkpoint's weights."""

import json
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor, nn

SKILLS = 6
LENGTH = 10
LATENT = 8
OBSERVATION = 85
POSE = 16
INPUTS = OBSERVATION + SKILLS
Memory = tuple[Tensor, Tensor] | None


def trunk(*sizes: int) -> nn.ModuleList:
    return nn.ModuleList(
        nn.Linear(inputs, outputs) for inputs, outputs in zip(sizes, sizes[1:], strict=False)
    )


class Policy(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(INPUTS, 64)
        self.hidden = nn.Linear(64, 64)
        self.stop = nn.Linear(64, 2)
        self.mean = nn.Linear(64, LATENT)
        self.variance = nn.Linear(64, LATENT)
        self.direct = nn.Linear(INPUTS, LATENT)

    def forward(self, inputs: Tensor, memory: Memory) -> tuple[Tensor, Tensor, Memory]:
        """Maps [skills, episodes, inputs] to z's mean and unscaled variance, and the new memory."""
        recalled, memory = self.lstm(inputs, memory)
        hidden = self.hidden(recalled)
        return self.mean(hidden) + self.direct(inputs), nn.functional.softplus(self.variance(hidden)), memory


class Critic(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = trunk(INPUTS + 1, 64, 64)
        self.output = nn.Linear(64, 2)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.output(self.trunk[1](self.trunk[0](inputs).relu()).relu())


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = trunk(LATENT, 128, 128)
        self.output = nn.Linear(128, LENGTH * POSE)

    def forward(self, z: Tensor) -> Tensor:
        return self.output(self.trunk[1](self.trunk[0](z).tanh()).tanh())


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = trunk(LENGTH * POSE, 128, 128)
        self.mean = nn.Linear(128, LATENT)
        self.variance = nn.Linear(128, LATENT)

    def forward(self, segments: Tensor) -> tuple[Tensor, Tensor]:
        features = self.trunk[1](self.trunk[0](segments).relu()).relu()
        return self.mean(features), nn.functional.softplus(self.variance(features))


def kl_divergence(mean: Tensor, variance: Tensor) -> Tensor:
    return 0.5 * (variance + mean.square() - 1 - variance.log()).sum(-1)


class Trained:
    """Holds the networks and settings of a default run whose schedules have ended."""

    def __init__(self, checkpoint: Path) -> None:
        with safe_open(checkpoint, "pt") as file:
            header = json.loads(file.metadata()["zpolicy"])["header"]
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        self.policy = Policy()
        self.critic = Critic()
        self.decoder = Decoder()
        prefixes = ("policy.weights.", "learner.baseline.weights.critic.", "skills.decoder.")
        networks: list[nn.Module] = [self.policy, self.critic, self.decoder]
        for network, prefix in zip(networks, prefixes, strict=True):
            network.load_state_dict({name: tensors[prefix + name] for name in network.state_dict()})
        self.count, self.means, self.squares = (
            tensors[f"policy.normaliser.{name}"] for name in ("count", "means", "squares")
        )
        self.learner = header["config"]["learner"]
        skills = header["skills"]
        self.pose_mean = torch.tensor(skills["mean"])
        self.pose_scale = torch.tensor(skills["scale"])
        self.columns = [column["name"] for column in skills["columns"]]
