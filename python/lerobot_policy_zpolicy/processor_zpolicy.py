"""The steps around the policy. None normalises, since zpolicy takes and gives the robot's own units."""

from typing import Any

from lerobot.processor import AddBatchDimensionProcessorStep, RenameObservationsProcessorStep
from lerobot.processor.factory import make_policy_processor_pipelines

from .configuration_zpolicy import ZPolicyConfig


def make_zpolicy_pre_post_processors(
    config: ZPolicyConfig, preprocessor_overrides: dict[str, Any] | None = None, **_: Any
) -> tuple[Any, Any]:
    renaming = (preprocessor_overrides or {}).get("rename_observations_processor", {})
    steps = [RenameObservationsProcessorStep(**renaming), AddBatchDimensionProcessorStep()]
    return make_policy_processor_pipelines(steps, [])


# LeRobot would otherwise look for saved processors in the run's folder.
make_zpolicy_pre_post_processors_from_pretrained = make_zpolicy_pre_post_processors
