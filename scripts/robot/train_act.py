"""Trains LeRobot's ACT with lerobot-train's defaults, for a wall-clock time, and saves it for `score.py`."""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from lerobot.datasets.factory import resolve_delta_timestamps
from lerobot.datasets.lerobot_dataset import LeRobotDataset, LeRobotDatasetMetadata
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.factory import make_policy, make_pre_post_processors
from lerobot.utils.constants import IMAGENET_STATS
from lerobot.utils.random_utils import set_seed
from safetensors.torch import load_file

# These two are lerobot-train's defaults.
BATCH = 8
SEED = 1000
TIMM_RESNET = "timm/resnet18.a1_in1k"
LOG_EVERY_STEPS = 50


def open_data_set(folder: Path, config: ACTConfig) -> LeRobotDataset:
    name = f"local/{folder.name}"
    offsets = resolve_delta_timestamps(config, LeRobotDatasetMetadata(name, root=folder))
    data_set = LeRobotDataset(name, root=folder, delta_timestamps=offsets)
    for camera in data_set.meta.camera_keys:
        data_set.meta.stats[camera] |= {kind: torch.tensor(value) for kind, value in IMAGENET_STATS.items()}
    return data_set


def load_timm_weights(backbone: Any) -> None:
    """timm names its ResNet's weights as torchvision does."""
    weights = load_file(hf_hub_download(TIMM_RESNET, "model.safetensors"))
    backbone.load_state_dict({name: weights[name] for name in backbone.state_dict()})


def endless_batches(data_set: LeRobotDataset, workers: int) -> Iterator[dict[str, Any]]:
    loader = torch.utils.data.DataLoader(data_set, BATCH, shuffle=True, num_workers=workers)
    while True:
        yield from loader


def train(policy: Any, batches: Iterator[dict[str, Any]], seconds: float) -> dict[str, float]:
    preset = policy.config.get_optimizer_preset()
    optimizer = preset.build(policy.get_optim_params())
    policy.train()
    start = time.monotonic()
    steps = 0
    while True:
        loss, parts = policy(next(batches))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(policy.parameters(), preset.grad_clip_norm)
        optimizer.step()
        optimizer.zero_grad()
        steps += 1
        progress = {"steps": steps, "seconds": round(time.monotonic() - start, 1), **parts}
        if progress["seconds"] >= seconds:
            return progress
        if steps % LOG_EVERY_STEPS == 0:
            print(json.dumps(progress), file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of a LeRobot data set")
    parser.add_argument("out", type=Path, help="a folder that does not exist yet")
    parser.add_argument("--seconds", type=float, required=True, help="of training, without loading or saving")
    parser.add_argument("--timm", action="store_true", help=f"start from {TIMM_RESNET}, not torchvision's")
    parser.add_argument("--workers", type=int, default=0, help="processes that decode video")
    parser.add_argument("--seed", type=int, default=SEED)
    options = parser.parse_args()
    # LeRobot would seek a missing data set on the model hub.
    if not (options.data / "meta" / "info.json").is_file():
        parser.error(f"{options.data} is not a LeRobot data set")
    if options.out.exists():
        parser.error(f"{options.out} already exists")
    set_seed(options.seed)
    config = ACTConfig(push_to_hub=False)
    if options.timm:
        config.pretrained_backbone_weights = None
    data_set = open_data_set(options.data, config)
    policy = make_policy(config, data_set.meta)
    if options.timm:
        load_timm_weights(policy.model.backbone)
    before, after = make_pre_post_processors(config, dataset_stats=data_set.meta.stats)
    progress = train(policy, map(before, endless_batches(data_set, options.workers)), options.seconds)
    # The checkpoint holds the backbone, so loading it need not download one.
    config.pretrained_backbone_weights = None
    for part in (policy, before, after):
        part.save_pretrained(options.out)
    print(json.dumps(progress))


if __name__ == "__main__":
    main()
