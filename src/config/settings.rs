//! Every setting. The doc comments and ranges here and in each crate's section are the one source
//! of validation, of `zpolicy config`'s comments and of the manual's reference.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_downstream::{LearnerConfig, PolicyConfig};
use zpolicy_sim::{Split, TaskConfig};
use zpolicy_skills::SkillsConfig;
use zpolicy_skills::demos::DemosConfig;

const MAX_FITTED_STEPS: u64 = 400_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The named list of settings that lies between the defaults and your own. `auto` follows from the task, and
    /// whether you give demonstrations.
    #[schemars(extend("fixed" = true, "enum" = super::recipes::names()))]
    pub recipe: Option<String>,
    /// Every random number derives from it, but for the `val` and `test` placements.
    #[schemars(range(min = 0, max = 9_007_199_254_740_991_u64), extend("fixed" = true))]
    pub seed: u64,
    pub task: TaskConfig,
    pub demos: DemosConfig,
    pub skills: SkillsConfig,
    pub policy: PolicyConfig,
    pub learner: LearnerConfig,
    pub train: TrainConfig,
    pub eval: EvalConfig,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TrainConfig {
    /// Episodes to train for, rounded up to whole batches.
    #[schemars(range(min = 0, max = 1_000_000_000_000_u64), extend("unset" = "none"))]
    pub episodes: Option<u64>,
    /// Control steps to train for, rounded up to whole batches. Setting only one of this and
    /// `train.episodes` lifts the other. With both, the first to be reached ends the run. With neither, a run that
    /// has offline steps ends after those.
    #[schemars(range(min = 0, max = 1_000_000_000_000_000_u64), extend("unset" = "none"))]
    pub env_steps: Option<u64>,
    /// Raise `train.env_steps` to this many times the steps in the demonstrations, up to 400,000. Setting either length
    /// lifts it.
    #[schemars(range(min = 0, max = 1_000_000), extend("unset" = "none"))]
    pub demo_multiple: Option<f64>,
    /// End training after this many seconds of work, pretraining included. Where such a run ends
    /// depends on the machine.
    #[schemars(range(min = 0, max = 1_000_000_000), extend("unset" = "none"))]
    pub seconds: Option<f64>,
    /// End training once validation reaches this success rate.
    #[schemars(range(min = 0, max = 1), extend("unset" = "none"))]
    pub stop_at_success: Option<f64>,
    /// A run or checkpoint whose skills and policy a new run starts from, with a fresh optimiser
    /// and schedule. To continue a run, use `--resume`.
    #[schemars(extend("fixed" = true, "path" = true, "unset" = "none"))]
    pub init_from: Option<PathBuf>,
    /// Episodes of training between greedy validations, which pick the best checkpoint.
    #[schemars(range(min = 1, max = 1_000_000_000_000_u64))]
    pub validate_every: u64,
    /// The same in control steps, which then counts in its place. Offline training is validated five times.
    #[schemars(range(min = 1, max = 1_000_000_000_000_000_u64), extend("unset" = "none"))]
    pub validate_every_steps: Option<u64>,
    /// `val` episodes in each validation.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub validation_episodes: usize,
    /// Seconds between checkpoints. 0 saves after every update. `auto` is 5, or longer while saving has taken over 1% of
    /// the time, as with a replay buffer of frames.
    #[schemars(range(min = 0, max = 1_000_000_000))]
    pub checkpoint_seconds: Option<f64>,
    /// How many of the latest checkpoints to keep, beside the best and the milestones.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub keep_latest: usize,
    /// The first checkpoint in each span of this many seconds is kept for good.
    #[schemars(range(min = 0.001, max = 1_000_000_000))]
    pub milestone_seconds: f64,
    /// Draw `curve.png` and `policy.gif` at the end.
    pub pictures: bool,
    /// After training on `fast` physics, score on `exact` too.
    pub score_on_exact: bool,
    /// Send the settings, the metrics and films to this service too, through its own Python client.
    #[schemars(extend("unset" = "none"))]
    pub tracker: Option<Tracker>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tracker {
    Wandb,
}

impl Tracker {
    /// Returns the id under which the user's naming of a tracker is kept.
    pub fn consent(name: &str) -> String {
        format!("train.tracker={name}")
    }
}

impl Default for TrainConfig {
    fn default() -> Self {
        Self {
            episodes: Some(12_800),
            env_steps: None,
            demo_multiple: None,
            seconds: None,
            stop_at_success: None,
            init_from: None,
            validate_every: 1600,
            validate_every_steps: None,
            validation_episodes: 50,
            checkpoint_seconds: None,
            keep_latest: 3,
            milestone_seconds: 600.0,
            pictures: true,
            score_on_exact: true,
            tracker: None,
        }
    }
}

impl TrainConfig {
    /// Works `train.demo_multiple` into the length of the run.
    pub fn fit_length_to(&mut self, demonstrated_steps: usize) {
        if let Some((multiple, steps)) = self.demo_multiple.take().zip(self.env_steps.as_mut()) {
            *steps = ((multiple * demonstrated_steps as f64) as u64).min(MAX_FITTED_STEPS).max(*steps);
        }
    }

    /// Takes the seconds since the last save, those spent on all saves, and those of the whole process.
    pub fn is_time_to_save(&self, [since, saving, whole]: [f64; 3]) -> bool {
        self.checkpoint_seconds.map_or(since >= 5.0 && saving <= 0.01 * whole, |seconds| since >= seconds)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SplitName {
    Val,
    Test,
    Train,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EvalConfig {
    /// The fixed list of placements to evaluate on. `train` is taken as `val`.
    pub split: SplitName,
    /// Episodes to evaluate, from the start of the list. Also those before and after training.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub episodes: usize,
    /// Sample z and the stop as training does, and not greedily.
    pub sample: bool,
    /// Search in copies of the simulator before each skill, with the `planner`'s settings.
    pub plan: bool,
    /// Film this many of the best episodes, and as many of the worst.
    #[schemars(range(min = 0, max = 100))]
    pub videos: usize,
}

impl Default for EvalConfig {
    fn default() -> Self {
        Self { split: SplitName::Val, episodes: 100, sample: false, plan: false, videos: 0 }
    }
}

impl EvalConfig {
    pub fn split(&self) -> Split {
        if self.split == SplitName::Test { Split::Test } else { Split::Val }
    }
}
