"""Runs the inputs under ../shared/cases. Each has a quirk of users' own data, robots or environments.

Usage: ZPOLICY_PYTHON=.venv/bin/python .venv/bin/pytest scripts/checks/test_shared_cases.py
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
CASES = CHECKOUT.parent / "shared/cases"
PROGRAM = os.environ.get("ZPOLICY", CHECKOUT / "target/release/zpolicy")

BRIEF = "train.episodes=0 eval.episodes=2 train.validation_episodes=2 --threads 1 --out OUT/run"
FLAT = f"skills.decoder=none {BRIEF}"
CLONED = f"skills.steps=200 skills.length=4 skills.execute=2 {BRIEF}"
HELD = "skills.steps=300 train.episodes=0 --out OUT/run"
FILMED = (
    "train gym:lamp:make skills.demos=demos demos.observations=ignore task.cameras=front task.image_size=16 "
    "skills.encoder=small skills.encoder_targets=observation.state.0 skills.encoder_steps=200 "
    f"skills.steps=300 skills.length=2 skills.execute=1 skills.shift=0 {BRIEF} eval.episodes=20"
).replace(" eval.episodes=2 ", " ")
INSPECT = "demos inspect ."
PRETRAIN = "skills pretrain . skills.steps=5 skills.prior_steps=0 --threads 1 --out OUT/s.safetensors"


def drafted(model):
    return f"task new {model} --out OUT/t.toml && task check OUT/t.toml"


def count(found, role):
    return found["roles"].count(role)


def has_no_flags(found):
    is_flag = any("is_" in name or "start" in name for name in found["columns"])
    return found["rows"] == [30, 20, 25] and not is_flag


RIGHT = [
    ("contract", f"train gym:robots:Arm skills.demos=two-arms {HELD}", lambda found: found["return"] > -0.1),
    (
        "contract",
        f"train gym:robots:InDegrees skills.demos=degrees demos.degrees=true {HELD}",
        lambda found: found["return"] > -0.1,
    ),
    (
        "contract",
        "train gym:robots:Cue skills.demos=alternating.npz learner.name=bc skills.decoder=none "
        "train.episodes=64 --out OUT/run",
        lambda found: found["success"] == 1,
    ),
    ("success-dict", f"train gym:stacker:Env {FLAT}", lambda found: found["success"] == 0),
    (
        "steady-action",
        f"train gym:presser:Env skills.demos=demos.npz {CLONED}",
        lambda found: abs(found["return"] - 14) < 1,
    ),
    ("video-trimmed", FILMED, lambda found: found["return"] > -0.25),
    ("video-faster", FILMED, lambda found: found["return"] > -0.25),
    (
        "discrete-start",
        f"train gym:gears:Env skills.demos=demos {CLONED}",
        lambda found: found["return"] >= 18,
    ),
    (
        "integer-box",
        "eval --agent random task.name=gym:notches:Env --threads 1 --out OUT/eval",
        lambda found: found["return"] > 3,
    ),
    (
        "own-time-limit",
        f"train gym:marathon:Env task.horizon=1200 {FLAT}",
        lambda found: (found["return"], found["success"]) == (1200, 1),
    ),
    ("two-grippers", drafted("scene.xml"), lambda found: len(found["actions"]) == 10),
    ("flange-site", drafted("scene.xml"), lambda found: not found["problems"]),
    (
        "urdf-mimic",
        drafted("robot.urdf"),
        lambda found: len(found["actions"]) == 3 and "counterweight" not in found["actions"],
    ),
    (
        "umi-zarr",
        "demos inspect cups.zarr.zip demos.rate_hz=10 demos.gripper_open=0.08",
        lambda found: len(found["learned"]) == 8 and count(found, "hand") == 7,
    ),
    ("episode-starts", INSPECT, has_no_flags),
    ("rlds-flags", INSPECT, has_no_flags),
    (
        "imitation-npz",
        INSPECT,
        lambda found: found["returns"] == [-30, -20, -25] and count(found, "observation") == 3,
    ),
    ("minari-jpeg", INSPECT, lambda found: found["pictures"] == ["observations/image"]),
    ("aloha-jpeg", INSPECT, lambda found: (len(found["pictures"]), len(found["columns"])) == (2, 42)),
    ("lerobot-annotation", INSPECT, lambda found: count(found, "action") == 3),
    ("robomimic-action-dict", INSPECT, lambda found: found["learned"] == [f"actions.{n}" for n in range(7)]),
    ("lerobot-cartesian", INSPECT, lambda found: count(found, "joint") == 0),
    ("lerobot-state-key", INSPECT, lambda found: count(found, "joint") == 3),
    (
        "leader-names",
        f"{INSPECT} demos.degrees=true",
        lambda found: all(abs(end) < 2 for ends in found["ranges"] for end in ends),
    ),
    ("libero", INSPECT, lambda found: found["instructions"] == ["put the mug on the shelf"]),
    ("array-reward", f"train gym:cart:Env {FLAT}", lambda found: found["return"] == 4),
    ("old-api", f"train gym:legacy:Env {FLAT}", lambda found: found["return"] == 8),
    (
        "urdf-package",
        drafted("stick_description/urdf/robot.urdf"),
        lambda found: found["actions"] == ["swing", "bend"],
    ),
    ("inherited-range", drafted("scene.xml"), lambda found: not found["problems"]),
    (
        "ros2-db3",
        INSPECT,
        lambda found: (found["rows"], found["rate_hz"], len(found["learned"])) == ([60], 50, 3),
    ),
    ("ros2-wheels", PRETRAIN, lambda found: found["columns"]),
    (
        "ogbench-npz",
        PRETRAIN,
        lambda found: [column["role"] for column in found["columns"]] == ["action"] * 2,
    ),
    (
        "discrete-observation",
        f"train gym:cells:Env skills.demos=demos {CLONED}",
        lambda found: found["return"] >= 18,
    ),
    ("locked-action", f"train gym:planar:Env {FLAT}", lambda found: found["return"] == 8),
    ("curves-by-task", "plot . --out OUT/curves.png", lambda found: len(found["curves"]) == 4),
    ("old-gym-spaces", f"train gym:classic:Env {FLAT}", lambda found: found["return"] == 8),
    (
        "servo-ticks",
        INSPECT,
        lambda found: ["raw servo counts" in warning for warning in found["warnings"]] == [True],
    ),
]

REFUSED = [
    (
        "contract",
        f"train gym:robots:Understated skills.demos=two-arms {HELD}",
        ["elbow", "task.action_limits"],
    ),
    ("contract", f"train gym:robots:Unsure {FLAT}", ["success", "nan"]),
    ("base-rub", drafted("scene.xml"), ["pedestal", "turret"]),
    ("depth-picture", f"train gym:sonar:Env {FLAT}", ["depth", "bound"]),
    ("rlds", INSPECT, ["rlds"]),
    ("lerobot-no-data", INSPECT, ["lerobot", "data"]),
]


def run(folder, commands, out):
    """Returns the result of the last of the commands, which must be the only one to fail."""
    settings = os.environ | {"XDG_STATE_HOME": str(out / "state"), "PYTHONDONTWRITEBYTECODE": "1"}
    place = CASES / folder if folder == "contract" else CASES / "field" / folder
    result = None
    for command in commands.split(" && "):
        assert result is None or result.returncode == 0, result.stderr
        words = [PROGRAM, *command.replace("OUT", str(out)).split(), "--json"]
        result = subprocess.run(words, cwd=place, env=settings, capture_output=True, text=True, check=False)
    return result


@pytest.mark.parametrize(("folder", "commands", "is_right"), RIGHT, ids=[case[0] for case in RIGHT])
def test_it_gives_its_right_value(folder, commands, is_right, tmp_path):
    result = run(folder, commands, tmp_path)
    assert result.returncode == 0, result.stderr
    assert is_right(json.loads(result.stdout)), result.stdout + result.stderr


@pytest.mark.parametrize(("folder", "commands", "words"), REFUSED, ids=[case[0] for case in REFUSED])
def test_it_is_refused_with_its_cause(folder, commands, words, tmp_path):
    result = run(folder, commands, tmp_path)
    said = (result.stdout + result.stderr).lower()
    assert result.returncode == 1 and "traceback" not in said, said
    assert all(word in said for word in words), said
