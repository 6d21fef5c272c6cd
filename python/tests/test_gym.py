import sys
import threading

import gymnasium
import numpy as np
import pytest
import zpolicy
from conftest import ARM, command
from gymnasium.spaces import Box, Discrete
from gymnasium.utils.env_checker import check_env
from zpolicy.gym import SkillWrapper, TaskEnv, TaskVectorEnv

IDS = [name for name in gymnasium.registry if name.startswith("zpolicy/")]
# Observations have no bounds, and z is wider than ±1.
pytestmark = pytest.mark.filterwarnings("ignore:.*(infinity|symmetric|unwrapped|not having a spec)")


def test_every_task_is_registered():
    assert [f"zpolicy/{task['name']}-v0" for task in command("task", "list")["tasks"]] == IDS


@pytest.mark.parametrize("name", IDS)
def test_a_task_passes_gymnasiums_check(name):
    check_env(gymnasium.make(name).unwrapped)


def test_a_task_file_and_the_wrapper_pass_it_too(reach_run):
    check_env(TaskEnv(ARM, render_mode="rgb_array"))
    check_env(SkillWrapper(TaskEnv("baxter-reach"), zpolicy.Skills(reach_run)))


def test_a_vector_steps_as_single_environments_do_and_resets_on_the_next_step():
    vector = gymnasium.make_vec("zpolicy/sawyer-lift-v0", 3, settings={"task.horizon": 2})
    single = TaskEnv("sawyer-lift", {"task.horizon": 2})
    assert isinstance(vector, TaskVectorEnv)
    np.testing.assert_array_equal(vector.reset(seed=5)[0][2], single.reset(seed=7)[0])
    vector.action_space.seed(0)
    for is_last in (False, True):
        actions = vector.action_space.sample()
        *batched, info = vector.step(actions)
        *alone, own = single.step(actions[2])
        for many, one in zip([*batched, info["pose"]], [*alone, own["pose"]], strict=True):
            np.testing.assert_array_equal(many[2], one)
        assert list(batched[3]) == [is_last] * 3 and not batched[2].any()
    _, rewards, _, truncated, _ = vector.step(actions)
    assert not rewards.any() and not truncated.any()


def test_other_threads_run_while_the_physics_does():
    vector = TaskVectorEnv("baxter-lift", {"task.physics": "exact"}, num_envs=64)
    vector.reset(seed=0)
    actions = np.zeros((64, 16), np.float32).tobytes()
    order = []
    entering = threading.Event()

    def step():
        entering.set()
        vector._batch.native.advance([None] * 64, actions)
        order.append("stepped")

    # With no forced switch, this thread can only go on if the other lets go of the lock.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        (thread := threading.Thread(target=step)).start()
        entering.wait()
        order.append("ran")
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert order == ["ran", "stepped"]


def test_a_function_of_discrete_z_moves_the_named_joints():
    def decoder(z):
        return np.repeat(0.4 * z[:, None, None], 8, axis=1)

    with pytest.warns(UserWarning, match="waist, shoulder, wrist"):
        env = SkillWrapper(TaskEnv(ARM), decoder, Discrete(5), columns=["elbow"])
    start = env.reset(seed=0)[1]["pose"]
    for z in (4, 2):
        info = env.step(z)[4]
        np.testing.assert_allclose(info["pose"], [start[0], start[1], 0.4 * z, start[3]], atol=0.03)
    assert info["steps"] == 8


def test_on_any_other_environment_a_segment_is_actions(tmp_path):
    skills = zpolicy.pretrain(
        "gym:Pendulum-v1", {"skills.steps": 100, "skills.length": 7}, out=tmp_path / "s.safetensors"
    )
    env = SkillWrapper(gymnasium.make("Pendulum-v1"), skills)
    plain = gymnasium.make("Pendulum-v1")
    env.reset(seed=1), plain.reset(seed=1)
    z = np.ones(skills.latent, np.float32)
    assert env.step(z)[1] == pytest.approx(sum(plain.step(action)[1] for action in skills.decode([z])[0]))
    *_, truncated, info = [env.step(z) for _ in range(28)][-1]
    assert truncated and info["steps"] == 200 - 28 * 7


def test_mistakes_are_errors(reach_run):
    env = TaskEnv("baxter-reach")
    skills = zpolicy.Skills(reach_run)
    env.reset()
    for call, wanted in [
        (lambda: TaskEnv("baxter"), "baxter-reach"),
        (lambda: TaskEnv("baxter-reach", {"task.physcs": "exact"}), "task.physics"),
        (lambda: env.step(np.zeros(3)), r"\[3\], and needs \[16\]"),
        (lambda: env.step(np.full(16, np.nan)), "NaN"),
        (lambda: SkillWrapper(TaskEnv("sawyer-lift"), skills), "another robot"),
        (lambda: SkillWrapper(gymnasium.make("Pendulum-v1"), skills), "gym:ID"),
        (lambda: SkillWrapper(env, lambda z: z, Box(-1, 1, (2,))).step([0, 0]), "decoder's result"),
    ]:
        with pytest.raises(zpolicy.Error, match=wanted):
            call()
