"""The policies that `score.py` scores.

Each maps a frame, and whether it is an episode's first, to the actions to execute before it looks again.
"""

import os
from collections.abc import Callable
from pathlib import Path

import numpy
import torch
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.factory import make_pre_post_processors
from lerobot.policies.utils import prepare_observation_for_inference
from lerobot_robot_so101_sim.episode import SENTENCE
from lerobot_robot_so101_sim.joints import Array
from openpi_client.websocket_client_policy import WebsocketClientPolicy

Policy = Callable[[dict[str, Array], bool], Array]

LOOPBACK = "127.0.0.1"


def served_policy(port: int, api_key: str | None) -> Policy:
    # The client would otherwise send even the loopback's traffic to a proxy that the environment names.
    os.environ["no_proxy"] = LOOPBACK
    client = WebsocketClientPolicy(LOOPBACK, port, api_key)

    def chunk(frame: dict[str, Array], is_first: bool) -> Array:
        return numpy.asarray(client.infer({**frame, "prompt": SENTENCE, "reset": is_first})["actions"])

    return chunk


def act_policy(folder: Path) -> Policy:
    policy = ACTPolicy.from_pretrained(folder)
    before, after = make_pre_post_processors(policy.config, pretrained_path=folder)
    device = torch.device(policy.config.device)

    def chunk(frame: dict[str, Array], _: bool) -> Array:
        """Returns what `select_action` would put in its empty queue."""
        batch = before(prepare_observation_for_inference(dict(frame), device, SENTENCE))
        return after(policy.predict_action_chunk(batch)[0, : policy.config.n_action_steps]).numpy()

    return chunk
