//! Which runs make one curve, and what it is called.

use crate::support::{Study, assert_says};

fn groups(study: &mut Study) -> Vec<String> {
    let rows = study.rows().into_iter().filter(|row| row.x == 100.0);
    rows.map(|row| format!("{}|{}|{}", row.panel, row.group, row.runs)).collect()
}

fn sweep() -> Study {
    let study = Study::new();
    for (folder, skills) in [("few", 2), ("many", 10)] {
        for seed in 0..2 {
            let config = format!(
                "seed = {seed}\n[policy]\nmax_skills = {skills}\n[learner]\nname = \"ppo\"\n\
                 [skills]\nfile = \"runs/{folder}/try{seed}x/skills.safetensors\""
            );
            study.add_run(&format!("{folder}/try{seed}x"), &config, &[1.0, 2.0]);
        }
    }
    study
}

#[test]
fn seeds_are_grouped_by_the_setting_that_differs() {
    let mut study = sweep();
    study.write("few/try0x/eval/test.csv", "episode,steps,return\n0,100,99\n");
    study.write("summary.csv", "env_steps,return\n100,99\n");
    assert_eq!(groups(&mut study), ["|max_skills=2|2", "|max_skills=10|2"]);
    assert_says(&study.warnings, &["passed over", "summary.csv"]);
}

#[test]
fn groups_can_be_chosen_and_renamed() {
    let mut study = sweep();
    study.options.group_by = "folder".parse().unwrap();
    assert_eq!(groups(&mut study), ["|few|2", "|many|2"]);
    study.options.labels = vec!["Ours".to_owned(), "Baseline".to_owned()];
    assert_eq!(groups(&mut study), ["|Ours|2", "|Baseline|2"]);
    study.options.group_by = "learner.name".parse().unwrap();
    assert_says(&study.error(), &["--label", "learner=ppo"]);
    study.options.group_by = "speed".parse().unwrap();
    assert_says(&study.error(), &["no run has the setting speed", "policy.max_skills"]);
}

#[test]
fn a_run_named_twice_counts_once() {
    let mut study = sweep();
    study.options.paths.push(study.path("many/../few/try0x"));
    assert_eq!(groups(&mut study), ["|max_skills=2|2", "|max_skills=10|2"]);
}

#[test]
fn a_repeated_seed_is_reported() {
    let mut study = Study::new();
    ["first", "second"].iter().for_each(|name| study.add_run(name, "seed = 3", &[1.0]));
    assert_eq!(groups(&mut study), ["|runs|2"]);
    assert_says(&study.warnings, &["same settings and seed as second"]);
}

#[test]
fn each_task_gets_a_panel() {
    let mut study = Study::new();
    for (task, horizon) in [("lift", 200), ("reach", 50)] {
        for learner in ["ppo", "sac"] {
            let config =
                format!("[task]\nname = \"{task}\"\nhorizon = {horizon}\n[learner]\nname = \"{learner}\"");
            study.add_run(&format!("{task}-{learner}"), &config, &[1.0]);
        }
    }
    let expected = ["lift|learner=ppo|1", "lift|learner=sac|1", "reach|learner=ppo|1", "reach|learner=sac|1"];
    assert_eq!(groups(&mut study), expected);
}

#[test]
fn runs_without_settings_are_grouped_by_path() {
    let mut study = Study::new();
    for name in
        ["ppo/seed_0/progress.csv", "ppo/seed_1/progress.csv", "sac_seed0/progress.csv", "td3/4/progress.csv"]
    {
        study.write(name, "time/total_timesteps,rollout/ep_rew_mean\n100,1\n");
    }
    assert_eq!(groups(&mut study), ["|ppo|2", "|sac|1", "|td3|1"]);
}

#[test]
fn a_run_without_the_metric_is_named_and_left_out() {
    let mut study = sweep();
    study.write("few/try1x/metrics.csv", "env_steps,loss\n100,1\n");
    assert_eq!(groups(&mut study), ["|max_skills=2|1", "|max_skills=10|2"]);
    assert_says(&study.warnings, &["lack of return", "few/try1x"]);
}
