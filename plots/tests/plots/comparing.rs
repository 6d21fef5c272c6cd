//! Methods across tasks, and final scores against a setting.

use serde_json::Value;
use zpolicy_plots::{CompareOptions, compare};

use crate::support::{Study, assert_says};

fn add(study: &Study, method: &str, task: &str, seed: usize, returns: &[f64]) {
    let settings = format!("seed = {seed}\ntask.name = '{task}'");
    study.add_run(&format!("{method}/{task}/{seed}"), &settings, returns);
}

fn options(study: &Study) -> CompareOptions {
    CompareOptions {
        paths: vec![study.path("a"), study.path("b")],
        task_by: "task".into(),
        ..CompareOptions::default()
    }
}

/// `scripts/plots/expected_comparison.py` writes the case.
#[test]
fn aggregates_profiles_and_the_chance_of_improvement_agree_with_rliable() {
    let expected: Value = serde_json::from_str(include_str!("../data/comparison.json")).unwrap();
    let study = Study::new();
    for method in ["a", "b"] {
        let runs: Vec<Vec<f64>> = serde_json::from_value(expected["scores"][method].clone()).unwrap();
        for (seed, scores) in runs.iter().enumerate() {
            scores
                .iter()
                .zip(0..)
                .for_each(|(&score, task)| add(&study, method, &format!("t{task}"), seed, &[score]));
        }
    }
    let options = CompareOptions { ranges: vec![(None, (0.0, 1.0))], ..options(&study) };
    let found = &compare(&options, &[], &mut Vec::new()).unwrap().0["methods"][1];
    let profile = &found["profile"];
    // The last number is the noise of a bootstrap. A profile's ends move in steps of one run of 42.
    for (key, estimates, noise) in [
        ("aggregates", vec![&found["iqm"], &found["median"], &found["mean"]], 0.006),
        ("profile", vec![&profile[20], &profile[50], &profile[80]], 0.025),
        ("improvement", vec![&found["improvement"]], 0.015),
    ] {
        for (index, own) in estimates.into_iter().enumerate() {
            let ours = [&own["value"], &own["interval"][0], &own["interval"][1]];
            for (row, tolerance) in [1e-6, noise, noise].into_iter().enumerate() {
                let gap = ours[row].as_f64().unwrap() - expected[key][row][index].as_f64().unwrap();
                assert!(gap.abs() < tolerance, "{key} {index}: {own} against {}", expected[key]);
            }
        }
    }
}

#[test]
fn tasks_of_other_units_are_scaled_and_one_that_a_method_lacks_is_left_out() {
    let study = Study::new();
    for (method, near, far) in [("a", 5.0, -500.0), ("b", 10.0, -200.0)] {
        add(&study, method, "near", 0, &[0.0, near]);
        add(&study, method, "far", 0, &[-1000.0, far]);
    }
    add(&study, "a", "alone", 0, &[1.0]);
    let mut warnings = Vec::new();
    let outputs = ["pdf", "tex", "csv"].map(|format| study.output(&format!("compared.{format}")));
    let (found, table) = compare(&options(&study), &outputs, &mut warnings).unwrap();
    assert_says(&warnings.concat(), &["alone is left out"]);
    assert_says(&table, &["far from "]);
    assert_eq!(
        found["methods"][0]["mean"],
        serde_json::json!({"value": (0.5 + 0.625) / 2.0, "interval": null})
    );
    assert_eq!(found["methods"][1]["improvement"]["value"], 1.0);
    assert!(outputs.iter().all(|path| path.is_file()));
}

#[test]
fn final_scores_go_against_a_setting_and_a_size_that_follows_from_it_makes_no_group() {
    let mut study = Study::new();
    for (length, seed) in itertools::iproduct!([10, 5], 0..2) {
        let settings =
            format!("seed = {seed}\nskills.length = {length}\npolicy.max_skills = {}", 100 / length);
        study.add_run(&format!("{length}/{seed}"), &settings, &[0.0, f64::from(length + seed)]);
    }
    study.options.against = Some("length".into());
    let rows = study.rows();
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| [row.x, row.value, row.high])),
        [[5.0, 5.5, 6.0], [10.0, 10.5, 11.0]]
    );
    assert_eq!(rows[0].group, rows[1].group);
}

#[test]
fn so_they_do_against_one_of_a_learners_arguments() {
    let mut study = Study::new();
    for (rate, width) in itertools::iproduct!([0.5, 0.25], [8, 16]) {
        let settings = format!("learner.arguments = ['width={width}', 'rate={rate}']");
        study.add_run(&format!("{rate}-{width}"), &settings, &[rate * f64::from(width)]);
    }
    study.options.against = Some("rate".into());
    let rows = study.rows();
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| [row.x, row.value])),
        [[0.25, 2.0], [0.5, 4.0], [0.25, 4.0], [0.5, 8.0]]
    );
    assert_eq!(rows[0].group, "arguments=[width=8]");
}
