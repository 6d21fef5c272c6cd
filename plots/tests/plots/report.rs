//! The HTML page.

use serde_json::Value;
use zpolicy_plots::{report, write_video};

use crate::support::{Study, assert_says, frames};

fn write_page(study: &Study, title: Option<&str>) -> (String, Value) {
    let out = study.output("page.html");
    let no_sweep = |_: &std::path::Path, _: usize, _: &mut Vec<String>| anyhow::bail!("there is no sweep");
    let summary = report(&study.options, title, &out, &no_sweep, &mut Vec::new()).unwrap();
    (std::fs::read_to_string(out).unwrap(), summary)
}

/// A run of ours, with rows of episodes, steps, return and validation return.
fn add_own_run(study: &Study, name: &str, config: &str, rows: &str, is_finished: bool) {
    study.write(&format!("{name}/run.json"), "{}");
    study.write(&format!("{name}/config.toml"), config);
    study.write(&format!("{name}/metrics.csv"), format!("episodes,env_steps,return,val_return\n{rows}"));
    if is_finished {
        study.write(&format!("{name}/summary.json"), "{}");
    }
}

#[test]
fn a_page_holds_curves_scores_settings_and_videos() {
    let study = Study::new();
    study.add_run("a<b>", "[policy]\nmax_skills = 2\n[task]\nnote = \"R&D <i>\"", &[1.0, 2.0]);
    study.add_run("c", "[policy]\nmax_skills = 4\n[task]\nnote = \"R&D <i>\"", &[3.0, 4.0]);
    study.write("c/summary.json", r#"{"episodes": 640, "success": 0.75, "success_interval": [0.6, 0.85]}"#);
    study.write(
        "c/eval/test.json",
        r#"{"episodes": 50, "success": 0.5, "split": "test", "physics": "exact"}"#,
    );
    study.write("c/eval/broken.json", "{");
    write_video(&study.path("a<b>/policy.gif"), &frames(2, 32, 32), 10.0).unwrap();
    write_video(&study.path("c/eval/best.mp4"), &frames(2, 32, 32), 10.0).unwrap();

    let (page, summary) = write_page(&study, Some("x < y"));
    assert_eq!(summary["videos"], 2);
    assert_says(&page, &["<h1>x &lt; y</h1>", "<svg", ">max_skills=4</td>", "<th>policy.max_skills</th>"]);
    assert_says(&page, &["0.75 <small>[0.60, 0.85]", ">exact</td>", "R&amp;D &lt;i&gt;", "broken.json"]);
    assert_says(&page, &["src=\"data:image/gif;base64,R0lGOD", "src=\"data:video/mp4;base64,"]);
    assert!(!page.contains("<b>") && !page.contains("<i>") && !page.contains("href="));
    assert_eq!(page.matches("src=").count(), 2);
}

#[test]
fn a_key_of_one_learner_is_not_among_the_settings_that_differ() {
    let study = Study::new();
    study.add_run("a", "recipe = 'lift'\nlearner = { name = 'ppo', clip = 0.2 }", &[1.0, 2.0]);
    study.add_run("b", "recipe = 'lift'\nlearner = { name = 'sac', tau = 0.125 }", &[1.0, 2.0]);
    let (page, _) = write_page(&study, None);
    assert_says(&page, &["<th>learner.name</th>", "<td>learner.tau</td><td>0.125</td>"]);
    assert!(!page.contains("<th>learner.tau") && !page.contains("<th>learner.clip"));
}

#[test]
fn no_unfinished_run_gives_a_final_score() {
    let study = Study::new();
    add_own_run(&study, "a0", "size = 1", "0,0,,1\n4,40,2,8\n", true);
    add_own_run(&study, "a1", "size = 1", "0,0,,1\n2,20,2,3\n", false);
    add_own_run(&study, "b", "size = 2", "0,0,,1\n2,20,2,5\n", false);
    add_own_run(&study, "c", "size = 3", "0,0,,7\n1,10,2,\n", false);
    let (page, summary) = write_page(&study, None);
    assert_says(
        &page,
        &["Scores so far", "8.00 <small>(1/2)", "5.00 <small>(so far)", ">not yet<", ">unfinished<"],
    );
    assert!(!page.contains("7.00") && !page.contains("Final scores"));
    let finals = [3, 4, 5].map(|curve| &summary["curves"][curve]["final"]);
    assert_eq!(finals.map(|score| score["value"].as_f64()), [Some(8.0), Some(5.0), None]);
    assert_eq!(finals.map(|score| score["finished"] == true), [true, false, false]);
}

#[test]
fn training_values_and_returns_that_do_not_compare_say_so() {
    let study = Study::new();
    add_own_run(&study, "a", "task.reward = 'sparse'", "0,0,,1\n4,40,2,8\n", true);
    add_own_run(&study, "b", "task.reward = 'shaped'", "0,0,,1\n4,40,2,9\n", true);
    let (page, _) = write_page(&study, None);
    assert_says(&page, &["Final scores", ">Training return</th>", "values of task.reward do not compare"]);
}

#[test]
fn offline_gradient_steps_are_an_axis_and_elsewhere_leave_their_last_value() {
    let mut study = Study::new();
    add_own_run(&study, "cloned", "size = 1", "", true);
    study.write(
        "cloned/metrics.csv",
        "episodes,env_steps,val_return,offline_steps\n0,0,1,\n0,0,5,50\n0,0,9,100\n",
    );
    study.options.metrics = vec!["val_return".to_owned()];
    assert_eq!(study.points(), [(0.0, 1.0), (50.0, 5.0), (100.0, 9.0)]);
    assert_eq!(study.warnings, "");
    zpolicy_plots::draw_run_curve(&study.path("cloned"), &study.output("curve.svg")).unwrap();
    assert_says(&std::fs::read_to_string(study.output("curve.svg")).unwrap(), &["Offline gradient steps"]);

    add_own_run(&study, "online", "size = 2", "0,0,,1\n4,40,,5\n", true);
    assert_eq!(study.points(), [(0.0, 9.0), (0.0, 1.0), (40.0, 5.0)]);
    assert_eq!(study.warnings, "");
}

#[test]
fn an_offline_run_is_scored_by_its_last_validation() {
    let study = Study::new();
    add_own_run(&study, "cloned", "size = 1", "0,0,,1\n4,0,,9\n", true);
    add_own_run(&study, "online", "size = 2", "0,0,,1\n4,40,,5\n", true);
    let (_, summary) = write_page(&study, None);
    assert_eq!(summary["x"], "episodes");
    assert_eq!(summary["curves"][0]["final"]["value"], 9.0);
}
