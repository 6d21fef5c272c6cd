"""A zpolicy run as a LeRobot policy. LeRobot derives this file's name and the class's from the config's."""

from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import torch
import zpolicy
from lerobot.policies import PreTrainedPolicy
from numpy.typing import NDArray

from .batches import Observation, observations_in, sentences_in
from .command import check_command, drives_real_robot, running_command
from .configuration_zpolicy import NO_TRAINING, ZPolicyConfig


class ZPolicyPolicy(PreTrainedPolicy):
    config_class = ZPolicyConfig
    name = "zpolicy"

    def __init__(self, config: ZPolicyConfig, **_: Any) -> None:
        super().__init__(config)
        self.layout = config.layout
        command = running_command()
        if command is not None:
            check_command(command, self.layout)
        self.realtime = drives_real_robot(command) if config.realtime is None else config.realtime
        # Each environment has its own, since a policy remembers its episode.
        self.policies = [config.load(self.realtime)]
        # The size of this episode's batches, once it has begun.
        self.count: int | None = None

    @classmethod
    def from_pretrained(
        cls, pretrained_name_or_path: str | Path, *, config: ZPolicyConfig | None = None, **_: Any
    ) -> Self:
        """The path is a run's folder or a checkpoint. Nothing is downloaded."""
        return cls(config or ZPolicyConfig(run=Path(pretrained_name_or_path))).eval()

    def reset(self) -> None:
        for policy in self.policies:
            policy.reset()
        self.count = None

    def select_action(self, batch: dict[str, Any], **_: Any) -> torch.Tensor:
        """Returns [batch, action]."""
        return self._advance(batch, 1)[:, 0]

    def predict_action_chunk(self, batch: dict[str, Any], **_: Any) -> torch.Tensor:
        """Returns [batch, chunk_size, action], and goes on as if all of them were executed."""
        if self.realtime:
            raise ValueError(
                "in real time, actions come one by one. Call select_action, or set realtime=false"
            )
        return self._advance(batch, self.config.chunk_size)

    def _advance(self, batch: dict[str, Any], steps: int) -> torch.Tensor:
        observations = observations_in(batch, self.layout)
        policies = self._policies_for(len(observations))
        if policies[0].follows_instructions:
            for policy, sentence in zip(policies, sentences_in(batch, len(policies)), strict=True):
                policy.instruct(sentence)
        pairs = zip(policies, observations, strict=True)
        actions = [[_act(policy, observation) for _ in range(steps)] for policy, observation in pairs]
        return torch.from_numpy(np.array(actions))

    def _policies_for(self, count: int) -> list[zpolicy.Policy]:
        if self.count not in (None, count):
            raise ValueError(f"the batch had {self.count} rows, and now has {count}. Call reset() in between")
        self.count = count
        self.policies += [self.config.load(self.realtime) for _ in range(len(self.policies), count)]
        return self.policies[:count]

    def chunk_inference_spec(self) -> NoReturn:
        """LeRobot's asynchronous engines drop parts of chunks, which would undo the limits between them."""
        raise ValueError("zpolicy computes ahead and joins its segments itself.")

    def get_optim_params(self) -> NoReturn:
        raise NotImplementedError(NO_TRAINING)

    def forward(self, batch: dict[str, Any]) -> NoReturn:
        raise NotImplementedError(NO_TRAINING)

    def _save_pretrained(self, save_directory: Path) -> NoReturn:
        raise NotImplementedError(f"LeRobot cannot save a zpolicy. Copy {self.config.run} instead")


def _act(policy: zpolicy.Policy, observation: Observation) -> NDArray[np.float32]:
    action = policy.act(observation)
    if action is None:
        raise RuntimeError("the policy has stopped. Call reset() to begin another episode")
    return action
