import shlex
import subprocess

import numpy as np
from runs import PROGRAM, SMALL, rows, tensors, wait_until


def output(*words, **options):
    return subprocess.run(words, check=True, capture_output=True, text=True, **options).stdout.strip()


def wait_for_an_empty_queue():
    wait_until(lambda: not output("squeue", "--noheader"))


def test_a_job_that_is_warned_and_requeued_twice_ends_as_an_unbroken_run(tmp_path):
    words = [PROGRAM, "train", *SMALL, "train.episodes=9600"]
    run = tmp_path / "runs/baxter-reach-1"
    job = output("sbatch", "--parsable", "--requeue", f"--wrap=exec {shlex.join(words)}", cwd=tmp_path)
    for turn in range(2):
        seen = rows(run)
        wait_until(lambda seen=seen: rows(run) > seen + 5)
        output("scancel", "--batch", "--signal=USR1", job)
        wait_until(lambda turn=turn: f"Restarts={turn + 1}" in output("scontrol", "show", "job", job))
    output(*words, "--out", tmp_path / "whole")
    wait_for_an_empty_queue()
    assert (run / "log.txt").read_text().count("resuming") == 2 and (run / "summary.json").exists()
    np.testing.assert_equal(tensors(run), tensors(tmp_path / "whole"))


def test_an_array_runs_a_sweep_whose_failure_stops_no_other_run(tmp_path):
    folder = tmp_path / "it's a %j $weep"
    grid = ["--grid", "learner.batch=1,8", "--seeds", "2", "--out", folder]
    output(
        PROGRAM,
        "sweep",
        *SMALL,
        "train.episodes=16",
        "train.validate_every=8",
        *grid,
        "--slurm",
        "--sbatch",
        "comment=a b",
    )
    wait_for_an_empty_queue()
    assert "| 1 | 8 | 2 |" in (folder / "results.md").read_text() and (folder / "curves.png").exists()
    assert "--array=0,2\n" in output(PROGRAM, "sweep", "--out", folder, "--slurm", "--dry-run")
