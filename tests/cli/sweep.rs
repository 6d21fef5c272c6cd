//! Sweeps, and pre-emption as far as it needs no scheduler. `scripts/cluster/check.sh` uses a real one.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{Desk, TINY, in_checkout, number, stderr};

#[test]
fn a_sweep_shares_skills_survives_a_failure_and_continues() {
    let desk = Desk::new();
    let words = format!(
        "sweep {TINY} train.episodes=32 --grid learner.batch=1,4 --grid learner.learning_rate=0,0.02 --seeds 2 --out s"
    );
    let message = desk.failure(&words);
    for part in ["4 of 8 runs failed", "batch=1_learning_rate=0.02/seed-1: ", "Raise learner.batch"] {
        assert!(message.contains(part), "{message}");
    }
    assert_eq!(
        (0..8).filter(|job| desk.read(&format!("s/logs/{job}.txt")).contains("pretraining skills")).count(),
        2
    );
    let rows = desk.table("s/results.csv");
    assert!(
        rows.len() == 2 && rows[0]["learner.learning_rate"] == "0.02" && desk.path("s/curves.png").exists(),
        "{rows:?}"
    );

    let run = "s/runs/003_batch=4_learning_rate=0.02/seed-1";
    desk.json(&format!("train {TINY} train.episodes=32 learner.learning_rate=0.02 --seed 1 --out alone"));
    desk.assert_same_runs(run, "alone");
    let tested = desk.json("eval alone --split test task.physics=exact");
    assert!(desk.read(&format!("{run}/result.json")).contains(&tested["return"].to_string()));
    assert_eq!(desk.json("sweep --out s --seeds 3 --dry-run")["due"].as_array().unwrap().len(), 8);
    desk.refuses(&format!("{words} train.episodes=8"), &["other settings"]);
}

#[test]
fn an_interrupted_sweep_saves_its_runs_and_goes_on_from_them() {
    let desk = Desk::new();
    let sweep = desk.spawn(&format!("sweep {TINY} train.episodes=100000000 --seeds 1 --out s"));
    desk.wait_for_rows("s/runs/000/seed-0", 2);
    sweep.signal("TERM");
    assert_eq!(sweep.finish().status.code(), Some(143));
    desk.end_soon("s/runs/000/seed-0");
    assert_eq!(number(&desk.json("sweep --out s")["points"][0], "seeds"), 1.0);
    assert!(desk.read("s/runs/000/seed-0/log.txt").contains("resuming"));
    assert!(desk.path("s/curves.png").exists());
}

#[test]
fn users_values_stay_text_in_the_script() {
    let desk = Desk::new();
    let folder = "it's $(touch hit) `touch hit`";
    let sweep = |flags: &[&str]| {
        let mut command = desk.command(&format!("sweep {TINY} train.episodes=4 --seeds 1"));
        command
            .args(["--grid", "demos.ignore=$(touch hit),=1+1", "--out", folder])
            .args(flags)
            .output()
            .unwrap()
    };
    let script = sweep(&["--slurm", "--dry-run", "--sbatch", "comment=a; touch hit"]).stdout;
    assert!(
        String::from_utf8_lossy(&script).contains("#SBATCH --array=0-1\n") && !desk.path(folder).exists()
    );
    assert!(!sweep(&["--slurm", "--dry-run", "--sbatch", "time=1\ntouch hit"]).status.success());
    assert!(sweep(&[]).status.success());
    fs::remove_dir_all(desk.path(folder).join("runs")).unwrap();
    desk.write("job.sh", script);
    let job = Command::new("sh")
        .arg("job.sh")
        .current_dir(desk.path(""))
        .env("SLURM_ARRAY_TASK_ID", "1")
        .output()
        .unwrap();
    assert!(
        job.status.success() && desk.path(folder).join("runs").exists() && !desk.path("hit").exists(),
        "{}",
        stderr(&job)
    );
}

#[test]
fn plans_of_every_format_go_on() {
    for format in ["plans-format-1", "plans-format-2"] {
        for (kind, key) in [("sweep", "points"), ("population", "settings")] {
            let desk = Desk::new();
            let name = format!("{kind}.json");
            desk.json("demos record --agent scripted task.name=baxter-reach --episodes 2 --out shown.hdf5");
            desk.write(
                &format!("old/{name}"),
                fs::read(in_checkout("tests/fixtures").join(format).join(&name)).unwrap(),
            );
            assert!(
                desk.json(&format!("{kind} --out old"))[key].to_string().contains("learner.learning_rate")
            );
        }
    }
}

#[test]
fn a_plan_names_none_of_the_users_folders_and_still_finds_their_files() {
    let desk = Desk::with_arm("arm");
    let stranger = Desk::new();
    for folder in ["a", "b"] {
        fs::create_dir(desk.path(folder)).unwrap();
        desk.json(&format!(
            "demos record --agent random task.name=arm/reach.toml --episodes 2 --keep-failures --out {folder}/play.hdf5"
        ));
    }
    let words = "arm/reach.toml skills.steps=2 skills.prior_steps=0 skills.scripted=0 learner.batch=4 \
        train.episodes=4 eval.episodes=2 train.validation_episodes=2";
    let sweep = format!("sweep {words} --grid skills.demos=a/play.hdf5,b/play.hdf5 --seeds 1 --out s");
    let ranking = desk.json(&sweep).to_string();
    desk.json(&format!("population {words} skills.demos=a/play.hdf5 --members 2 --out p"));
    let root = desk.path("").canonicalize().unwrap();
    let root = root.to_str().unwrap();
    for file in ["s/sweep.json", "s/results.md", "s/results.csv", "s/results.tex", "p/population.json"] {
        assert!(!desk.read(file).contains(root) && desk.read(file).contains("a/play.hdf5"), "{file}");
    }
    assert!(!ranking.contains(root) && ranking.contains("b/play.hdf5"), "{ranking}");
    desk.json(&sweep);

    // Its maker may move the folder alone. Anyone else needs the files at the same way from it.
    fs::create_dir(desk.path("deeper")).unwrap();
    fs::rename(desk.path("s"), desk.path("deeper/s")).unwrap();
    assert_eq!(desk.json("sweep --out deeper/s --seeds 2 --force")["finished"], 4);
    fs::rename(desk.path("p"), stranger.path("p")).unwrap();
    let longer = "population --out p train.episodes=8 --force";
    stranger.refuses(longer, &["cannot find ../a/play.hdf5", "skills.demos"]);
    fs::rename(desk.path("a"), stranger.path("a")).unwrap();
    assert_eq!(stranger.json(longer)["episodes"], 8);

    // Format 1 held whole paths.
    let mut plan: serde_json::Value = serde_json::from_str(&stranger.read("p/population.json")).unwrap();
    let root = stranger.path("").canonicalize().unwrap();
    plan["rules"]["base"]["skills.demos"][0] = root.join("a/play.hdf5").to_str().into();
    plan["format_version"] = 1.into();
    stranger.write("p/population.json", plan.to_string());
    assert_eq!(stranger.json("population --out p train.episodes=12")["episodes"], 12);
    assert!(!stranger.read("p/population.json").contains(root.to_str().unwrap()));
}

#[test]
fn a_bad_sweep_is_refused_before_it_starts() {
    let desk = Desk::new();
    for (flags, wanted) in [
        ("--grid learner.rate=1,2", &["--grid", "Did you mean"][..]),
        ("--grid learner.batch=8,x", &["whole number", "`x`"]),
        ("--grid seed=1,2", &["--seeds"]),
        ("--random learner.learning_rate=0:1:log", &["above 0"]),
        ("--random learner.discount=0.5:2", &["from 0 to 1"]),
        ("--grid learner.batch=8 --random learner.batch=2:4", &["twice"]),
        ("--random learner.clip=0.1:9 --samples 5000 --seeds 1000", &["100000 runs"]),
    ] {
        desk.refuses(&format!("sweep {flags} --out s"), wanted);
        assert!(!desk.path("s").exists());
    }
}

#[test]
fn a_warned_job_saves_asks_to_be_requeued_and_finds_its_run_again() {
    let desk = Desk::new();
    desk.write("scontrol", "#!/bin/sh\necho \"$@\" > asked\n");
    fs::set_permissions(desk.path("scontrol"), fs::Permissions::from_mode(0o755)).unwrap();
    let words = format!("train {TINY} train.episodes=100000000");
    let job = |restarts: &str| {
        let mut command = desk.command(&words);
        command.env("PATH", desk.path("")).env("SLURM_JOB_ID", "41").env("SLURM_RESTART_COUNT", restarts);
        crate::support::Background::of(command)
    };
    let first = job("0");
    desk.wait_for_rows("runs/baxter-reach-1", 2);
    first.signal("USR1");
    assert!(!first.finish().status.success() && desk.read("asked") == "requeue 41\n");
    desk.end_soon("runs/baxter-reach-1");
    assert!(job("1").finish().status.success() && !desk.path("runs/baxter-reach-2").exists());
    desk.json("train runs/baxter-reach-1/config.toml --out whole");
    desk.assert_same_runs("whole", "runs/baxter-reach-1");
}
