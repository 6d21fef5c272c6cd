//! Features together, drawn at random.

use std::collections::BTreeSet;

use zpolicy_downstream::{LEARNERS, table_of_needs};
use zpolicy_kernels::Stream;

use crate::support::{Desk, stderr};

const SMALL: &str = "task.horizon=12 skills.steps=4 skills.prior_steps=2 skills.scripted=3 skills.width=8 skills.length=4 \
    policy.width=8 policy.head_width=8 learner.batch=4 learner.gradient_steps=2 learner.replay_batch=16 \
    learner.candidates=2 train.validation_episodes=1 eval.episodes=1 train.pictures=false --threads 1";

/// A run takes at most one of each list.
const FEATURES: &[&[&str]] = &[
    &[
        "skills.decoder=none",
        "skills.decoder=flow",
        "skills.decoder=vq skills.codes=4",
        "skills.decoder=closed-loop",
    ],
    &["skills.min_length=2", "skills.execute=2"],
    &["skills.actions=published"],
    &["policy.recurrent=true", "policy.memory=3"],
    &["policy.variable_nseg=true"],
    &["policy.from_prior=true learner.kl_target=prior"],
    &["policy.residual=0.1"],
    &["policy.critic_state=true"],
    &["policy.auxiliary=inverse,state policy.separate_beliefs=true"],
    &["learner.curiosity=0.1"],
    &["learner.hindsight=0.8", "learner.hindsight=0.8 policy.map=true"],
    &["learner.update_every=10"],
    &["learner.n_step=2 learner.decay_steps=50"],
    &["task.cameras=eye task.image_size=8"],
];

#[test]
fn any_features_together_resume_bit_for_bit_or_are_refused_before_any_work() {
    let desk = Desk::with_arm("arm");
    let text = desk
        .read("arm/reach.toml")
        .replace("positions = [\"tip\", \"goal\"]\noffsets = [[\"tip\", \"goal\"]]", "");
    let unrewarded = text.replace("success =", "# success =").split_once("[rewards]").unwrap().0.to_owned();
    desk.write(
        "arm/goal.toml",
        unrewarded + "[goal_space]\nachieved = 'tip'\ndesired = 'goal'\nwithin = 0.05\n",
    );
    desk.write(
        "arm/arm.xml",
        desk.read("arm/arm.xml").replace("<worldbody>", "<worldbody><camera name='eye' pos='0 0 2'/>"),
    );
    let needs = table_of_needs();
    let draws = std::env::var("ZPOLICY_TEST_DRAWS").map_or(60, |count| count.parse().unwrap());
    let mut trained = BTreeSet::new();
    let all = BTreeSet::from_iter(FEATURES.concat());
    for draw in 0..3 * draws {
        // Every draw of a feature may have been refused so far.
        if draw >= draws && trained == all {
            break;
        }
        let stream = &mut Stream::new(0, "combinations", draw);
        let learner = &LEARNERS[draw as usize % LEARNERS.len()];
        let mut choose =
            |options: &&[&'static str]| options.get(stream.below(options.len() * 5 / 2 + 1)).copied();
        let features = Vec::from_iter(FEATURES.iter().filter_map(&mut choose));
        // Only a built-in task has an expert to clone, and only the file has a goal to relabel.
        let has_file = features.iter().any(|words| words.contains("hindsight") || words.contains("cameras"));
        let task = if has_file { "arm/goal.toml" } else { "baxter-reach" };
        let train = format!(
            "train {task} {SMALL} learner.name={} learner.offline_steps=0 policy.recurrent=false {}",
            learner.name,
            features.join(" ")
        );

        let output = desk.command(&format!("{train} train.episodes=8 --out whole-{draw}")).output().unwrap();
        if !output.status.success() {
            let message = stderr(&output);
            let need = message.split_once(" needs ").and_then(|(_, rest)| rest.split_once(". "));
            assert!(need.is_some_and(|(need, _)| needs.contains(need)), "{train}: {message}");
            assert!(!desk.path(&format!("whole-{draw}")).exists(), "{train} was refused late: {message}");
            continue;
        }
        desk.json(&format!("{train} train.episodes=4 --out cut-{draw}"));
        let before = desk.state(&format!("cut-{draw}"));
        desk.json(&format!("train --resume cut-{draw} train.episodes=8"));
        let after = desk.state(&format!("cut-{draw}"));
        assert!(
            before.iter().any(|(name, old)| name.starts_with("policy.weights") && after[name] != *old),
            "{train}"
        );
        assert!(!learner.pace.is_exact() || after == desk.state(&format!("whole-{draw}")), "{train}");
        trained.extend(features);
    }
    assert_eq!(trained, all);
}
