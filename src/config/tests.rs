use super::keys::KEYS;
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
    assert_eq!((skills.layers, skills.length, skills.latent, skills.width), (2, 5, 7, 11));
}

#[test]
fn every_key_has_help_and_every_preset_survives_being_printed() {
    assert!(KEYS.iter().all(|key| key.help.ends_with('.')));
    for name in PRESETS.iter().map(|preset| preset.0).chain(task_names()) {
        let mut config = Config::new(&preset_or_file(Some(name)).unwrap()).unwrap();
        config.skills.demos.push("a \"b\"\\\n#é\u{7f}.hdf5".into());
        assert_eq!(Config::new(&Layer::from_toml(&to_toml(&config).unwrap()).unwrap()).unwrap(), config);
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
