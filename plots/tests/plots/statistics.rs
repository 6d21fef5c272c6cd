//! The numbers that are plotted and tabulated.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::{Study, assert_says};

fn seeds(runs: &[&[f64]]) -> Study {
    let study = Study::new();
    runs.iter().enumerate().for_each(|(seed, returns)| study.add_run(&format!("seed_{seed}"), "", returns));
    study
}

/// `scripts/plots/expected_statistics.py` writes the cases.
#[test]
fn estimates_and_intervals_agree_with_scipy() {
    #[derive(Debug, serde::Deserialize)]
    struct Case {
        values: Vec<f64>,
        statistic: String,
        confidence: f64,
        value: f64,
        low: [f64; 2],
        high: [f64; 2],
    }
    for case in serde_json::from_str::<Vec<Case>>(include_str!("../data/statistics.json")).unwrap() {
        let mut study = seeds(&case.values.chunks(1).collect::<Vec<_>>());
        study.options.statistic = case.statistic.parse().unwrap();
        study.options.confidence = case.confidence.to_string().parse().unwrap();
        let row = &study.rows()[0];
        let within = |value: f64, [low, high]: [f64; 2]| (low - 1e-8..=high + 1e-8).contains(&value);
        assert!((row.value - case.value).abs() < 1e-12, "{row:?} {case:?}");
        if case.values.len() < 5 {
            let ends = [f64::min, f64::max].map(|pick| case.values.iter().copied().reduce(pick).unwrap());
            assert_eq!([row.low, row.high], ends);
        } else {
            assert!(within(row.low, case.low) && within(row.high, case.high), "{row:?} {case:?}");
        }
    }
}

#[test]
fn the_seed_alone_decides_the_interval() {
    let mut study = seeds(&[&[1.1], &[2.3], &[4.7], &[8.9], &[16.3], &[3.7], &[0.2], &[6.4]]);
    let first = study.rows();
    assert_eq!(study.rows(), first);
    study.options.seed = 1;
    assert_ne!(study.rows(), first);
}

#[test]
fn a_run_that_ends_early_is_not_extended() {
    let mut study = seeds(&[&[0.0, 2.0, 4.0, 6.0], &[10.0, 20.0]]);
    let rows: Vec<_> = study.rows().iter().map(|row| (row.x, row.value, row.runs)).collect();
    assert_eq!(rows, [(100.0, 5.0, 2), (200.0, 11.0, 2), (300.0, 4.0, 1), (400.0, 6.0, 1)]);
    assert_says(&study.warnings, &["seed_1 ends early at 200", "400 steps"]);
    assert_says(&study.text("svg"), &["Fewer runs"]);
    study.options.common_range = true;
    assert_eq!(study.points(), [(100.0, 5.0), (200.0, 11.0)]);
}

#[test]
fn runs_that_end_almost_together_are_cut_where_all_have_data() {
    let mut study = Study::new();
    study.write("seed_0.csv", "step,return\n10,0\n1000,0\n");
    study.write("seed_1.csv", "step,return\n12,8\n1005,8\n");
    assert_eq!(study.points(), [(12.0, 4.0), (1000.0, 4.0)]);
    assert_eq!(study.warnings, "");
}

#[test]
fn runs_on_one_line_give_that_line_whatever_their_steps() {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    for _ in 0..10 {
        let mut study = Study::new();
        let mut spans = Vec::new();
        for seed in 0..3 {
            let mut steps: Vec<u32> =
                (0..random.random_range(1..5)).map(|_| random.random_range(0..1000)).collect();
            steps.sort_unstable();
            let rows: String = steps.iter().map(|step| format!("{step},{}\n", 3 * step + 7)).collect();
            study.write(&format!("seed_{seed}.csv"), format!("step,return\n{rows}"));
            spans.push(f64::from(steps[0])..=f64::from(steps[steps.len() - 1]));
        }
        for row in study.rows() {
            assert_eq!(row.runs, spans.iter().filter(|span| span.contains(&row.x)).count());
            assert_eq!(row.low.is_nan() && row.high.is_nan(), row.runs < 2, "{row:?}");
            let known = if row.runs == 1 { vec![row.value] } else { vec![row.value, row.low, row.high] };
            let is_on_line = known.iter().all(|y| (y - 3.0 * row.x - 7.0).abs() < 1e-9);
            assert_eq!(is_on_line, row.runs > 0, "{row:?}");
        }
    }
}

#[test]
fn long_runs_are_sampled_and_keep_their_ends() {
    let returns: Vec<f64> = (1..=4500).map(f64::from).collect();
    let points = seeds(&[&returns, &returns]).points();
    assert!((1000..=2010).contains(&points.len()));
    assert_eq!([points[0], points[points.len() - 1]], [(100.0, 1.0), (450_000.0, 4500.0)]);
    assert_eq!(seeds(&[&returns]).points().len(), 4500);
}

#[test]
fn smoothing_is_a_centred_window_or_a_debiased_average() {
    let values = |returns: &[f64], amount: &str| -> Vec<f64> {
        let mut study = seeds(&[returns]);
        study.options.smoothing = Some(amount.parse().unwrap());
        study.rows().iter().map(|row| row.value).collect()
    };
    let repeated = |returns: &[f64], amount: &str| values(&returns.repeat(4), amount);
    let window = repeated(&[0.0, 6.0, 3.0, 9.0, 0.0], "3");
    assert_eq!((&window[..4], window[19]), (&[3.0, 3.0, 6.0, 4.0][..], 4.5));
    assert_eq!(values(&[&[1e30][..], &[1.0; 11]].concat(), "3")[2..], [1.0; 10]);
    assert_eq!(repeated(&[2.0, 8.0, 13.0], "0.5")[..3], [2.0, 6.0, 10.0]);
    assert!(matches!(repeated(&[2.0, f64::NAN, 8.0], "0.5")[..3], [2.0, gap, 6.0] if gap.is_nan()));
    // A short run is not flattened.
    assert_eq!(values(&[0.1, 0.3, 0.6, 0.7, 0.8], "25"), [0.1, 0.3, 0.6, 0.7, 0.8]);
}

#[test]
fn the_table_counts_runs_that_never_reach_the_threshold() {
    let mut study = seeds(&[&[5.0, 9.0, 9.0], &[1.0, 2.0, 6.0], &[0.0, 0.0, 3.0]]);
    for (threshold, lower_is_better, cell) in
        [(5.0, false, "300 (2/3)"), (8.0, false, "not reached (1/3)"), (1.0, true, "100 (2/3)")]
    {
        (study.options.threshold, study.options.lower_is_better) = (Some(threshold), lower_is_better);
        assert_says(&study.text("md"), &[&format!("| runs | 3 | 6.00 [3.00, 9.00] | {cell} |")]);
    }
}
