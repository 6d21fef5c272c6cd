//! Other people's simulators as environments. Their actions are direct, and their state is hidden.

use std::sync::{Arc, PoisonError, RwLock};

use anyhow::{Result, bail, ensure};

use crate::catalogue::Origin;
use crate::environment::{Actuation, End, Environment, ImageSpec, Notice, Placement, Spec, Step};

pub struct Report {
    pub observation: Vec<f32>,
    pub step: Step,
}

/// One instance of a simulator. Actions are in its own units.
pub trait Backend: Send {
    /// Returns the observation.
    fn reset(&mut self, seed: u32) -> Result<Vec<f32>>;

    fn step(&mut self, action: &[f32]) -> Result<Report>;

    fn images(&self) -> Vec<u8> {
        Vec::new()
    }

    fn tokens(&self) -> Vec<u32> {
        Vec::new()
    }

    /// As [`Environment::info`].
    fn info(&self) -> Vec<(String, f64)> {
        Vec::new()
    }

    /// These two are as [`Environment::expect`].
    fn expect_reset(&mut self, _seed: u32) {}

    fn expect_steps(&mut self, _actions: Vec<Vec<f32>>) {}
}

pub type Maker = Arc<dyn Fn() -> Result<Box<dyn Backend>> + Send + Sync>;

pub struct AddedTask {
    pub(crate) spec: Spec,
    pub(crate) maker: Maker,
}

static ADDED: RwLock<Vec<&'static AddedTask>> = RwLock::new(Vec::new());

/// From now on, `task.name` may be the spec's name.
pub fn add_task(mut spec: Spec, maker: Maker) -> Result<()> {
    spec.can.longer_horizon = true;
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
    ensure!(
        !spec.name.is_empty() && spec.name.chars().all(is_plain) && Origin::of(&spec.name).is_err(),
        "the task name `{}` is taken, or holds more than letters, digits, - and _. Choose another",
        spec.name
    );
    check_spec(&spec)?;
    ADDED
        .write()
        .unwrap_or_else(PoisonError::into_inner)
        .push(Box::leak(Box::new(AddedTask { spec, maker })));
    Ok(())
}

pub fn added_tasks() -> Vec<&'static AddedTask> {
    ADDED.read().unwrap_or_else(PoisonError::into_inner).clone()
}

pub fn check_spec(spec: &Spec) -> Result<()> {
    let (name, seen, actions) = (&spec.name, spec.observation_size(), spec.actions.len());
    ensure!(
        (1..=10_000).contains(&seen) && (1..=1024).contains(&actions),
        "{name} has {seen} observations and {actions} actions. The limits are 1 to 10000 and 1 to 1024, so leave images out"
    );
    ensure!(
        (1..=100_000).contains(&spec.horizon) && spec.rate_hz.is_normal() && spec.rate_hz > 0.0,
        "{name} has a horizon of {} at {} Hz. It needs 1 to 100000 steps, and a rate above 0",
        spec.horizon,
        spec.rate_hz
    );
    ensure!(
        spec.images.iter().all(|image| (1..=1 << 22).contains(&image.bytes()))
            && spec
                .tokens
                .iter()
                .all(|part| (1..=4096).contains(&part.length) && (1..=1 << 20).contains(&part.vocabulary)),
        "{name} has an empty or oversized part. An image takes up to 4 MiB, and a sequence up to 4096 tokens of 1048576 kinds"
    );
    for column in &spec.actions {
        if let Actuation::Direct { range: [low, high] } = column.actuation {
            ensure!(
                (high - low).is_finite() && low < high,
                "{} of {name} runs from {low} to {high}. Give it finite bounds, the lower first",
                column.name
            );
        }
    }
    Ok(())
}

pub struct Adapter {
    spec: Arc<Spec>,
    backend: Box<dyn Backend>,
    end_on_success: bool,
    observation: Vec<f32>,
    /// In the backend's units.
    latest_action: Vec<f32>,
    steps: usize,
}

impl Adapter {
    pub fn new(spec: Arc<Spec>, backend: Box<dyn Backend>, end_on_success: bool) -> Self {
        let (observation, latest_action, steps) = Default::default();
        Self { spec, backend, end_on_success, observation, latest_action, steps }
    }

    fn stretched(&self, action: &[f32]) -> Vec<f32> {
        self.spec.actions.iter().zip(action).map(|(column, &value)| column.actuation.stretch(value)).collect()
    }

    fn take_in(&mut self, observation: Vec<f32>, reward: f32) -> Result<()> {
        let (name, steps, size) = (&self.spec.name, self.steps, self.spec.observation_size());
        ensure!(
            observation.len() == size,
            "{name} gave {} observations at step {steps}, and declares {size}",
            observation.len()
        );
        self.observation = observation;
        let columns = self.spec.observation_names().map(String::as_str);
        let mut values = columns.zip(&self.observation).chain([("the reward", &reward)]);
        if let Some((column, value)) = values.find(|(_, value)| !value.is_finite()) {
            bail!("{name} gave {value} for {column} at step {steps}. Fix that in the environment");
        }
        Ok(())
    }
}

impl Environment for Adapter {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn expect(&mut self, notice: Notice) {
        match notice {
            Notice::Reset(placement) => self.backend.expect_reset(placement.seed()),
            Notice::Steps(actions) => {
                let rows = actions.chunks(self.spec.actions.len()).take(self.spec.horizon - self.steps);
                let usable = rows.take_while(|action| !action.iter().any(|value| value.is_nan()));
                self.backend.expect_steps(usable.map(|action| self.stretched(action)).collect());
            }
        }
    }

    fn reset(&mut self, placement: Placement) -> Result<()> {
        (self.steps, self.latest_action) = (0, self.stretched(&vec![0.0; self.spec.actions.len()]));
        let observation = self.backend.reset(placement.seed())?;
        self.take_in(observation, 0.0)
    }

    fn step(&mut self, action: &[f32]) -> Result<Step> {
        self.steps += 1;
        self.spec.check_action(action, self.steps)?;
        self.latest_action = self.stretched(action);
        let Report { observation, step } = self.backend.step(&self.latest_action)?;
        self.take_in(observation, step.reward)?;
        let succeeded = (step.success && self.end_on_success).then_some(End::Terminal);
        let end = succeeded.or(step.end).or((self.steps >= self.spec.horizon).then_some(End::TimeLimit));
        Ok(Step { end, ..step })
    }

    fn observe(&self, observation: &mut Vec<f32>) {
        observation.extend(&self.observation);
    }

    fn images(&self) -> Result<Vec<u8>> {
        let (bytes, due) =
            (self.backend.images(), self.spec.images.iter().map(ImageSpec::bytes).sum::<usize>());
        ensure!(
            bytes.len() == due,
            "{} gave {} bytes of images, and declares {due}",
            self.spec.name,
            bytes.len()
        );
        Ok(bytes)
    }

    fn tokens(&self) -> Result<Vec<u32>> {
        let tokens = self.backend.tokens();
        let bounds =
            self.spec.tokens.iter().flat_map(|part| std::iter::repeat_n(part.vocabulary, part.length));
        ensure!(
            tokens.len() == bounds.clone().count()
                && tokens.iter().zip(bounds).all(|(&token, bound)| (token as usize) < bound),
            "{} gave tokens that do not fit the lengths and vocabularies that it declares",
            self.spec.name
        );
        Ok(tokens)
    }

    fn info(&self) -> Vec<(String, f64)> {
        self.backend.info()
    }

    fn measure_pose(&self, pose: &mut [f32]) {
        pose.iter_mut().zip(&self.latest_action).for_each(|(value, latest)| *value = *latest);
    }
}
