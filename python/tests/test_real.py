"""An environment that says that it is real."""

import json
import os
import pty
import signal
import subprocess
import time

import numpy as np
import pytest
from conftest import HERE, command, record, refusal, words_of
from slider import STEPS

REAL = "gym:slider:RealSlider"


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    data = record(
        tmp_path_factory.mktemp("real") / "slides.hdf5", 10, "task.arguments=camera=false", "task.rate_hz=50"
    )
    return (
        f"skills.demos={data}",
        "skills.steps=100",
        "skills.width=16",
        "skills.length=10",
        "task.end_on_success=false",
    )


@pytest.fixture
def log(tmp_path, monkeypatch):
    path = tmp_path / "log.jsonl"
    path.touch()
    monkeypatch.setenv("SLIDER_LOG", str(path))
    return lambda *kinds: [
        event for event in map(json.loads, path.read_text().splitlines()) if event[0] in kinds
    ]


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_it_is_opened_once_keeps_its_rate_and_runs_just_what_was_asked(settings, log, tmp_path):
    run = tmp_path / "run"
    summary = command("train", REAL, *settings, "train.episodes=3", "--out", run)
    assert [event[0] for event in log("open", "reset", "close")] == [
        "open",
        "reset",
        "reset",
        "reset",
        "close",
    ]
    assert len(log("step")) == summary["env_steps"] and summary["latest_episodes"] == 3
    assert np.diff([event[1] for event in log("step")[:10]]).sum() > 8 * 0.02

    assert command("train", "--resume", run, "train.episodes=4")["episodes"] == len(log("reset")) == 4
    assert command("eval", run, "--episodes", 2)["episodes"] == 2 and len(log("reset")) == 6
    assert (
        command("train", REAL, *settings, "train.episodes=0", "--out", tmp_path / "clone")["env_steps"] == 0
    )
    assert "with --episodes" in refusal("eval", run)
    assert "cannot be filmed" in refusal("replay", run, "--out", tmp_path / "film.gif")
    assert "say how long" in refusal("train", REAL, *settings, "--out", tmp_path / "no")
    assert "does not play at random" in refusal("train", REAL, "train.episodes=1", "--out", tmp_path / "no")
    assert len(log("reset")) == 6


def test_the_policy_goes_on_from_a_persons_correction_which_is_what_is_replayed(settings, log, tmp_path):
    command(
        "train", REAL, *settings, "task.arguments=pushed=true", "train.episodes=1", "--out", tmp_path / "run"
    )
    asked = np.array([event[2] for event in log("step")])
    assert abs(asked[0, 0]) < 5 and abs(asked[5, 0] - 9) < 2
    stored = max((tmp_path / "run/checkpoints").iterdir()).read_bytes()
    assert np.tile(np.float32([9, 0]), 5).tobytes() in stored


def test_it_holds_its_pose_while_a_reading_is_missing(settings, log, tmp_path):
    command(
        "train", REAL, *settings, "task.arguments=flaky=true", "train.episodes=1", "--out", tmp_path / "run"
    )
    asked = [event[2] for event in log("step")]
    assert len(asked) == STEPS and asked[0] != asked[1] != asked[-1] and asked[1:12] == [asked[1]] * 11
    assert "held, since state.1 is NaN" in (tmp_path / "run/log.txt").read_text()


def test_it_goes_on_from_the_skills_of_the_data_alone(settings, log, tmp_path):
    command("train", settings[0].partition("=")[2], *settings[1:4], "--out", tmp_path / "alone")
    skills = f"skills.file={tmp_path}/alone/skills.safetensors"
    command("train", REAL, settings[0], skills, "train.episodes=2", "--out", tmp_path / "run")
    assert "holds 10 demonstrations" in (tmp_path / "run/log.txt").read_text()


def test_a_person_starts_and_judges_episodes_by_key_and_ctrl_c_halts_the_robot(settings, log, tmp_path):
    words = "train", REAL, *settings, "task.arguments=judged=false", "train.episodes=5", "--out"
    assert "no person can" in refusal(*words, tmp_path / "alone")
    keys, terminal = pty.openpty()
    with subprocess.Popen(
        words_of(*words, tmp_path / "run"), stdin=terminal, stderr=subprocess.PIPE, text=True, cwd=HERE
    ) as program:
        for verdict in b"\n", b"f\n", None:
            assert any("press Enter" in line for line in program.stderr)
            steps = len(log("step"))
            time.sleep(0.1)
            assert len(log("step")) == steps
            os.write(keys, b"\n")
            wait_until(lambda steps=steps: len(log("step")) > steps + 1)
            if verdict:
                os.write(keys, verdict)
        wait_until(lambda: "episode 2" in (tmp_path / "run/log.txt").read_text())
        program.send_signal(signal.SIGINT)
        assert program.wait() == 130 and "--resume" in program.stderr.read()
    assert len(log("step")) - steps <= STEPS and len(log("reset")) == 4
    said = (tmp_path / "run/log.txt").read_text()
    assert "episode 1: success" in said and "episode 2: failure" in said
