import numpy as np
import pytest
import zpolicy
from conftest import BRIEF, command, record
from gymnasium.utils.env_checker import check_env
from zpolicy.gym import SkillEnv, SkillVectorEnv

FIRST_OF_VAL = 2 << 30
TINY = [f"{key}={value}" for key, value in (BRIEF | {"train.episodes": 0}).items()]


def follow_prior(env, seeds):
    """Returns the mean return of each environment's first episode."""
    _, info = env.reset(seed=seeds)
    returns = np.zeros(env.num_envs)
    is_live = np.ones(env.num_envs, bool)
    while is_live.any():
        z = info["prior_logits"].argmax(1) if env.setup.has_codes else info["prior_mean"]
        _, rewards, terminated, truncated, info = env.step(z)
        returns += is_live * rewards
        is_live &= ~(terminated | truncated)
    return returns.mean()


@pytest.mark.parametrize("decoder", ["mlp", "flow", "vq", "closed-loop"])
def test_following_the_prior_scores_as_the_command_says(decoder, tmp_path):
    summary = command("train", "baxter-reach", *TINY, f"skills.decoder={decoder}", "--out", tmp_path)
    assert follow_prior(SkillVectorEnv(tmp_path, num_envs=4), FIRST_OF_VAL) == pytest.approx(
        summary["return_prior"]
    )


def test_so_it_does_with_skills_that_read_a_gymnasium_tasks_observation(tmp_path):
    task = "task.arguments=camera=false"
    demos = f"skills.demos={record(tmp_path / 'slides.hdf5', 10, task)}"
    summary = command("train", "gym:slider:Slider", task, demos, *TINY, "--out", tmp_path / "run")
    assert zpolicy.Skills(tmp_path / "run").observations
    found = follow_prior(SkillVectorEnv(tmp_path / "run", num_envs=4), FIRST_OF_VAL)
    assert found == pytest.approx(summary["return_prior"]) and found > 0


def test_an_episode_that_starts_beside_running_ones_is_as_if_it_were_alone(reach_run):
    check_env(SkillEnv(reach_run), skip_render_check=True)
    env = SkillVectorEnv(reach_run, num_envs=2)
    alone = SkillEnv(reach_run)
    z = np.random.default_rng(0).normal(size=(2, env.setup.latent))
    env.reset(seed=0)
    env.step(z)
    env._advance([None, 7], z)
    alone.reset(seed=7)
    for _ in range(3):
        np.testing.assert_allclose(env.step(z)[0][1], alone.step(z[1])[0], atol=1e-4)


def test_a_replay_buffer_holds_the_demonstrations_over_z_and_takes_the_episodes(reach_run):
    replay = zpolicy.Replay(reach_run)
    shown = replay.demonstrations()
    assert shown.is_demonstration.all() and len(shown.z) == len(replay) > 20
    goes_on = shown.now.skills[1:] > 0
    assert (shown.next.vector[:-1] == shown.now.vector[1:])[goes_on].all()

    env = SkillVectorEnv(reach_run, num_envs=3, replay=replay)
    mean_return = follow_prior(env, 0)
    own = replay.own()
    assert own.reward.sum() / 3 == pytest.approx(mean_return) and (own.z == own.now.prior_mean).all()
    batch = replay.sample(100, demo_share=0.3)
    assert batch.is_demonstration.sum() == 30 and set(batch.reward[30:]) <= set(own.reward)
    assert replay.sample_episodes(1, demo_share=0).now.skills.tolist() == list(range(len(own.z) // 3))

    skills = zpolicy.Skills(reach_run)
    seen = own.now.vector[:, [env.setup.observations.index(name) for name in skills.prior_observations]]
    _, info = zpolicy.gym.TaskEnv("baxter-reach").reset(seed=0)
    mean, std = skills.prior([info["pose"]], seen[:1])
    np.testing.assert_allclose([mean[0], std[0]], [own.now.prior_mean[0], own.now.prior_std[0]], atol=1e-5)


def test_mistakes_are_errors(reach_run):
    env = SkillVectorEnv(reach_run, num_envs=1)
    for mistake, said in [
        (lambda: SkillVectorEnv("baxter-reach", num_envs=1), "skills.file"),
        (lambda: env.step(np.zeros((1, 4))), "call reset"),
        (lambda: env.step(np.zeros((1, 5))), "needs"),
        (lambda: zpolicy.Replay(reach_run).sample(0), "count"),
    ]:
        with pytest.raises(zpolicy.Error, match=said):
            mistake()
    env.reset()
