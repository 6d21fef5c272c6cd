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

/// A run's config.toml, with the keys of its learner and of its decoder.
fn config(top: &str, learner: &str, decoder: &str) -> String {
    format!("{top}\n[learner]\n{learner}\n[skills]\n{decoder}")
}

const PPO: &str = "name = 'ppo'\nclip = 0.2";
const VAE: &str = "decoder = 'mlp'\nbeta = 1";

#[test]
fn keys_of_another_learner_or_decoder_are_no_difference() {
    for top in ["recipe = 'lift'", ""] {
        let mut study = Study::new();
        study.add_run("a", &config(top, PPO, VAE), &[1.0]);
        study.add_run("b", &config(top, "name = 'sac'\ntau = 0.1", VAE), &[1.0]);
        study.add_run("c", &config(top, PPO, "decoder = 'vq'\ncodes = 8"), &[1.0]);
        let expected =
            ["|learner=ppo, decoder=mlp|1", "|learner=ppo, decoder=vq|1", "|learner=sac, decoder=mlp|1"];
        assert_eq!(groups(&mut study), expected);
        assert_eq!(study.warnings, "");
    }
}

#[test]
fn a_label_names_only_the_keys_that_apply() {
    let mut study = Study::new();
    for (name, learner) in [("a", PPO), ("b", "name = 'sac'\ntau = 0.1"), ("c", "name = 'sac'\ntau = 0.5")] {
        study.add_run(name, &config("recipe = 'lift'", learner, VAE), &[1.0]);
    }
    assert_eq!(groups(&mut study), ["|learner=ppo|1", "|learner=sac, tau=0.1|1", "|learner=sac, tau=0.5|1"]);
    study.options.group_by = "tau".parse().unwrap();
    assert_eq!(groups(&mut study), ["|tau=0.1|1", "|tau=0.5|1", "|tau=unset|1"]);
}

#[test]
fn a_run_that_stored_every_key_is_a_seed_of_one_that_names_its_recipe() {
    let mut study = Study::new();
    study.add_run(
        "full",
        &config("seed = 0", &format!("{PPO}\ntau = 0.1"), &format!("{VAE}\ncodes = 8")),
        &[1.0],
    );
    study.add_run("short", &config("seed = 1\nrecipe = 'lift'", PPO, VAE), &[1.0]);
    assert_eq!(groups(&mut study), ["|runs|2"]);
    // A key that the earlier run would have stored, had it existed, still tells them apart.
    study.add_run("short", &config("seed = 1\nrecipe = 'lift'", &format!("{PPO}\nnovel = 3"), VAE), &[1.0]);
    assert_eq!(groups(&mut study), ["|novel=3|1", "|novel=unset|1"]);
}

#[test]
fn a_key_that_another_tools_run_lacks_is_a_difference() {
    let mut study = Study::new();
    study.add_run("a", "dropout = 0.1", &[1.0]);
    study.add_run("b", "", &[1.0]);
    assert_eq!(groups(&mut study), ["|dropout=0.1|1", "|dropout=unset|1"]);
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
