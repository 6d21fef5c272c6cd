use anyhow::Result;
use serde_json::Value;
use zpolicy_sim::task_names;

use super::keys::KEYS;
use super::presets::PRESETS;
use super::*;

fn words(text: &str) -> Result<Layer> {
    Layer::from_words(&text.split(' ').map(str::to_owned).collect::<Vec<_>>())
}

fn refusal(layer: Result<Layer>) -> String {
    format!("{:#}", layer.unwrap_err())
}

#[test]
fn each_layer_lies_over_the_one_before() {
    let file = Layer::from_toml("task.name = 'baxter-reach'\n[skills]\nlatent = 7\nwidth = 9").unwrap();
    let skills = Config::new(&file.under(&words("skills.width=11").unwrap())).unwrap().skills;
    assert_eq!((skills.layers, skills.length, skills.latent, skills.width), (2, Some(5), Some(7), 11));
}

/// Returns values of a key that differ from `usual`.
fn other_values(key: &Key, usual: &Value) -> Vec<Value> {
    let values: Vec<Value> = match &key.kind {
        Kind::Switch => vec![true.into(), false.into()],
        &Kind::Whole { low, high } => vec![low.into(), high.min(3.0).into(), high.min(64.0).into()],
        &Kind::Real { low, high } => vec![low.into(), high.min(0.8).into()],
        Kind::Word(words) => words.iter().map(|word| word.as_str().into()).collect(),
        Kind::Learner => zpolicy_downstream::learners().map(|entry| entry.name.into()).collect(),
        Kind::Keywords => vec!["other=1".into()],
        Kind::Code => vec!["other.py:Other".into()],
        _ => vec!["other".into()],
    };
    let values = values.into_iter().chain(key.unset.as_ref().map(|_| Value::Null));
    values.filter_map(|value| key.accept(value).ok()).filter(|value| value != usual).collect()
}

#[test]
fn a_setting_changes_no_other_but_by_the_manuals_rules() {
    const LENGTHS: &str = "train.episodes train.env_steps train.demo_multiple";
    let may_change = |key: &str, value: &Value| match (key, value.as_str()) {
        ("train.episodes" | "train.env_steps", _) => LENGTHS,
        ("task.worlds", _) => {
            "train.episodes train.env_steps train.validate_every train.validation_episodes learner.batch \
             learner.decay_episodes learner.minibatches learner.gradient_steps learner.replay learner.epochs \
             learner.decay_steps train.validate_every_steps train.demo_multiple"
        }
        ("train.validate_every", _) => "train.validate_every_steps",
        ("learner.decay_episodes", _) => "learner.decay_steps",
        ("learner.name", Some("edit")) => "policy.recurrent",
        ("task.simulator", Some("warp")) => "task.timeout",
        ("skills.decoder", Some("none")) => "learner.discount learner.kl_weight",
        ("skills.decoder", Some("events")) => "policy.from_prior",
        ("learner.name", Some("dqn")) => "skills.decoder",
        ("learner.name", Some("iql" | "bc")) => "train.episodes train.env_steps learner.demo_share",
        _ => "",
    };
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/panda/lift.toml");
    let mut tried = 0;
    for task in ["baxter-lift", "kitchen", "gym:Pendulum-v1", example] {
        for demos in ["", " skills.demos=/data"] {
            let base = words(&format!("task.name={task}{demos}")).unwrap();
            let chosen_by_worlds = task.starts_with("gym:") && demos.is_empty();
            let resolved = |words: &Layer| Layer::of(&Config::new(words).unwrap()).unwrap();
            let usual = resolved(&base);
            let chooses_recipe = |key: &str| {
                ["recipe", "task.name", "skills.demos"].contains(&key)
                    || chosen_by_worlds && key == "task.worlds"
            };
            for key in KEYS.iter().filter(|key| !chooses_recipe(&key.name)) {
                for value in other_values(key, &usual.0[&*key.name]) {
                    let changed = lay_over(base.clone(), &Layer([(&*key.name, value.clone())].into()));
                    let allowed = may_change(&key.name, &value);
                    for (other, now) in resolved(&changed).0 {
                        let is_allowed =
                            other == key.name || allowed.split_whitespace().any(|name| name == other);
                        assert!(
                            is_allowed || now == usual.0[other],
                            "on {task}, {}={value} changes {other}",
                            key.name
                        );
                    }
                    tried += 1;
                }
            }
        }
    }
    assert!(tried > 2000);
}

#[test]
fn every_recipe_is_a_list_of_settings_and_config_says_where_each_value_came_from() {
    for name in recipes::names() {
        Config::new(&words(&format!("recipe={name}")).unwrap()).unwrap();
    }
    let text =
        commented_toml(&words("task.name=kitchen train.episodes=8 skills.decoder=none").unwrap()).unwrap();
    for line in [
        "recipe = \"kitchen\"  # rule",
        "seed = 0  # default",
        "gradient_steps = 200  # recipe kitchen",
        "episodes = 8  # given",
        "env_steps = \"none\"  # rule",
        "kl_weight = 0.002  # rule",
    ] {
        assert!(text.lines().any(|found| found == line), "{line}");
    }
}

#[test]
fn a_runs_settings_leave_out_what_does_not_apply_and_still_repeat_it() {
    let config = Config::new(&words("task.name=baxter-reach learner.tau=0.5").unwrap()).unwrap();
    let task = zpolicy_sim::Task::new(&config.task).unwrap();
    let stored = Layer::from_toml(&applying_toml(&config, Some(&task)).unwrap()).unwrap();
    assert_eq!(Config::new(&stored).unwrap(), config);
    let kept = ["learner.baseline", "learner.tau", "learner.clip", "skills.codes", "policy.map_reach"];
    assert_eq!(kept.map(|key| stored.0.contains_key(key)), [true, true, false, false, false]);
}

#[test]
fn stored_offline_episodes_become_gradient_steps() {
    let stored = |length: u64| {
        let text = format!(
            "train.episodes = {length}\nlearner = {{ name = 'iql', offline_episodes = 80, batch = 8, gradient_steps = 30 }}"
        );
        let config = Config::new(&Layer::from_toml(&text).unwrap()).unwrap();
        (config.learner.offline_steps(), config.train.episodes)
    };
    assert_eq!([40, 80, 200].map(stored), [(150, None), (300, None), (300, Some(120))]);
}

#[test]
fn the_augmentation_that_was_in_effect_is_kept() {
    for (encoder, shift) in [("none", 2), ("small", 4)] {
        let text = format!("skills = {{ encoder = '{encoder}', shift = 4 }}\npolicy.shift = 2");
        assert_eq!(Layer::from_toml(&text).unwrap().0["skills.shift"], shift);
    }
}

#[test]
fn every_key_has_help_and_every_preset_survives_being_printed() {
    assert!(KEYS.iter().all(|key| key.help.ends_with('.')));
    for name in PRESETS.iter().map(|preset| preset.0).chain(task_names()) {
        let mut config = Config::new(&preset_or_file(Some(name)).unwrap()).unwrap();
        config.skills.demos.push("a \"b\"\\\n#é\u{7f}.hdf5".into());
        let text = commented_toml(&Layer::of(&config).unwrap()).unwrap();
        assert_eq!(Config::new(&Layer::from_toml(&text).unwrap()).unwrap(), config);
    }
}

#[test]
fn the_manual_holds_the_current_reference() {
    let current = reference(&Config::new(&Layer::default()).unwrap()).unwrap();
    let is_current = include_str!("../../docs/configuration.md").ends_with(&current);
    assert!(is_current, "replace the tables in docs/configuration.md with `zpolicy config --markdown`");
}

#[test]
fn values_are_read_as_people_type_them() {
    let clean = words(
        "task.physics=exact train.episodes=10000 policy.variable_nseg=true task.horizon=auto skills.demos=[\"/a\",\"/b\"]",
    );
    let typed = words(
        "Task.Physics=EXACT train.episodes=1e4 policy.variable-nseg=True task.horizon=Auto skills.demos=[/a,/b]",
    );
    assert_eq!(typed.unwrap(), clean.unwrap());
}

#[test]
fn an_argument_may_hold_commas_and_null_unsets() {
    let layer = words("task.arguments=size=[1,2],at=(3,4) skills.file=null").unwrap();
    assert_eq!(layer.0["task.arguments"].to_string(), r#"["size=[1,2]","at=(3,4)"]"#);
    assert!(layer.0["skills.file"].is_null());
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let text = "# café\n[train]\nepisodes = 1_000\n";
    let wide = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect();
    let saved: [Vec<u8>; 4] = [
        format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        text.replace('\n', "\r").into(),
        wide(u16::to_le_bytes),
        wide(u16::to_be_bytes),
    ];
    for bytes in saved {
        let path = folder.path().join("a.toml");
        std::fs::write(&path, bytes).unwrap();
        assert_eq!(Layer::read(&path).unwrap(), words("train.episodes=1000").unwrap());
    }
    let path = folder.path().join("latin-1.toml");
    std::fs::write(&path, Vec::from_iter(text.chars().map(|letter| letter as u8))).unwrap();
    assert!(format!("{:#}", Layer::read(&path).unwrap_err()).contains("save it as UTF-8"));
}

#[test]
fn a_mistake_is_named_with_its_place_and_its_fix() {
    for (typed, wanted) in [
        ("task.phisics=exact", "Did you mean `task.physics`"),
        ("learning_rate=0.1", ".learning_rate`"),
        ("train.max_skills=3", "Did you mean `policy.max_skills`"),
        ("threads=2", "--threads"),
        ("policy.max_skills=0", "a whole number from 1 to 50000, or auto"),
        ("learner.batch=2.5", "whole number"),
        ("learner.discount=nan", "a number from 0 to 1"),
        ("learner.discount=0,5", "with no comma"),
        ("task.name=baxter", "one of baxter-lift, baxter-reach"),
    ] {
        assert!(refusal(words(typed)).contains(wanted), "{typed}: {}", refusal(words(typed)));
    }
    for (text, wanted) in [
        ("seed = 1\n\n[task]\nphysics = exact", "line 4"),
        ("[task]\nhorizon = -3", "line 2: task.horizon must be"),
        ("seed = 1\nSeed = 2", "set twice"),
        (&format!("a = {}", "[".repeat(100_000)), "line 1"),
    ] {
        assert!(refusal(Layer::from_toml(text)).contains(wanted), "{}", refusal(Layer::from_toml(text)));
    }
}

#[test]
fn a_key_that_a_checkpoint_lacks_takes_its_default() {
    let config = Config::new(&words("task.name=baxter-reach seed=4").unwrap()).unwrap();
    let mut stored = Layer::of(&config).unwrap().to_json();
    stored["learner"].as_object_mut().unwrap().remove("discount").unwrap();
    assert_eq!(Config::new(&Layer::from_json(&stored).unwrap()).unwrap(), config);
}

#[test]
fn the_horizon_and_the_number_of_skills_keep_fitting_each_other() {
    let saved = Config::new(&words("task.horizon=60 policy.max_skills=6").unwrap()).unwrap();
    let limits = |change| {
        saved
            .changed(&words(change).unwrap())
            .map(|config| (config.task.horizon, config.policy.max_skills))
            .unwrap()
    };
    assert_eq!(limits("task.horizon=90"), (Some(90), None));
    assert_eq!(limits("skills.length=5"), (Some(60), None));
    assert_eq!(limits("policy.max_skills=2"), (None, Some(2)));
    assert_eq!(limits("policy.max_skills=2 task.horizon=60"), (Some(60), Some(2)));
}

#[test]
fn slow_saves_are_spaced_out_unless_their_interval_is_set() {
    let times = [[4.0, 0.1, 100.0], [6.0, 0.1, 100.0], [50.0, 2.0, 100.0], [150.0, 2.0, 200.0]];
    let due = |setting: &str| {
        let train = Config::new(&words(setting).unwrap()).unwrap().train;
        times.map(|times| train.is_time_to_save(times))
    };
    assert_eq!(due("seed=0"), [false, true, false, true]);
    assert_eq!(due("train.checkpoint_seconds=10"), [false, false, true, true]);
}
