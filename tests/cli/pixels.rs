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
    desk.refuses("task check gym:Pendulum-v1 task.cameras=view", &["built-in tasks and task files"]);
}
