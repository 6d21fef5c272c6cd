//! Tasks and learners from outside the workspace.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use zpolicy_downstream::added::{self, Learner};
use zpolicy_files::picture::Crop;
use zpolicy_sim::{
    ActionColumn, Actuation, Backend, End, ImageSpec, ObservationGroup, Report, Spec, Step, TokenSpec,
};

use crate::config::Layer;

/// One instance of a simulator. Several run side by side, on any thread.
pub trait Task: Send {
    /// Starts an episode that depends on `seed` alone, and returns its first observation.
    fn reset(&mut self, seed: u64) -> Result<Vec<f32>>;

    /// One control step. Each number of `action` is within its declared range.
    fn step(&mut self, action: &[f32]) -> Result<Outcome>;

    /// The present bytes of each [`TaskInfo::image`], end to end.
    fn images(&self) -> Vec<u8> {
        Vec::new()
    }

    /// The present tokens of each [`TaskInfo::tokens`], end to end.
    fn tokens(&self) -> Vec<u32> {
        Vec::new()
    }
}

/// What a step led to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    pub observation: Vec<f32>,
    pub reward: f32,
    /// Whether the goal holds now. An episode succeeds if it holds at the last step.
    pub success: bool,
    /// Whether the episode is truly over. The time limit is not such an end.
    pub terminated: bool,
}

impl Outcome {
    /// Makes an outcome that is neither a success nor the end of the episode.
    pub fn new(observation: Vec<f32>, reward: f32) -> Self {
        Self { observation, reward, success: false, terminated: false }
    }
}

/// A task's name, timing and columns.
#[derive(Clone, Debug)]
pub struct TaskInfo(Spec);

impl TaskInfo {
    /// An episode lasts up to `horizon` control steps, at `rate_hz` of them a second.
    pub fn new(name: &str, rate_hz: f64, horizon: usize) -> Self {
        Self(Spec { name: name.to_owned(), rate_hz, horizon, ..Spec::default() })
    }

    /// Adds `size` numbers to the observation.
    pub fn observation(mut self, name: &str, size: usize) -> Self {
        let columns = (0..size).map(|index| format!("{name}.{index}")).collect();
        self.0.observations.push(ObservationGroup { name: name.to_owned(), columns });
        self
    }

    /// Adds an image of [height × width × channels] bytes to the observation.
    pub fn image(mut self, name: &str, height: usize, width: usize, channels: usize) -> Self {
        self.0.images.push(ImageSpec {
            name: name.to_owned(),
            shape: [height, width, channels],
            crop: Crop::WHOLE,
            span: None,
        });
        self
    }

    /// Adds `length` tokens to the observation. Each is below `vocabulary`, and 0 is padding.
    pub fn tokens(mut self, name: &str, length: usize, vocabulary: usize) -> Self {
        self.0.tokens.push(TokenSpec { name: name.to_owned(), length, vocabulary });
        self
    }

    /// Adds one number to the action.
    pub fn action(mut self, name: &str, low: f32, high: f32) -> Self {
        self.0.actions.push(ActionColumn {
            name: name.to_owned(),
            actuation: Actuation::Direct { range: [low, high] },
        });
        self
    }
}

/// Lets `task.name` be this task's name. `make` is called for each instance.
pub fn add_task<T: Task + 'static>(
    info: TaskInfo,
    make: impl Fn() -> Result<T> + Send + Sync + 'static,
) -> Result<()> {
    zpolicy_sim::add_task(info.0, Arc::new(move || Ok(Box::new(Instance(make()?)))))
}

/// Lets `learner.name` be `name`. `defaults` are the settings that suit it, as TOML, and `make`
/// takes the run's seed.
pub fn add_learner<L: Learner + 'static>(
    name: &'static str,
    defaults: &'static str,
    make: impl Fn(u64) -> L + Send + Sync + 'static,
) -> Result<()> {
    Layer::from_toml(defaults).with_context(|| format!("the defaults of {name}"))?;
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '-';
    ensure!(
        !name.is_empty() && name.chars().all(is_plain) && zpolicy_downstream::find_learner(name).is_err(),
        "the learner name `{name}` is taken, or holds more than small letters, digits and -. Choose another"
    );
    added::add(name, defaults, Box::new(move |seed| Box::new(make(seed))));
    Ok(())
}

struct Instance<T>(T);

impl<T: Task> Backend for Instance<T> {
    fn reset(&mut self, seed: u32) -> Result<Vec<f32>> {
        self.0.reset(seed.into())
    }

    fn images(&self) -> Result<Vec<u8>> {
        Ok(self.0.images())
    }

    fn tokens(&self) -> Vec<u32> {
        self.0.tokens()
    }

    fn step(&mut self, action: &[f32]) -> Result<Report> {
        let Outcome { observation, reward, success, terminated } = self.0.step(action)?;
        Ok(Report {
            observation,
            step: Step { reward, success, end: terminated.then_some(End::Terminal), ..Step::default() },
        })
    }
}
