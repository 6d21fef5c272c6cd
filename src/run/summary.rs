//! How a run ended, as `summary.json` and in words.

use std::path::PathBuf;

use serde::Serialize;
use zpolicy_downstream::Score;
use zpolicy_files::counted;

use crate::process::{outcome, percent};

/// How a run ended. Scores, success and return are greedy, on `val`.
#[derive(Serialize)]
pub struct Summary {
    pub episodes: u64,
    pub env_steps: u64,
    /// Gradient steps on the demonstrations alone.
    pub offline_steps: u64,
    /// Control steps that it took to make the skills' demonstrations, here or when they were pretrained.
    pub preparation_steps: u64,
    pub validation_steps: u64,
    pub seconds: f64,
    pub score_prior: Option<f64>,
    pub score_before: Option<f64>,
    pub score: Option<f64>,
    pub score_error: Option<f64>,
    pub success_prior: Option<f64>,
    pub success_before: Option<f64>,
    pub success: Option<f64>,
    pub success_interval: Option<[f64; 2]>,
    pub distinct_starts: Option<usize>,
    pub return_prior: Option<f64>,
    pub return_before: Option<f64>,
    #[serde(rename = "return")]
    pub mean_return: Option<f64>,
    pub skills_used: Option<f64>,
    /// The last weights on the episodes of each validation in training, which ends their curve.
    pub last_validation: Option<Score>,
    /// What the task takes off the return for each skill.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skill_cost: Option<f32>,
    /// The same episodes under `exact` physics, after training on `fast`.
    pub exact: Option<Score>,
    /// For a data set alone: the errors of its [forecast](zpolicy_skills::Forecast), and the gradient step whose weights were kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action_error: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action_error_hold: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_step: Option<usize>,
    /// On a real robot, the scores are those of this many of the latest episodes of training.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest_episodes: Option<usize>,
    /// It says those errors in words.
    #[serde(skip)]
    pub forecast: Option<String>,
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Summary {
    pub fn text(&self) -> String {
        let Self { episodes, env_steps, offline_steps, seconds, folder, .. } = self;
        let folder = folder.display().to_string();
        let (Some(return_before), Some(mean_return)) = (self.return_before, self.mean_return) else {
            let error = self.forecast.iter().map(|words| format!("actions  {words}\n"));
            let kept = self.kept_step.map(|step| format!("kept     the weights of gradient step {step}\n"));
            let success = self.success.zip(self.latest_episodes).map(|(success, count)| {
                format!(
                    "success  {} in the last {}, which explored\n",
                    percent(success),
                    counted(count, "episode")
                )
            });
            let lines = String::from_iter(error.chain(kept).chain(success));
            let length = match episodes {
                0 => "on the data alone".to_owned(),
                _ => format!("{}, {env_steps} steps", counted(*episodes as usize, "episode")),
            };
            return format!("{lines}trained  {length}, {seconds:.1} s\nrun      {folder}");
        };
        let number = |value: f64| format!("{value:.2}");
        let alone = |prior: Option<String>| {
            prior.map_or(String::new(), |prior| format!("{prior} by the prior alone, "))
        };
        let score = self.score_before.zip(self.score).map_or(String::new(), |(before, after)| {
            format!("score    {}{before:.2} before, {after:.2} after\n", alone(self.score_prior.map(number)))
        });
        let success = match (self.success_before, self.success, self.success_interval) {
            (before, Some(after), Some([low, high])) => format!(
                "success  {}{} before, {} after (95% interval {} to {})\n",
                alone(self.success_prior.map(percent)),
                percent(before.unwrap_or(0.0)),
                percent(after),
                percent(low),
                percent(high)
            ),
            _ => String::new(),
        };
        let exact = self.exact.map_or(String::new(), |exact| format!("on exact {}\n", outcome(&exact)));
        let offline = if *offline_steps > 0 {
            format!("{offline_steps} offline gradient steps, ")
        } else {
            String::new()
        };
        format!(
            "{score}{success}return   {}{return_before:.2} before, {mean_return:.2} after, all greedy on val\n\
         {exact}trained  {offline}{episodes} episodes, {env_steps} steps, {seconds:.1} s\n\
         besides  {} steps for demonstrations, {} for validation\n\
         run      {folder}",
            alone(self.return_prior.map(number)),
            self.preparation_steps,
            self.validation_steps,
        )
    }
}
