import csv
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from runs import PROGRAM, SMALL, mpirun, rows, tensors, wait_until


def train(ranks, *words):
    done = subprocess.run(
        [*mpirun(ranks), PROGRAM, "train", *words], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    assert ranks == 1 or f"on {ranks} ranks" in done.stderr
    return done


@contextmanager
def endless_job(run, checkpoint_seconds):
    """Starts an endless run on two ranks, and yields its launcher once it has made a few updates."""
    settings = ["train.episodes=1000000000", f"train.checkpoint_seconds={checkpoint_seconds}"]
    with subprocess.Popen([*mpirun(2), PROGRAM, "train", *SMALL, *settings, "--out", run]) as job:
        wait_until(lambda: rows(run) > 5)
        yield job


def ranks_of(launcher):
    children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
    return sorted(map(int, children))


def take_over_barely_trained(alone, shared):
    """A unit that has only just become active is at Adam's first step too. Its moments are still compared."""
    for name in [name for name in alone if name.endswith(".adam.moments")]:
        owner = name.removesuffix(".adam.moments")
        prefix = {"learner": "policy", "residual_learner": "residual"}.get(owner, owner) + ".weights."
        weights = sorted(key for key in alone if key.startswith(prefix))
        ends = np.cumsum([alone[key].size for key in weights])
        squares = alone[name].reshape(2, -1)[1]
        assert ends[-1] == len(squares)
        # The gradient is then within a few times Adam's epsilon.
        is_tiny = (squares > 0) & (squares < 1e-17)
        assert is_tiny.mean() < 0.01
        for key, own in zip(weights, np.split(is_tiny, ends[:-1]), strict=True):
            shared[key][own] = alone[key][own]


def table(run):
    with (run / "metrics.csv").open() as file:
        return [row for row in csv.DictReader(file) if row["episodes"] != "0"]


@pytest.mark.parametrize(
    ("ranks", "settings"),
    [
        (2, "learner.name=reinforce"),
        (2, "learner.name=ppo"),
        (3, "learner.name=reinforce learner.baseline=published learner.batch=7"),
        (3, "learner.name=ppo learner.batch=4 learner.epochs=1"),
        (2, "learner.name=sac learner.gradient_steps=1 learner.demo_share=0.25 policy.residual=0.1"),
        (3, "learner.name=iql learner.gradient_steps=1 learner.offline_steps=2 learner.batch=7"),
    ],
)
def test_ranks_give_the_update_of_one_process(ranks, settings, tmp_path):
    # Adam's very first step divides each gradient by its own size, which magnifies rounding near zero.
    train(1, *SMALL, *settings.split(), "train.episodes=64", "--out", start := tmp_path / "start")
    one_more = f"train.episodes={int(table(start)[-1]['episodes']) + 1}"
    for count in (1, ranks):
        run = shutil.copytree(start, tmp_path / str(count))
        done = train(count, "--resume", run, one_more, "--threads=1", "--json")
        assert done.stdout.count("\n") == 1
    alone, shared = (tensors(tmp_path / str(count)) for count in (1, ranks))
    take_over_barely_trained(alone, shared)
    gaps = {
        name: (np.abs(shared[name] - value) / np.abs(value).clip(1)).max() for name, value in alone.items()
    }
    print(f"{settings}: {max(gaps.values()):.1e}")
    assert max(gaps.values()) < 1e-5, {name: gap for name, gap in gaps.items() if gap >= 1e-5}
    one, other = (table(tmp_path / str(count))[-1] for count in (1, ranks))
    assert int(one["episodes"]) > int(table(start)[-1]["episodes"])
    for column in (
        name for name, value in one.items() if value and "second" not in name and name != "z_entropy"
    ):
        assert float(other[column]) == pytest.approx(float(one[column]), rel=1e-4, abs=1e-5), column


def test_a_lost_rank_ends_the_job_and_the_run_resumes_on_another_number(tmp_path):
    run = tmp_path / "run"
    with endless_job(run, checkpoint_seconds=0) as job:
        os.kill(ranks_of(job)[1], signal.SIGKILL)
        assert job.wait(60) != 0
    assert (
        "resuming"
        in train(3, "--resume", run, f"train.episodes={32 * (rows(run) + 2)}", "--threads=1").stderr
    )
    assert [int(row["episodes"]) for row in table(run)] == [32 * (n + 1) for n in range(rows(run))]
    assert not list(run.glob("checkpoints/*.damaged"))


def test_a_warning_to_every_rank_saves_the_latest_update(tmp_path):
    run = tmp_path / "run"
    with endless_job(run, checkpoint_seconds=999) as job:
        job.send_signal(signal.SIGUSR1)
        job.wait(60)
    assert (run / f"checkpoints/episode-{32 * rows(run):09}.safetensors").exists()


def test_a_slow_rank_is_cut_short_only_if_that_is_set(tmp_path):
    # One rank has two episodes and the other one, under physics that takes its time.
    uneven = [
        *SMALL,
        "policy.variable_nseg=false",
        "task.physics=exact",
        "learner.batch=3",
        "train.episodes=30",
    ]
    for name, share in (("whole", "none"), ("cut", "0.5")):
        train(2, *uneven, f"learner.cut_share={share}", "--out", tmp_path / name)
    whole, cut = (int(table(tmp_path / name)[-1]["env_steps"]) for name in ("whole", "cut"))
    assert whole == 900 and 225 <= cut < 900


def test_a_learner_that_cannot_be_shared_ends_every_rank(tmp_path):
    words = [*SMALL, "policy.variable_nseg=false", "learner.name=appo", "--out", tmp_path / "run"]
    done = subprocess.run([*mpirun(2), PROGRAM, "train", *words], capture_output=True, text=True, timeout=60)
    assert done.returncode != 0 and "Under MPI use ppo" in done.stderr
