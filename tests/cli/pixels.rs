//! Policies that see, and that remember.

use crate::support::{Desk, number};

const BRIEF: &str = "task.image_size=16 skills.scripted=10 skills.encoder_steps=20 skills.steps=10 skills.prior_steps=5 \
    learner.batch=4 eval.episodes=3 train.validation_episodes=3 train.pictures=false train.score_on_exact=false";

#[test]
fn a_run_from_pixels_resumes_bit_for_bit_with_either_encoder_and_with_attention() {
    for settings in ["", "skills.encoder=none policy.encoder=impala policy.memory=3"] {
        let desk = Desk::new();
        desk.json(&format!(
            "train sawyer-lift-pixels {BRIEF} {settings} train.episodes=12 --threads 2 --out whole"
        ));
        desk.json(&format!(
            "train sawyer-lift-pixels {BRIEF} {settings} train.episodes=4 --threads 1 --out cut"
        ));
        desk.json("train --resume cut train.episodes=12");
        assert_eq!(desk.state("whole"), desk.state("cut"));
        let [seeing, blind] = ["false", "true"]
            .map(|blank| number(&desk.json(&format!("eval whole task.blank={blank}")), "return"));
        assert_ne!(seeing, blind);
        desk.json("replay whole --size 96x64 --out film.gif");
    }
}

#[test]
fn a_frozen_encoder_is_read_inside_skills_and_leaves_no_frame_in_replay() {
    let desk = Desk::new();
    let train = format!("train sawyer-lift-pixels {BRIEF} train.episodes=4");
    let inside = "skills.decoder=closed-loop skills.condition=history policy.residual=0.1";
    desk.json(&format!("{train} {inside} --out inside"));
    desk.json("demos record inside --episodes 2 --keep-failures --out shown.hdf5");
    let replays =
        "skills.condition=observation learner.name=sac learner.demo_share=0.5 learner.gradient_steps=2";
    desk.json(&format!("{train} {replays} --out replays"));
    assert!(!desk.demonstrations("replays", "observations").is_empty());
    let state = desk.state("replays");
    assert!(state.iter().all(|(name, values)| !name.ends_with(".images") || values.is_empty()));
}

#[test]
fn an_encoder_travels_in_its_skill_file_and_names_the_cameras_that_it_needs() {
    let desk = Desk::with_arm("arm");
    desk.json(
        "demos record --agent random task.name=arm/reach.toml --episodes 4 --keep-failures --out demos.hdf5",
    );
    let task = "task.name=arm/reach.toml task.cameras=view:depth task.image_size=16";
    let encoder =
        "skills.encoder=small skills.encoder_steps=5 skills.shift=1 skills.steps=5 skills.prior_steps=5";
    desk.json(&format!("skills pretrain demos.hdf5 {task} {encoder} --out skills.safetensors"));
    let train = "train skills.file=skills.safetensors train.episodes=4 learner.batch=4 train.pictures=false";
    desk.json(&format!("{train} {task} policy.from_prior=true --out run"));
    assert!(desk.read("run/config.toml").contains("encoder = \"small\""));
    let message = desk.failure(&format!("{train} task.name=arm/reach.toml --out blind"));
    assert!(message.contains("view:depth at 16 by 16") && message.contains("no camera"), "{message}");
    desk.refuses("task check gym:Pendulum-v1 task.cameras=view", &["`view`", "observes none"]);
}

#[test]
fn a_gymnasium_picture_is_learned_from_with_discrete_actions() {
    let desk = Desk::new().with_fixture("gym/senses.py");
    let task =
        "gym:senses:Signal-v0 task.state_key=secret task.cameras=screen task.image_size=16 eval.episodes=16";
    for (run, settings) in [
        "skills.steps=200 skills.prior_steps=0 policy.critic_state=true learner.learning_rate=0.0005 learner.batch=64 train.episodes=640",
        "task.arguments=buttons=True skills.decoder=none skills.shift=1 skills.grey=0.2 train.episodes=320",
        "learner.name=dqn skills.decoder=none learner.gradient_steps=20 train.episodes=96",
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(desk.json(&format!("train {task} {settings} --out {run}"))["success"], 1.0, "{settings}");
        assert!(number(&desk.json(&format!("eval {run} task.blank=true")), "success") < 0.8);
    }
    // Its recording holds the pictures and the actions in the environment's own numbers, and can be cloned.
    desk.json("demos record 2 --episodes 12 --out shown.hdf5");
    let read = "import h5py; d = h5py.File('shown.hdf5')['data/demo_0']; print(d['obs/screen'].shape, d['actions'].shape)";
    assert_eq!(desk.python(read).trim(), "(4, 16, 16, 3) (4, 1)");
    let cloning = "skills.demos=shown.hdf5 learner.name=bc skills.decoder=none learner.offline_steps=40 learner.gradient_steps=20";
    assert_eq!(desk.json(&format!("train {task} {cloning} --out clone"))["success"], 1.0);
}

#[test]
fn auxiliary_tasks_learn_beside_any_learner_and_resume_bit_for_bit() {
    let tasks = "policy.auxiliary=inverse,time:3=0.5,contrastive,contrastive:2,state=2";
    for settings in
        ["policy.separate_beliefs=true", "learner.name=sac learner.gradient_steps=4", "learner.name=dagger"]
    {
        let desk = Desk::new();
        let train = format!("train sawyer-lift-pixels {BRIEF} skills.encoder=none {tasks} {settings}");
        desk.json(&format!("{train} train.episodes=40 --threads 2 --out whole"));
        desk.json(&format!("{train} train.episodes=4 --threads 1 --out cut"));
        desk.json("train --resume cut train.episodes=40");
        assert!(desk.state("whole") == desk.state("cut"), "{settings}");
        let rows = desk.updates("whole");
        for name in ["time_loss", "contrastive_loss", "state_loss"] {
            let [first, last] = [0, rows.len() - 1].map(|row| rows[row][name].parse::<f64>().unwrap());
            assert!(last < first, "{settings}: {name} went from {first} to {last}");
        }
    }
    Desk::new().refuses("train baxter-reach policy.auxiliary=invert", &["`invert`", "inverse, time"]);
    let far = format!("train sawyer-lift-pixels {BRIEF} policy.max_skills=4 policy.auxiliary=contrastive:4");
    Desk::new().refuses(&far, &["`contrastive:4`", "needs 5 skills", "there are 4"]);
}
