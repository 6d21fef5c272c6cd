//! Under default settings nothing is lost or leaked, and nothing stored runs code.

use std::fs;

use candle_core::Device;
use zpolicy_skills::Skills;

use crate::support::{Desk, TINY, in_checkout, stderr, zpolicy};

const BRIEF: &str = "skills.steps=2 skills.prior_steps=0 skills.scripted=2 learner.batch=4 train.episodes=4 \
    eval.episodes=2 train.validation_episodes=2 train.pictures=false";
const TRAP: &str = "open('sprung', 'w').close()\nraise SystemExit(3)";

#[test]
fn someone_elses_run_sweep_or_population_runs_no_code_until_the_user_names_it() {
    let maker = Desk::new();
    let user = Desk::new();
    fs::copy(in_checkout("tests/fixtures/gym/probes.py"), maker.path("probes.py")).unwrap();
    let words = format!("gym:probes:Slider-v0 {BRIEF}");
    maker.json(&format!("train {words} --out run"));
    maker.json(&format!("sweep {words} --seeds 1 --out sweep"));
    maker.json(&format!("population {words} --members 2 --out population"));
    maker.json(&format!("train gym:Pendulum-v1 {BRIEF} --out plain"));
    ["probes.py", "gymnasium.py", "json.py"].iter().for_each(|name| user.write(name, TRAP));

    let at = |name: &str| maker.path(name).display().to_string();
    for command in [
        format!("eval {}", at("run")),
        format!("train --resume {} train.episodes=8", at("run")),
        format!("train {}/config.toml", at("run")),
        format!("sweep --out {} --seeds 2 --force", at("sweep")),
        format!("population --out {} train.episodes=12 --force", at("population")),
    ] {
        let message = user.failure(&command);
        assert!(message.contains("have not named"), "{command}: {message}");
    }
    user.json(&format!("eval {}", at("plain")));
    assert!(!user.path("sprung").exists());

    // One's own run needs no naming again, from any folder.
    let elsewhere =
        maker.command(&format!("eval {}", at("run"))).current_dir(user.path("")).output().unwrap();
    assert!(elsewhere.status.success() && !user.path("sprung").exists(), "{}", stderr(&elsewhere));
    assert!(
        user.command("config gym:probes:Slider-v0")
            .current_dir(maker.path(""))
            .output()
            .unwrap()
            .status
            .success()
    );
    user.json(&format!("eval {}", at("run")));
}

#[test]
fn an_input_is_never_written_over_and_a_strangers_file_needs_force() {
    let desk = Desk::with_arm("private");
    desk.json(&format!("train {TINY} train.episodes=8 --out run"));
    desk.json("demos record --agent scripted --episodes 1 --out lifts.hdf5");
    let inputs = [
        ("task export private/reach.toml --out private/arm.xml", "private/arm.xml"),
        ("demos multiply lifts.hdf5 --count 1 --out lifts.hdf5", "lifts.hdf5"),
        ("demos multiply . --count 1 --out lifts.hdf5", "lifts.hdf5"),
    ];
    for (command, file) in inputs {
        let before = fs::read(desk.path(file)).unwrap();
        desk.refuses(&format!("{command} --force"), &["being read"]);
        assert_eq!(fs::read(desk.path(file)).unwrap(), before);
    }
    for (command, file) in [
        ("plot run --out demos.csv", "demos.csv"),
        ("report run --out page.html", "page.html"),
        ("replay run --size 64x64 --out film.gif", "film.gif"),
        ("task export baxter-reach --out model.xml", "model.xml"),
        (
            "skills show run/skills.safetensors task.name=baxter-reach eval.episodes=1 task.horizon=3 --out fig.svg",
            "fig.gif",
        ),
    ] {
        desk.write(file, "mine");
        desk.refuses(command, &[file, "--force"]);
        assert_eq!(desk.read(file), "mine");
        desk.json(&format!("{command} --force"));
        desk.json(command);
        desk.write(file, "edited");
        desk.refuses(command, &[file, "--force"]);
    }
}

#[test]
fn metrics_that_a_spreadsheet_saved_resume_with_every_row() {
    let desk = Desk::with_run("train.episodes=24");
    desk.json(&format!("train {TINY} train.episodes=12 --out saved"));
    let text = desk.read("saved/metrics.csv").replace(',', ";").replace('.', ",");
    let (header, rows) = text.trim().split_once('\n').unwrap();
    desk.write(
        "saved/metrics.csv",
        format!("\u{feff}{header}\r\n{}", Vec::from_iter(rows.lines().rev()).join("\r\n")),
    );
    desk.json("train --resume saved train.episodes=24");
    desk.assert_same_runs("run", "saved");
}

#[test]
fn a_fault_of_the_machine_stops_a_population_and_leaves_its_result_as_it_would_be() {
    let desk = Desk::new();
    let words = format!("population {TINY} --members 2 --every 4");
    desk.json(&format!("{words} train.episodes=12 --out whole"));
    desk.json(&format!("{words} train.episodes=4 --out broken"));
    let obstacle = desk.path("broken/members/0/.metrics.partial");
    fs::create_dir(&obstacle).unwrap();
    desk.refuses("population --out broken train.episodes=12", &["member 0", "not ranked"]);
    fs::remove_dir(obstacle).unwrap();
    desk.json("population --out broken");
    assert_eq!(desk.read("broken/lineage.csv"), desk.read("whole/lineage.csv"));
}

#[test]
fn what_people_share_names_none_of_their_folders() {
    let desk = Desk::with_arm("private");
    fs::create_dir(desk.path("private-meshes")).unwrap();
    fs::rename(desk.path("private/foot.obj"), desk.path("private-meshes/foot.obj")).unwrap();
    for (file, name, path) in [
        ("private/arm.xml", "foot.obj", "private-meshes/foot.obj"),
        ("private/reach.toml", "arm.xml", "private/arm.xml"),
    ] {
        desk.write(file, desk.read(file).replace(name, desk.path(path).to_str().unwrap()));
    }
    let settings = format!("[settings]\nskills.demos = [{:?}]", desk.path("private/play.hdf5"));
    desk.write("private/reach.toml", desk.read("private/reach.toml") + &settings);
    desk.json("demos record --agent random task.name=private/reach.toml --episodes 2 --out private/play.hdf5 --keep-failures");
    let data = desk.path("private/play.hdf5").display().to_string();
    desk.json(&format!("demos convert {data} {data} --out play.npz"));
    desk.json(&format!("train private/reach.toml {BRIEF} skills.scripted=0 skills.demos={data} --out run"));
    desk.json(&format!("report {} --out page.html", desk.path("run").display()));
    let names = desk.python(
        "import zipfile; z = zipfile.ZipFile('run/reach.zip'); print([(name, z.read(name)) for name in z.namelist()])",
    );
    desk.write(
        "names.txt",
        names + &desk.python("import zipfile; print(zipfile.ZipFile('play.npz').read('zpolicy.json'))"),
    );
    let files =
        ["run/skills.safetensors", "private/play.hdf5", "page.html", "names.txt"].map(|name| desk.path(name));
    let home = desk.path("private").parent().unwrap().file_name().unwrap().to_str().unwrap().to_owned();
    for path in desk.checkpoints("run").into_iter().chain(files) {
        let text = String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned();
        assert!(!text.contains("private") && !text.contains(&home), "{}", path.display());
    }

    desk.json(&format!("train --resume run train.episodes=8 skills.demos={data}"));
    assert!(desk.read("run/config.toml").contains(&data));
    ["private/arm.xml", "private-meshes/foot.obj"]
        .iter()
        .for_each(|name| fs::remove_file(desk.path(name)).unwrap());
    assert_eq!(desk.json("replay private/play.hdf5 --size 64x64 --out play.gif")["simulated"], true);

    // Earlier releases stored a source's whole path.
    let mut skills = Skills::read(&desk.path("run/skills.safetensors"), &Device::Cpu).unwrap();
    for (stored, read) in [("/my data/a.csv", "a.csv"), ("multiplied /data/a.csv", "multiplied a.csv")] {
        skills.description.sources[0].name = stored.into();
        let again = Skills::from_file(&skills.to_file().unwrap(), &Device::Cpu).unwrap();
        assert_eq!(again.description.sources[0].name, read);
    }
}

#[test]
fn what_cannot_work_or_has_no_effect_is_said_before_any_work() {
    let desk = Desk::with_arm("private");
    let endless = "skills.steps=1000000";
    desk.refuses(&format!("train private/reach.toml learner.name=bc {endless}"), &["bc", "expert"]);
    desk.refuses(
        &format!("train policy.width=2048 policy.layers=16 {endless}"),
        &["policy.width", "million"],
    );
    desk.refuses(
        &format!("train gym:Pendulum-v1 task.reward=sparse {endless}"),
        &["task.reward=sparse", "reports none"],
    );
    desk.refuses(&format!("train gym:Pendulum-v1 task.horizon=500 {endless}"), &["max_episode_steps"]);
    desk.refuses("replay nowhere --size 4096x4096 --out film.mp4", &["3840"]);

    let (summary, notes) =
        desk.json_and_notes(&format!("train gym:Pendulum-v1 {BRIEF} learner.epochs=3 --out run"));
    assert!(
        summary["success"].is_null() && summary["exact"].is_null() && !notes.contains("success"),
        "{notes}"
    );
    assert!(notes.contains("learner.epochs has no effect"), "{notes}");
    let output = desk.command("eval run task.physics=exact").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(!text.contains("success") && !text.contains("exact physics"), "{text}");
    assert!(stderr(&output).contains("task.physics has no effect"));
}

#[test]
fn a_run_ends_with_its_score_on_exact_physics_and_its_curve_with_its_last_validation() {
    let desk = Desk::new();
    let summary = desk.json(&format!("train {TINY} train.episodes=20 --out run"));
    assert_eq!(summary["exact"]["return"], desk.json("eval run task.physics=exact")["return"]);
    assert_ne!(summary["exact"]["return"], summary["return"]);
    let curve = &desk.json("plot run --metric val_return")["curves"][0];
    assert_eq!(
        (&curve["last"], curve["last_x"].as_f64()),
        (&summary["return"], summary["env_steps"].as_f64())
    );
    assert!(curve["final"]["low"].is_null());
}

#[test]
fn a_sweeps_seeds_are_one_group_and_returns_of_different_rewards_rank_nothing() {
    let desk = Desk::with_arm("private");
    let task = desk
        .read("private/reach.toml")
        .lines()
        .filter(|line| !line.starts_with("success"))
        .collect::<Vec<_>>()
        .join("\n");
    desk.write("private/reach.toml", task + "\n[settings]\nseed = 5\n");
    let ranking =
        desk.json(&format!("sweep private/reach.toml {BRIEF} --grid task.horizon=5,10 --seeds 2 --out s"));
    assert!([0, 1].iter().all(|&point| ranking["points"][point]["rank"] == 1), "{ranking}");
    assert!(
        desk.path("s/runs/000_horizon=5/seed-6").is_dir()
            && desk.read("s/results.tex").contains("test return")
    );
    assert!(desk.read("s/results.md").contains("task.horizon do not compare"));
    desk.write("s/results.tex", "edited");
    desk.refuses("sweep --out s --seeds 3", &["results.tex", "--force"]);
    assert_eq!(desk.read("s/results.tex"), "edited");
    desk.json("sweep --out s --force");
    desk.json("sweep --out s");
    let due = desk.json("sweep --grid task.name=private/reach.toml,baxter-reach --seeds 1 --dry-run --out t")
        ["due"]
        .to_string();
    assert!(due.contains("reach.toml/seed-5") && due.contains("baxter-reach/seed-0"), "{due}");
    let curves = desk.json("report s --out page.html")["curves"].clone();
    assert!(curves.as_array().unwrap().iter().all(|curve| curve["runs"] == 2), "{curves}");
    let page = desk.read("page.html");
    assert!(page.contains("Test return") && page.contains("<td>skills.scripted</td><td>2</td>"));

    let script =
        desk.json(
            "sweep --grid skills.latent=2,3 --seeds 600 --slurm --sbatch gres=gpu:1 --dry-run --out big",
        )["script"]
            .to_string();
    assert!(
        ["--array=0-999", "--array=0-199", "1000 + SLURM", "cuda:0"].iter().all(|part| script.contains(part)),
        "{script}"
    );
}

#[test]
fn idle_settings_missing_keys_and_a_batch_too_large_are_named_before_pretraining() {
    let desk = Desk::new();
    let endless = "skills.steps=1000000";
    for setting in ["task.success_key=typo", "task.score=info:typo task.horizon=5"] {
        desk.refuses(&format!("train gym:Pendulum-v1 {setting} {endless}"), &["`typo`", "info is empty"]);
    }
    let idle = [
        "train.stop_at_success=0.5",
        "task.end_on_success=true",
        "task.timeout=9",
        "skills.steps=2",
        "demos.degrees=true",
    ];
    desk.json(&format!("train baxter-play {BRIEF} --out first"));
    let (_, notes) = desk.json_and_notes(&format!(
        "train baxter-play {BRIEF} skills.file=first/skills.safetensors {}",
        idle.join(" ")
    ));
    for (key, _) in idle.iter().filter_map(|setting| setting.split_once('=')) {
        assert!(notes.contains(&format!("{key} has no effect")), "{notes}");
    }
    let capped = format!("ulimit -v 4000000; exec \"$0\" train learner.batch=4096 {endless} --threads 1");
    let mut shell = std::process::Command::new("sh");
    let output =
        shell.args(["-c", &capped]).arg(zpolicy().get_program()).current_dir(desk.path("")).output().unwrap();
    assert!(stderr(&output).contains("Lower learner.batch"), "{}", stderr(&output));
}

#[test]
fn a_task_with_no_notion_of_success_reports_no_failure() {
    let desk = Desk::new();
    let recorded = desk.json(
        "demos record --agent random task.name=baxter-play task.horizon=3 --episodes 2 --out play.hdf5",
    );
    let attributes = desk.python("import h5py; print(list(h5py.File('play.hdf5')['data/demo_0'].attrs))");
    assert!(recorded["successes"].is_null() && !attributes.contains("success"), "{attributes}");
    assert!(desk.json("replay play.hdf5 --size 64x64 --out play.gif")["success"].is_null());
    desk.json(&format!("population baxter-play {BRIEF} --members 2 --out p"));
    assert!(desk.table("p/lineage.csv").iter().all(|row| row["val_success"].is_empty()));
    desk.write("p/lineage.csv", "edited");
    desk.refuses("population --out p", &["lineage.csv", "--force"]);
}

#[test]
fn naming_a_task_does_not_approve_someone_elses_arguments() {
    let maker = Desk::new();
    let user = Desk::new();
    for desk in [&maker, &user] {
        fs::copy(in_checkout("tests/fixtures/gym/probes.py"), desk.path("probes.py")).unwrap();
    }
    maker.json(&format!(
        "sweep gym:probes:Slider-v0 {BRIEF} --grid task.arguments=ends_after=7 --seeds 1 --out s"
    ));
    let eval = format!("eval {}", maker.path("s/runs/000_arguments=ends_after=7/seed-0").display());
    maker.json(&eval);
    user.json("config gym:probes:Slider-v0");
    user.json("config gym:Pendulum-v1 task.arguments=ends_after=7");
    user.refuses(&eval, &["ends_after=7", "have not named"]);
    user.json("config gym:probes:Slider-v0 task.arguments=ends_after=7");
    user.json(&eval);
}
