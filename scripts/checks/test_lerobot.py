"""Tests the policy plugin, the converter and `gym:lerobot/TYPE` against the real LeRobot.

Run it with a Python that has zpolicy, python/lerobot_policy_zpolicy and scripts/robot installed, and with
SO101_MODEL set. ZPOLICY may name the program. Every robot here is simulated.
"""

import json
import os
import pty
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import torch
import zpolicy
from lerobot.datasets import LeRobotDataset
from lerobot.policies import make_pre_post_processors, prepare_observation_for_inference
from lerobot.robots import RobotConfig
from lerobot.teleoperators import TeleopEvents
from lerobot.utils.feature_utils import hw_to_dataset_features
from lerobot_policy_zpolicy import ZPolicyConfig, writing
from lerobot_policy_zpolicy.convert import convert
from lerobot_policy_zpolicy.modeling_zpolicy import ZPolicyPolicy
from lerobot_robot_so101_sim import SO101Sim, SO101SimConfig
from lerobot_robot_so101_sim.episode import PICTURES, STATE, as_frame
from lerobot_robot_so101_sim.joints import KEYS, in_order, named

ROOT = Path(__file__).parents[2]
PROGRAM = os.environ.get("ZPOLICY", str(ROOT / "target/release/zpolicy"))
SENTENCES = ("turn left", "turn right")
QUICK = "skills.steps=30 skills.encoder_steps=5 skills.backbone=none task.image_size=64"
OWN = os.environ | {"ZPOLICY_PYTHON": sys.executable, "HF_HUB_OFFLINE": "1"}

sys.path += [str(ROOT / "sim/src/gym/python"), str(ROOT / "sim/src/worker")]
from zpolicy_lerobot import RobotEnv, make_lerobot  # noqa: E402
from zpolicy_worker import UnusableError  # noqa: E402


def succeed(folder, *command):
    done = subprocess.run(list(map(str, command)), cwd=folder, env=OWN, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def program(folder, words):
    return succeed(folder, PROGRAM, *words.split())


def lerobot(folder, name, words):
    succeed(folder, sys.executable, "-m", f"lerobot.scripts.lerobot_{name}", *words.split())


@pytest.fixture(scope="module")
def robot():
    with SO101Sim(SO101SimConfig()) as connected:
        yield connected


@pytest.fixture(scope="module")
def data(tmp_path_factory, robot):
    """The arm turns as it is told. Pictures are slow to draw, so an episode repeats its first."""
    folder = tmp_path_factory.mktemp("data") / "turns"
    features = hw_to_dataset_features(robot.action_features, "action")
    features |= hw_to_dataset_features(robot.observation_features, "observation")
    data_set = LeRobotDataset.create(
        "local/turns",
        30,
        features,
        folder,
        "so_follower",
        streaming_encoding=True,
        encoder_drop_on_full=False,
    )
    for seed in range(4):
        robot.reset(seed)
        first = robot.get_observation()
        for step in range(45):
            action = in_order(first) + np.float32([(-1) ** seed * 0.5, 0.1, -0.2, -0.1, 0.3, 0.2]) * step
            frame = as_frame(first | robot.read_joints())
            data_set.add_frame(frame | {"action": action, "task": SENTENCES[seed % 2]})
            robot.send_action(named(action))
        data_set.save_episode()
    data_set.finalize()
    return folder


@pytest.fixture(scope="module")
def run(data):
    program(data.parent, f"train {data} --out run {QUICK}")
    return data.parent / "run"


@pytest.fixture(scope="module")
def frames(robot):
    found = []
    for seed in (10, 11):
        robot.reset(seed)
        found.append(as_frame(robot.get_observation()))
    return found


def batch_of(frames, sentences=SENTENCES):
    rows = [prepare_observation_for_inference(dict(frame), torch.device("cpu")) for frame in frames]
    return {key: torch.cat([row[key] for row in rows]) for key in frames[0]} | {"task": list(sentences)}


def own_actions(run, frame, sentence, steps):
    policy = zpolicy.Policy(run)
    policy.instruct(sentence)
    return [policy.act(frame) for _ in range(steps)]


def test_each_row_of_a_batch_acts_exactly_as_zpolicy_does(run, frames):
    policy = ZPolicyPolicy.from_pretrained(run)
    before, after = make_pre_post_processors(policy.config, pretrained_path=run)
    steps = policy.config.chunk_size + 2
    expected = np.array([own_actions(run, *pair, steps) for pair in zip(frames, SENTENCES, strict=True)])
    batch = before(batch_of(frames))
    actions = torch.stack([after(policy.select_action(batch)) for _ in range(steps)], dim=1)
    assert np.array_equal(actions, expected)
    policy.reset()
    assert np.array_equal(policy.predict_action_chunk(batch), expected[:, :-2])
    policy.reset()
    assert not np.array_equal(
        policy.predict_action_chunk(batch_of(frames, SENTENCES[::-1])), expected[:, :-2]
    )


def test_a_batch_that_does_not_fit_is_refused(run, frames):
    policy = ZPolicyPolicy.from_pretrained(run)
    batch = batch_of(frames)
    wrist = PICTURES["wrist"]
    faults = {
        "--rename_map": {key: part for key, part in batch.items() if key != wrist},
        "not normalised": batch | {wrist: batch[wrist] - 0.5},
        "gripper.pos": batch | {STATE: batch[STATE][:, :5]},
        "--task": batch | {"task": ""},
    }
    for fix, faulty in faults.items():
        with pytest.raises(ValueError, match=fix):
            policy.select_action(faulty)
    with pytest.raises(ValueError, match="reset"):
        policy.select_action(batch_of(frames[:1], SENTENCES[:1]))


@RobotConfig.register_subclass("stand_in")
@dataclass
class StandInConfig(SO101SimConfig):
    joints: tuple[str, ...] = KEYS
    pictures: tuple[str, ...] = tuple(PICTURES)
    calibrated: bool = True


class StandIn(SO101Sim):
    """It is simulated too, but its type does not say so."""

    latest = None

    def __init__(self, config):
        super().__init__(config)
        StandIn.latest = self

    @property
    def action_features(self):
        return dict.fromkeys(self.config.joints, float)

    @property
    def observation_features(self):
        return self.action_features | dict.fromkeys(self.config.pictures, (240, 320, 3))

    @property
    def is_calibrated(self):
        return self.config.calibrated

    def connect(self, calibrate=True):
        assert not calibrate
        super().connect()


def loaded_by_rollout(run, robot, **flags):
    from lerobot.rollout import RolloutConfig

    cfg = RolloutConfig(robot=robot, policy=ZPolicyConfig(run=run), **flags)
    return ZPolicyPolicy.from_pretrained(run, config=cfg.policy)


def test_only_a_real_robot_is_driven_in_real_time(run):
    assert loaded_by_rollout(run, StandInConfig()).realtime
    assert not loaded_by_rollout(run, SO101SimConfig()).realtime
    assert not ZPolicyPolicy.from_pretrained(run).realtime


def test_a_robot_that_does_not_fit_is_refused(run):
    with pytest.raises(ValueError, match="--fps=30"):
        loaded_by_rollout(run, StandInConfig(), fps=15)
    with pytest.raises(ValueError, match="the robot has .*claw.pos"):
        loaded_by_rollout(run, StandInConfig(joints=(*KEYS[:5], "claw.pos")))
    other = StandInConfig(joints=KEYS[::-1], pictures=("top", "wrist"))
    with pytest.raises(ValueError, match="looks at observation.images.front"):
        loaded_by_rollout(run, other)
    policy = loaded_by_rollout(run, other, rename_map={"observation.images.top": PICTURES["front"]})
    assert policy.config.action_feature_names == list(KEYS)


def test_training_is_refused(run):
    for attempt in (ZPolicyConfig, ZPolicyConfig(run=run).get_optimizer_preset):
        with pytest.raises((zpolicy.Error, NotImplementedError), match="zpolicy train DATA"):
            attempt()


def test_lerobot_rollout_sends_zpolicys_actions(run, robot, tmp_path):
    lerobot(
        tmp_path,
        "rollout",
        f"--policy.type=zpolicy --policy.run={run} --robot.type=so101_sim --task=left --play_sounds=false "
        "--strategy.type=episodic --dataset.repo_id=local/rollout_turn --dataset.root=kept "
        "--dataset.push_to_hub=false --dataset.num_episodes=1 --dataset.episode_time_s=2",
    )
    sent = np.array(LeRobotDataset("local/kept", tmp_path / "kept").hf_dataset["action"])[:15]
    robot.reset(0)
    assert len(sent) > 1
    assert np.array_equal(sent, own_actions(run, as_frame(robot.get_observation()), "left", len(sent)))


def test_lerobot_eval_runs_a_batch(run, tmp_path):
    lerobot(
        tmp_path,
        "eval",
        f"--policy.type=zpolicy --policy.run={run} --output_dir=out --env.type=so101_sim --env.look_every=15 "
        "--env.discover_packages_path=lerobot_robot_so101_sim --eval.use_async_envs=false "
        "--env.instruction=left --eval.n_episodes=2 --eval.batch_size=2 --eval.max_episode_steps=20",
    )
    assert json.loads((tmp_path / "out/eval_info.json").read_text())["overall"]["n_episodes"] == 2


@pytest.fixture(scope="module")
def lift(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lift")
    program(folder, "demos record --agent scripted task.name=sawyer-lift --episodes 2 --out lift.hdf5")
    return folder / "lift.hdf5"


def joined(recording, name):
    with h5py.File(recording) as file:
        return np.concatenate([demo[name][:] for demo in file["data"].values()])


def test_a_built_in_tasks_recording_keeps_its_values(lift, tmp_path):
    (tmp_path / "out").mkdir()
    succeed(tmp_path, sys.executable, "-m", "lerobot_policy_zpolicy.convert", lift, "out")
    data_set = LeRobotDataset("local/out", tmp_path / "out")
    rows = data_set.hf_dataset
    assert (data_set.fps, data_set.num_episodes) == (10, 2)
    assert np.array_equal(rows["action"], joined(lift, "actions"))
    assert np.array_equal(rows["next.reward"], joined(lift, "rewards"))
    assert np.array_equal(rows["next.success"], joined(lift, "dones"))
    for name, column in zip(data_set.features[STATE]["names"], np.array(rows[STATE]).T, strict=True):
        part, index = name.split(".")
        assert np.array_equal(column, joined(lift, f"obs/{part}")[:, int(index)])
    assert "2 succeed" in program(tmp_path, "demos inspect out")
    assert "scripted agent" in (tmp_path / "out/README.md").read_text()


def test_a_gymnasium_recording_keeps_its_pictures(data, tmp_path):
    task = "task.name=gym:lerobot_robot_so101_sim.env:make task.horizon=6 task.image_size=96"
    program(tmp_path, f"demos record --agent random {task} --episodes 2 --keep-failures --out arm.hdf5")
    recording = tmp_path / "arm.hdf5"
    convert(recording, tmp_path / "out", like=data, task="wave")
    data_set = LeRobotDataset("local/out", tmp_path / "out")
    rows = [data_set[index] for index in range(12)]
    assert data_set.features[STATE]["names"] == data_set.features["action"]["names"] == list(KEYS)
    assert {row["task"] for row in rows} == {"wave"}
    assert np.array_equal([row["action"] for row in rows], joined(recording, "actions"))
    assert np.array_equal([row[STATE] for row in rows], joined(recording, f"obs/{STATE}"))
    for key in PICTURES.values():
        decoded = np.array([row[key] for row in rows]).transpose(0, 2, 3, 1) * 255
        # A video is lossy.
        assert abs(decoded - joined(recording, f"obs/{key}")).mean() < 4
    report = program(tmp_path, "demos inspect out")
    assert "30.00 Hz" in report and "gripper.pos" in report and "wave" in report


def test_sentences_odd_pictures_and_odd_rates_are_carried_over(lift, tmp_path):
    recording = tmp_path / "odd.hdf5"
    with h5py.File(lift) as file:
        episodes = [
            {name: demo[name][:] for name in ("actions", "rewards", "dones")}
            for demo in file["data"].values()
        ]
    with h5py.File(recording, "w") as file:
        file.create_group("data").attrs["env_args"] = json.dumps(
            {"env_name": "odd", "rate_hz": 12.5, "zpolicy_format": 4}
        )
        for number, (arrays, sentence) in enumerate(zip(episodes, SENTENCES, strict=True)):
            demo = file.create_group(f"data/demo_{number}")
            demo.update(arrays | {"obs/pixels": np.full((len(arrays["dones"]), 21, 15, 1), 90, np.uint8)})
            demo.attrs["instruction"] = sentence
    with pytest.raises(ValueError, match="--fps 12"):
        convert(recording, tmp_path / "out")
    convert(recording, tmp_path / "out", fps=12)
    data_set = LeRobotDataset("local/out", tmp_path / "out")
    last = data_set[len(data_set) - 1]
    assert (data_set[0]["task"], last["task"]) == SENTENCES
    assert last["observation.image"].shape == (3, 21, 15)
    assert abs(last["observation.image"] * 255 - 90).max() < 0.01


def test_the_converter_overwrites_nothing_and_leaves_nothing(lift, data, tmp_path, monkeypatch):
    mine = tmp_path / "mine.txt"
    mine.write_text("mine")
    for out in (tmp_path, mine):
        with pytest.raises(ValueError, match="exists already"):
            convert(lift, out)
    with pytest.raises(ValueError, match="no recording"):
        convert(mine, tmp_path / "out")
    with pytest.raises(ValueError, match="same robot"):
        convert(lift, tmp_path / "out", like=data)

    def fail(_):
        raise OSError("the disk is full")

    monkeypatch.setattr(writing.LeRobotDataset, "save_episode", fail)
    with pytest.raises(OSError, match="full"):
        convert(lift, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [mine]
    assert mine.read_text() == "mine"


def test_the_environment_observes_what_a_data_set_holds(robot):
    env = make_lerobot("so101_sim", {"id": "arm", "fps": 20, "seconds": 0.1})
    assert env.metadata["real"] and (env.control_hz, env.max_episode_steps) == (20, 2)
    frame, _ = env.reset()
    robot.reset(0)
    expected = as_frame(robot.get_observation())
    assert frame.keys() == expected.keys() and frame in env.observation_space
    assert np.array_equal(frame[STATE], expected[STATE]) and env.robot.desk.data.time == 0
    assert env.step(frame[STATE] + 5)[1:] == (0, False, False, {})
    later, _, _, is_truncated, _ = env.step(frame[STATE] + 5)
    assert is_truncated and (later[STATE] > frame[STATE]).all()
    with pytest.raises(UnusableError, match="not sent"):
        env.step(frame[STATE] * np.nan)
    env.close()
    assert not env.robot.is_connected


def test_dotted_arguments_become_lerobots_settings():
    from zpolicy_lerobot import decoded, nested, register_devices

    register_devices()
    camera = {"type": "opencv", "index_or_path": 0, "width": 640, "height": 480, "fps": 30}
    chosen = {"type": "so101_follower", "port": "unused", "id": 7}
    chosen |= {f"cameras.front.{name}": value for name, value in camera.items()}
    config = decoded(RobotConfig, "robot type", nested(chosen))
    assert (config.id, config.cameras["front"].width, config.cameras["front"].index_or_path) == ("7", 640, 0)


@pytest.mark.parametrize(
    ("kind", "chosen", "fix"),
    [
        ("so102", {}, "choose from .*so101_follower"),
        ("so101_sim", {"prot": "x"}, "prot"),
        ("so101_sim", {"fps": 0}, "above 0"),
        ("so101_sim", {"id": "a", "id.b": 1}, "overlaps"),
        ("so101_sim", {"teleop.port": "x"}, "teleop.type.*so101_leader"),
        (
            "stand_in",
            {"id": "arm", "calibrated": False},
            "lerobot-calibrate --robot.type=stand_in --robot.id=arm",
        ),
    ],
)
def test_bad_arguments_are_refused(kind, chosen, fix):
    with pytest.raises(UnusableError, match=fix):
        make_lerobot(kind, chosen)
    assert StandIn.latest is None or not StandIn.latest.is_connected


def leader(names=KEYS, **more):
    """It is far from the follower, as one that lies on the desk is."""
    arm = SimpleNamespace(pose=np.full(6, -70.0), is_connected=False, is_calibrated=True, **more)
    arm.action_features = dict.fromkeys(names, float)
    arm.connect = lambda calibrate: setattr(arm, "is_connected", True)
    arm.disconnect = lambda: setattr(arm, "is_connected", False)
    arm.get_action = lambda: named(arm.pose)
    return arm


def blind_env(arm):
    follower = SO101Sim(SO101SimConfig())
    follower.read_camera = lambda _: np.zeros((240, 320, 3), np.uint8)
    return RobotEnv(follower, arm, fps=30, seconds=30, takeover=2)


def test_a_leader_takes_over_and_hands_back_without_a_jump():
    arm = leader()
    env = blind_env(arm)
    start = env.reset()[0][STATE]
    taken = []
    for step in range(110):
        # It trembles, turns by 24, and rests.
        arm.pose[0] += 3 if 10 <= step < 18 else 0
        arm.pose[1] += 0.5 * (-1) ** step
        taken.append(env.step(start)[4].get("intervene_action"))
    assert all(action is None for action in taken[:10] + taken[80:])
    assert all(action is not None for action in taken[10:70])
    assert taken[46][0] == pytest.approx(start[0] + 24)
    sent = np.array([start if action is None else action for action in taken])
    assert abs(np.diff(sent, axis=0)).max() < 3.001
    env.close()
    assert not arm.is_connected


def test_a_leaders_glitch_or_a_blocked_joint_moves_the_target_little():
    arm = leader()
    env = blind_env(arm)
    start = env.reset()[0][STATE]
    arm.pose[4] += 360
    assert abs(env.step(start)[4]["intervene_action"] - start).max() == pytest.approx(6)
    for _ in range(50):
        arm.pose[5] -= 5
        frame, *_, info = env.step(start)
    assert info["intervene_action"][5] > frame[STATE][5] - 31
    env.close()


def test_a_teleoperators_own_event_decides():
    events = {TeleopEvents.IS_INTERVENTION: False}
    arm = leader(get_teleop_events=lambda: events)
    env = blind_env(arm)
    start = env.reset()[0][STATE]
    arm.pose += 20
    assert env.step(start)[4] == {}
    events[TeleopEvents.IS_INTERVENTION] = True
    arm.pose += 1
    assert env.step(start - 9)[4]["intervene_action"] == pytest.approx(start + 1)
    env.close()
    with pytest.raises(UnusableError, match="this robot's leader"):
        blind_env(leader(("delta_x", "delta_y", "delta_z")))


def test_zpolicy_drives_the_robot_and_a_person_judges(run, tmp_path):
    task = os.environ.get("ZPOLICY_ROBOT_TASK", "gym:lerobot/so101_sim")
    words = [f"task.name={task}", "task.arguments=id=arm,seconds=0.5", "task.instruction=left"]
    keyboard, terminal = pty.openpty()
    command = [PROGRAM, "eval", str(run), *words, "--episodes", "1", "--json"]
    pipes = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, env=OWN, text=True, **pipes) as process:
        said = []
        for line in process.stderr:
            said.append(line)
            if "press Enter" in line:
                # One starts the episode, and the other calls it a success.
                os.write(keyboard, b"\n\n")
        assert process.wait() == 0, "".join(said)
        assert json.loads(process.stdout.read())["success"] == 1
    os.close(keyboard)
    os.close(terminal)
