"""Run it through check_benchmarks.sh."""

import h5py
import numpy as np
from running import result, run

BRIEF = "skills.scripted=8 train.pictures=false eval.episodes=1 train.validation_episodes=1 task.horizon=20"


def test_episodes_take_the_five_goals_in_turn_and_repeat(tmp_path):
    words = "eval --agent random task.name=gym:ogbench/puzzle-3x3-play-v0 task.horizon=2 --episodes 6"
    done = run(tmp_path, f"{words} --record a.hdf5")
    assert "starts differently" not in done.stderr
    score = result(tmp_path, f"{words} --record b.hdf5")
    assert [goal["episodes"] for goal in score["set"].values()] == [2, 1, 1, 1, 1]
    with h5py.File(tmp_path / "a.hdf5") as first, h5py.File(tmp_path / "b.hdf5") as second:
        goals = [first[f"data/demo_{number}/obs/goal"][0] for number in range(6)]
        assert np.array_equal(goals[5], second["data/demo_5/obs/goal"][0])
    buttons = [tuple(goal[19::4]) for goal in goals]
    assert buttons[0] == buttons[5] != buttons[1]


def test_play_is_made_once_and_a_single_task_s_goal_is_found_in_its_rewards(tmp_path):
    first = run(tmp_path, f"train gym:ogbench/puzzle-3x3-play-v0 {BRIEF} skills.steps=5 --out goals")
    assert first.returncode == 0 and "oracles play 8 scripted episodes" in first.stderr, first.stderr
    single = "gym:ogbench/puzzle-3x3-play-singletask-task2-v0"
    second = run(tmp_path, f"train {single} {BRIEF} skills.steps=5 --out single")
    assert second.returncode == 0 and "oracles play" not in second.stderr, second.stderr
    shown = result(tmp_path, "skills show single/skills.safetensors --out skills.png")
    assert sorted(len(kind["objects"]) for kind in shown["kinds"]) == [3] * 4 + [4] * 4 + [5]
    # That task's goal has only the first light off. A light's two columns are its off and its on.
    assert [np.round(one["rewarded"]).tolist() for one in shown["objects"]] == [[1, 0]] + [[0, 1]] * 8


def test_a_misspelt_task_gets_the_nearest(tmp_path):
    assert (
        "Did you mean gym:ogbench/cube-double-play-v0?"
        in run(tmp_path, "task check gym:ogbench/cube-duoble").stderr
    )
