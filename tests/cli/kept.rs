//! No finished work is lost, and no setting or change of code passes in silence.

use std::fs;

use crate::support::{Desk, TINY, stderr, wait_until};

const SLIDER: &str = "gym:probes:Slider-v0 skills.steps=10 skills.prior_steps=5 skills.length=4 \
    skills.scripted=4 train.episodes=0 eval.episodes=2 train.validation_episodes=2 train.pictures=false --threads 1";
const PIXELS: &str = "sawyer-lift-pixels task.image_size=16 skills.scripted=3 skills.width=8 skills.prior_steps=5 \
    train.episodes=0 eval.episodes=1 train.validation_episodes=1 train.pictures=false train.score_on_exact=false";

#[test]
fn what_cannot_be_trained_is_refused_before_pretraining() {
    let desk = Desk::new();
    for (words, wanted) in [
        ("sawyer-recall learner.name=dagger policy.variable_nseg=true", "policy.variable_nseg=false"),
        ("baxter-reach learner.name=ppo learner.batch=1", "Raise learner.batch"),
        ("baxter-reach learner.name=iql policy.critic_state=true", "true state"),
        ("baxter-reach skills.min_length=2 skills.execute=2", "skills.min_length=none"),
        (
            "sawyer-lift-pixels learner.name=sac skills.encoder=none task.image_size=256 train.episodes=100000",
            "Lower learner.replay",
        ),
    ] {
        desk.refuses(&format!("train {words} skills.scripted=4 skills.steps=100000000 --out run"), &[wanted]);
        assert!(!desk.path("run").exists());
    }
}

#[test]
fn a_fault_after_pretraining_keeps_it() {
    let desk = Desk::new().with_fixture("gym/probes.py");
    desk.json(&format!("train {SLIDER} --out whole"));
    desk.write("fault", "raise");
    desk.refuses(&format!("train {SLIDER} --out run"), &["the cable is loose", "--resume run"]);
    fs::remove_file(desk.path("fault")).unwrap();
    let (_, notes) = desk.json_and_notes("train --resume run --threads 1");
    assert!(notes.contains("pretraining continues") && notes.contains("prior continues"), "{notes}");
    assert!(desk.state("run") == desk.state("whole") && !desk.path("run/skills.pretraining").exists());
}

#[test]
fn every_kind_of_pretraining_continues_bit_for_bit() {
    for (words, signal) in [
        (
            "--config baxter-reach skills.scripted=4 skills.width=8 skills.steps=300 skills.min_length=2 skills.prior_steps=3000",
            "TERM",
        ),
        (
            "--config baxter-reach skills.scripted=4 skills.width=8 skills.steps=50 skills.decoder=vq skills.prior_steps=3000",
            "KILL",
        ),
        (
            "--config sawyer-lift-pixels task.image_size=16 skills.scripted=3 skills.encoder_steps=5 skills.width=8 skills.decoder=flow skills.steps=2000",
            "INT",
        ),
        (
            "--config sawyer-lift-pixels task.image_size=16 skills.scripted=3 skills.encoder_steps=5 skills.width=8 skills.min_length=2 skills.steps=2000",
            "TERM",
        ),
    ] {
        let desk = Desk::new();
        let command = format!("skills pretrain {words} --threads 1 --out");
        let stopped = desk.spawn(&format!("{command} parts.safetensors"));
        // The first stage's end writes this.
        wait_until("a stage to end", 300, || desk.path("parts.pretraining").exists());
        stopped.signal("STOP");
        desk.refuses(&format!("{command} parts.safetensors --force"), &["another zpolicy is going to write"]);
        stopped.signal("CONT");
        stopped.signal(signal);
        let output = stopped.finish();
        assert!(!output.status.success(), "{}", stderr(&output));
        assert!(desk.json_and_notes(&format!("{command} parts.safetensors")).1.contains("continues from"));
        desk.json(&format!("{command} whole.safetensors"));
        let [parts, whole] =
            ["parts", "whole"].map(|name| fs::read(desk.path(&format!("{name}.safetensors"))));
        assert!(parts.unwrap() == whole.unwrap(), "{words}");
        assert_eq!(
            desk.path("").read_dir().unwrap().filter(|entry| format!("{entry:?}").contains("parts")).count(),
            1
        );
    }
}

#[test]
fn a_sweep_shares_skills_only_where_pretraining_reads_the_same() {
    let desk = Desk::new();
    desk.json(&format!(
        "sweep {PIXELS} skills.encoder_steps=2 skills.steps=2 --grid task.blank=true,false --grid task.delay=0,1 --seeds 1 --out s"
    ));
    let files = desk.path("s/skills").read_dir().unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(files.filter(|path| path.extension().unwrap() == "safetensors").count(), 2);
}

#[test]
fn a_setting_that_does_nothing_is_named() {
    let desk = Desk::new().with_fixture("gym/probes.py");
    desk.refuses(
        "eval --agent random task.name=gym:probes:Slider task.horizon=8 task.reward=shaped",
        &["no shaped reward"],
    );
    desk.write("empty.toml", "");
    desk.refuses("task check empty.toml", &["empty.toml names no task"]);
    desk.json("demos record --agent scripted task.name=baxter-reach --episodes 3 --out shown.hdf5");
    let brief = format!("train {TINY} policy.variable_nseg=false learner.gradient_steps=1");
    for (words, key) in [
        (
            "learner.name=bc learner.offline_steps=2 skills.demos=shown.hdf5 policy.residual=0.1",
            "policy.residual",
        ),
        ("learner.name=sac train.episodes=4 learner.kl_weight=5", "learner.kl_weight"),
        ("learner.name=iql learner.offline_steps=2 learner.curiosity=1", "learner.curiosity"),
        ("learner.name=iql learner.offline_steps=2 learner.kl_target=prior", "learner.kl_target"),
        ("train.episodes=4 learner.demo_share=0.5", "learner.demo_share"),
    ] {
        let (_, notes) = desk.json_and_notes(&format!("{brief} {words}"));
        assert!(notes.contains(&format!("{key} has no effect")), "{notes}");
    }
    let (_, notes) =
        desk.json_and_notes(&format!("{brief} train.episodes=0 skills.prior_steps=0 policy.from_prior=true"));
    assert!(notes.contains("no prior over z"), "{notes}");
    let (_, notes) = desk
        .json_and_notes(&format!("sweep {TINY} train.episodes=0 --grid skills.shift=0,4 --seeds 1 --out s"));
    assert!(notes.contains("skills.shift has no effect"), "{notes}");
}

#[test]
fn a_run_notes_the_code_of_its_workers_and_tells_when_it_has_changed() {
    let desk = Desk::new().with_fixture("gym/probes.py");
    desk.json(&format!("train {SLIDER} --out run"));
    let manifest: serde_json::Value = serde_json::from_str(&desk.read("run/run.json")).unwrap();
    let gymnasium = desk.python("import gymnasium; print(gymnasium.__version__)");
    assert!(manifest["mujoco_version"].is_null() && manifest["software"]["gymnasium"] == gymnasium.trim());
    assert!(!desk.json_and_notes("eval run").1.contains("has changed"));
    desk.write("probes.py", desk.read("probes.py").replace("uniform(-1, 1, 2)", "uniform(-2, 2, 2)"));
    for words in ["eval run", "train --resume run"] {
        assert!(desk.json_and_notes(words).1.contains("probes was sha256:"), "{words}");
    }
}

#[test]
fn a_sweep_ranks_no_runs_of_different_code_even_if_a_step_imports_it() {
    let desk = Desk::new().with_fixture("gym/probes.py");
    desk.write("probes.py", desk.read("probes.py") + "\ndef later():\n    import bonus\n");
    let sweep =
        format!("sweep {SLIDER} --grid policy.width=8,16 --out s --seeds").replace(" --threads 1", "");
    desk.write("bonus.py", "SIZE = 1");
    assert!(!desk.json(&format!("{sweep} 1")).to_string().contains("different code"));
    desk.write("bonus.py", "SIZE = 2");
    assert!(desk.json(&format!("{sweep} 2")).to_string().contains("share a rank: bonus"));
    assert!(desk.table("s/results.csv").iter().all(|row| row["rank"] == "1"));
}

#[test]
fn a_sets_recording_and_scores_hold_no_path_and_it_plays_without_its_task_files() {
    let desk = Desk::with_arm("private");
    desk.write("private/other.toml", desk.read("private/reach.toml"));
    let [task, other] =
        ["private/reach.toml", "private/other.toml"].map(|name| desk.path(name).display().to_string());
    let scores = desk.json(&format!(
        "eval --agent random task.name={task} task.set={other} --episodes 2 --record set.hdf5 --out {}",
        desk.path("private-scores").display()
    ));
    for file in ["set.hdf5".to_owned(), scores["rows"].as_str().unwrap().replace(".csv", ".json")] {
        assert!(!String::from_utf8_lossy(&fs::read(desk.path(&file)).unwrap()).contains("private"), "{file}");
    }
    fs::remove_dir_all(desk.path("private")).unwrap();
    desk.json("replay set.hdf5 --episode 1 --size 64x64 --out set.gif");
}
