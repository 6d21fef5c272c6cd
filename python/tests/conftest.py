import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import zpolicy

HERE = Path(__file__).parent
ARM = Path(__file__).parents[2] / "examples/arm/reach.toml"
BRIEF = {
    "skills.steps": 200,
    "skills.prior_steps": 5,
    "skills.scripted": 20,
    "eval.episodes": 4,
    "train.episodes": 64,
    "train.validation_episodes": 4,
    "train.pictures": False,
}


def words_of(*words):
    """The command that the wheel installs."""
    return [Path(sys.executable).with_name("zpolicy"), *map(str, words)]


def command(*words):
    done = subprocess.run(words_of(*words, "--json"), capture_output=True, cwd=HERE)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refusal(*words):
    done = subprocess.run(
        words_of(*words), capture_output=True, text=True, cwd=HERE, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 1 and "panicked" not in done.stderr, done.stderr
    return done.stderr


def record(path, episodes, *settings):
    command(
        "demos",
        "record",
        "--agent",
        "scripted",
        "task.name=gym:slider:Slider",
        *settings,
        "--episodes",
        episodes,
        "--out",
        path,
    )
    return path


def write_backbone(folder):
    """Writes a ResNet of one block a stage, with random weights."""
    random = np.random.default_rng(0)
    layers = {"conv1": (64, 3, 7), "layer1.0.conv1": (64, 64, 3), "layer1.0.conv2": (64, 64, 3)}
    layers |= {
        "layer2.0.conv1": (128, 64, 3),
        "layer2.0.conv2": (128, 128, 3),
        "layer2.0.downsample.0": (128, 64, 1),
    }
    header, data = {}, b""
    for name, (outputs, inputs, side) in layers.items():
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        tensors = {f"{name}.weight": random.normal(0, 1 / side / inputs**0.5, (outputs, inputs, side, side))}
        tensors |= {f"{norm}.{part}": np.ones(outputs) for part in ("weight", "running_var")}
        tensors |= {f"{norm}.{part}": np.zeros(outputs) for part in ("bias", "running_mean")}
        for key, tensor in tensors.items():
            offsets = [len(data), len(data := data + tensor.astype("<f4").tobytes())]
            header[key] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    return folder


@pytest.fixture(scope="session")
def seeing_run(tmp_path_factory):
    """A run on the slider's data alone, and its summary."""
    folder = tmp_path_factory.mktemp("seeing")
    data = record(folder / "slides.hdf5", 60, "task.cameras=front", "task.image_size=48")
    settings = "task.image_size=48 skills.steps=4000 skills.width=64"
    settings += " skills.encoder_steps=1000 skills.encoder_features=16"
    backbone = f"skills.backbone_folder={write_backbone(folder)}"
    return folder / "run", command("train", data, backbone, *settings.split(), "--out", folder / "run")


@pytest.fixture(scope="session")
def reach_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "a 'run' = é"
    zpolicy.train("baxter-reach", BRIEF, out=run)
    return run
