//! The rows of `metrics.csv`.

use zpolicy_downstream::checkpoint::{Header, TrainingStatus};
use zpolicy_downstream::{LearnerConfig, Score, Update};

use super::speed;

/// The most numbers from another simulator's `info` that a row holds.
const MAX_INFO: usize = 64;

/// Values by column. One that is left out is an empty cell.
pub type Row = Vec<(String, f64)>;

/// Returns the columns that every run has. A task's score and the numbers in its `info` come after them.
pub fn columns(learner: &LearnerConfig) -> Vec<&'static str> {
    let usual =
        ["episodes", "env_steps", "seconds", "return", "success", "skills_used", "val_return", "val_success"];
    [&usual[..], learner.entry().metrics, &["gradient_norm", "learning_rate"], &speed::COLUMNS].concat()
}

fn scores(prefix: &str, score: &Score) -> Row {
    let values = [("return", Some(score.mean_return)), ("success", score.success), ("score", score.score)];
    values.into_iter().filter_map(|(name, value)| Some((format!("{prefix}{name}"), value?))).collect()
}

fn standing(TrainingStatus { counters, validation, .. }: &TrainingStatus, seconds: f64) -> Row {
    let counts = [
        ("episodes", counters.episodes as f64),
        ("env_steps", counters.env_steps as f64),
        ("seconds", (seconds * 1e3).round() / 1e3),
    ];
    let offline =
        (counters.mark().offline_steps > 0).then_some(("offline_steps", counters.offline_steps as f64));
    let counts = counts.into_iter().chain(offline).map(|(name, value)| (name.to_owned(), value));
    counts.chain(validation.iter().flat_map(|score| scores("val_", score))).collect()
}

/// Returns the row of step 0: the validation before training, and the scores of the prior alone on the same episodes.
pub fn first(header: &Header, seconds: f64) -> Row {
    let prior = header.prior_validation.iter().flat_map(|prior| scores("prior_", prior));
    standing(&header.standing, seconds).into_iter().chain(prior).collect()
}

pub fn of_update(now: &TrainingStatus, seconds: f64, update: &Update, rates: [f64; 3]) -> Row {
    let mut row = standing(now, seconds);
    if update.score.episodes > 0 {
        row.extend(scores("", &update.score));
        row.push(("skills_used".to_owned(), update.score.skills_used));
    }
    let metrics = update.metrics.clone().into_iter().chain(speed::COLUMNS.into_iter().zip(rates));
    row.extend(metrics.map(|(name, value)| (name.to_owned(), value)));
    let column = |kind: &str, name: &str| {
        format!("{kind}/{}", name.replace(|letter: char| letter.is_control() || ",\";".contains(letter), "_"))
    };
    row.extend(update.info.iter().take(MAX_INFO).map(|(name, &value)| (column("info", name), value)));
    row.extend(
        update.members.iter().take(MAX_INFO).map(|(name, score)| (column("set", name), score.headline())),
    );
    row
}
