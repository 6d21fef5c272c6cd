"""Run it through check_benchmarks.sh."""

import json

import h5py
from running import result, run

TASK = "gym:metaworld/pick-place-v3"


def test_the_expert_succeeds_and_no_two_episodes_of_any_split_share_a_goal(tmp_path):
    goals = set()
    for split in ("val", "test"):
        words = f"eval --agent scripted task.name={TASK} task.reward=sparse --split {split} --episodes 6"
        score = result(tmp_path, f"{words} --record {split}.hdf5")
        assert score["success"] == score["return"] == 1 and score["env_steps"] < 6 * 100
        with h5py.File(tmp_path / f"{split}.hdf5") as file:
            goals |= {tuple(episode["obs/observation"][0, -3:]) for episode in file["data"].values()}
    assert len(goals) == 12


def test_a_set_gets_demonstrations_of_each_task(tmp_path):
    config = result(tmp_path, "config gym:metaworld/MT10")
    assert (len(config["task"]["set"]), config["skills"]["scripted"], config["recipe"]) == (9, 100, "demos")
    brief = "skills.scripted=4 skills.steps=10 train.episodes=4 task.horizon=100 train.pictures=false"
    few = "eval.episodes=2 train.validation_episodes=2"
    done = run(tmp_path, f"train {TASK} task.set=gym:metaworld/reach-v3 {brief} {few} --out run")
    assert "holds 4 demonstrations" in done.stderr and json.loads(done.stdout)["episodes"] == 4, done.stderr


def test_a_misspelt_task_gets_the_nearest(tmp_path):
    assert f"Did you mean {TASK}?" in run(tmp_path, "task check gym:metaworld/pick-plaec").stderr
