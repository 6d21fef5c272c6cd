"""The policy's settings, as LeRobot's commands read them after `--policy.`."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import zpolicy
from lerobot.configs import FeatureType, PolicyFeature, PreTrainedConfig

from .layout import layout_of

NO_TRAINING = (
    "LeRobot cannot train a zpolicy. Run `zpolicy train DATA`, and give its folder to "
    "lerobot-rollout or lerobot-eval as --policy.run"
)


def _is_true_of_a_run(record: logging.LogRecord) -> bool:
    """Without a --policy.path, lerobot-eval warns that the weights are random."""
    return "random weights" not in record.getMessage()


@PreTrainedConfig.register_subclass("zpolicy")
@dataclass
class ZPolicyConfig(PreTrainedConfig):
    # A run's folder, or a checkpoint.
    run: Path | None = None
    # zpolicy's settings over the run's, such as '{"skills.max_speed": 1.0}'.
    settings: dict[str, Any] = field(default_factory=dict)
    # Whether each segment is computed while the one before it runs. By default, only on a real robot.
    realtime: bool | None = None
    # This is where LeRobot keeps its tensors. zpolicy reads them on the CPU.
    device: str | None = "cpu"
    push_to_hub: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.run is None:
            # LeRobot's parser would hide the words of a ValueError.
            raise zpolicy.Error(f"--policy.run is missing. {NO_TRAINING}")
        policy = self.load(realtime=False)
        self.layout = layout = layout_of(policy)
        # LeRobot loads a policy only if this is set.
        self.pretrained_path = self.run
        logging.getLogger("lerobot.configs.eval").addFilter(_is_true_of_a_run)
        # lerobot-rollout puts the robot's joints in this order.
        self.action_feature_names = layout.actions if layout.has_names else None
        self.chunk_size = policy.chunk
        self.input_features = {
            key: PolicyFeature(FeatureType.STATE, (len(names),)) for key, names in layout.vectors.items()
        }
        for key, camera in layout.pictures.items():
            height, width, channels = policy.cameras[camera]
            self.input_features[key] = PolicyFeature(FeatureType.VISUAL, (channels, height, width))
        self.output_features = {"action": PolicyFeature(FeatureType.ACTION, (len(layout.actions),))}

    def load(self, realtime: bool) -> zpolicy.Policy:
        """It is endless, since LeRobot decides when an episode is over."""
        return zpolicy.Policy(
            Path(self.run or "").expanduser(), self.settings, endless=True, realtime=realtime
        )

    def validate_features(self) -> None:
        """The features are the run's own."""

    def get_optimizer_preset(self) -> NoReturn:
        raise NotImplementedError(NO_TRAINING)

    def get_scheduler_preset(self) -> NoReturn:
        raise NotImplementedError(NO_TRAINING)

    @property
    def observation_delta_indices(self) -> None:
        return None

    @property
    def action_delta_indices(self) -> None:
        return None

    @property
    def reward_delta_indices(self) -> None:
        return None
