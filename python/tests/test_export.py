"""ONNX Runtime acts as `Policy` does, over whole episodes."""

import json

import gymnasium
import numpy as np
import onnxruntime
import pytest
import zpolicy
from conftest import ARM, command, record, refusal
from slider import Slider
from zpolicy.gym import TaskEnv

BRIEF = """skills.steps=60 skills.prior_steps=10 skills.scripted=4 skills.width=16 policy.width=16
    train.episodes=8 eval.episodes=1 train.validation_episodes=1 train.pictures=false
    train.score_on_exact=false learner.batch=4 learner.learning_rate=0.01"""
REACH = "baxter-reach task.horizon=60"
PIXELS = "sawyer-lift-pixels task.horizon=30 task.image_size=24 skills.encoder_steps=5"
PENDULUM = "gym:Pendulum-v1 task.horizon=60"


class Exported:
    def __init__(self, run, *settings):
        path = run / "policy.onnx"
        command("export", run, *settings, "--out", path)
        self.session = onnxruntime.InferenceSession(path)
        self.shapes = {given.name: given.shape for given in self.session.get_inputs()}
        self.memory = np.zeros(self.shapes["memory"], np.float32)

    def act(self, **parts):
        inputs = {name: parts[name] for name in self.shapes if name != "memory"}
        action, self.memory, self.held, stopped = self.session.run(None, inputs | {"memory": self.memory})
        return None if stopped else action


def compare(run, env, instruction=None):
    """Returns the steps that both took."""
    settings = {"task.instruction": instruction} if instruction else {}
    ours = zpolicy.Policy(run, settings, endless=True)
    theirs = Exported(run, *(f"{key}={value}" for key, value in settings.items()))
    observation, info = env.reset(seed=3)
    actions = []
    while len(actions) < 60:
        parts = observation if isinstance(observation, dict) else {"vector": observation}
        pose = info.get("pose")
        action = ours.act(observation, pose)
        vector = np.float32(parts.get("vector", parts.get("state")))
        exported = theirs.act(**parts | {"observation": vector, "pose": np.float32(pose)})
        if action is None or exported is None:
            assert action is exported
            break
        np.testing.assert_allclose(exported, action, atol=1e-4, rtol=0, err_msg=f"at step {len(actions)}")
        actions.append(action)
        is_discrete = isinstance(env.action_space, gymnasium.spaces.Discrete)
        observation, _, terminated, truncated, info = env.step(int(action[0]) if is_discrete else action)
        if terminated or truncated:
            break
    assert np.ptp(actions, axis=0).max() > 1e-3 or is_discrete
    return len(actions)


@pytest.mark.parametrize(
    "words",
    [
        f"{REACH} policy.layers=2 policy.octaves=2 policy.residual=0.2",
        f"{REACH} skills.decoder=mlp skills.min_length=2 policy.memory=3 policy.from_prior=true",
        f"{REACH} skills.decoder=dmp policy.auxiliary=inverse,time policy.separate_beliefs=true",
        f"{REACH} skills.decoder=vq policy.from_prior=true policy.recurrent=false",
        f"{REACH} skills.decoder=closed-loop skills.condition=history",
        f"{REACH} skills.decoder=flow learner.name=edit",
        f"{REACH} skills.decoder=vq learner.name=edit",
        f"{REACH} skills.decoder=mlp learner.name=edit",
        f"{REACH} skills.decoder=none",
        f"{ARM} task.horizon=60",
        f"{PIXELS} skills.encoder=keypoints",
        f"{PIXELS} skills.encoder=small skills.decoder=flow",
        f"{PIXELS} skills.encoder=none policy.encoder=impala",
        PENDULUM,
        f"{PENDULUM} skills.latency=0 skills.execute=2",
        "gym:CartPole-v1 skills.decoder=none",
    ],
)
def test_each_decoder_encoder_and_memory(words, tmp_path):
    task, *settings = words.split()
    command("train", task, *BRIEF.split(), *settings, "--out", tmp_path / "run")
    of_task = dict(word.split("=") for word in settings if word.startswith("task."))
    env = (
        gymnasium.make(task[4:])
        if task.startswith("gym:")
        else TaskEnv(task, settings={key: int(value) for key, value in of_task.items()})
    )
    assert compare(tmp_path / "run", env) >= 8


def test_it_stops_where_the_policy_does(tmp_path):
    stops = "policy.variable_nseg=true policy.first_stop_probability=0.9"
    command("train", *f"{REACH} {BRIEF} {stops}".split(), "--out", tmp_path / "run")
    assert compare(tmp_path / "run", TaskEnv("baxter-reach")) == 5


@pytest.mark.parametrize("language", ["attention", "lstm"])
def test_it_follows_the_sentence_that_it_is_exported_with(language, tmp_path):
    task = "gym:slider:Slider task.arguments=camera=false,told=true"
    command("train", *f"{task} {BRIEF} policy.language={language}".split(), "--out", tmp_path / "run")
    assert "Give it in task.instruction" in refusal("export", tmp_path / "run", "--out", tmp_path / "no.onnx")
    assert compare(tmp_path / "run", Slider(camera=False, told=True), "go left") == 30


def test_a_data_sets_policy_has_its_sentence_too(tmp_path):
    data = record(tmp_path / "told.hdf5", 10, "task.arguments=camera=false,told=true")
    command("train", data, "skills.steps=100", "skills.width=16", "--out", tmp_path / "run")
    assert compare(tmp_path / "run", Slider(camera=False, told=True), "go right") == 30


def test_a_backbone_and_its_guard_on_good_and_bad_observations(seeing_run):
    ours, theirs, env = zpolicy.Policy(seeing_run[0]), Exported(seeing_run[0]), Slider()
    assert json.loads(theirs.session.get_modelmeta().custom_metadata_map["action"]) == [
        "actions.0",
        "actions.1",
    ]
    observation = first = env.reset(seed=0)[0]
    holds = 0
    assert np.isnan(theirs.act(observation=first["state"] + 500, front=first["front"])).all()
    with pytest.warns(RuntimeWarning):
        for step in range(200):
            state, front = observation["state"], observation["front"]
            match step // 7:
                case 2:
                    state = state * np.nan
                case 5:
                    state = state + 500
                case 8:
                    front = front * 0
                case 12 | 13:
                    front = first["front"]
                case 20:
                    state = -20 * np.sign(state)
                case 24 | 25:
                    state = first["state"]
            action = ours.act({"state": state, "front": front})
            np.testing.assert_allclose(theirs.act(observation=state, front=front), action, atol=1e-4, rtol=0)
            assert theirs.held == (ours.held is not None), step
            holds += theirs.held
            observation, *_ = env.step(action)
    assert 20 < holds < 80


def test_a_search_is_refused_by_name_and_no_file_is_lost(tmp_path):
    command("train", *f"{REACH} {BRIEF} skills.space=hands".split(), "--out", tmp_path / "run")
    assert "inverse kinematics" in refusal("export", tmp_path / "run", "--out", tmp_path / "no.onnx")
    (tmp_path / "mine.onnx").write_text("mine")
    assert "already exists" in refusal("export", tmp_path / "run", "--out", tmp_path / "mine.onnx")
    assert not (tmp_path / "no.onnx").exists()
