//! What another simulator must give, and declare.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use crate::environment::{Actuation, Spec, Step, TokenSpec};

pub const MAX_HORIZON: usize = 100_000;

pub struct Report {
    pub observation: Vec<f32>,
    pub step: Step,
}

/// Wraps one instance of a simulator. Actions are in its own units.
pub trait Backend: Send {
    /// Starts an episode, and returns its first observation.
    fn reset(&mut self, seed: u32) -> Result<Vec<f32>>;

    fn step(&mut self, action: &[f32]) -> Result<Report>;

    fn images(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    fn true_state(&self) -> Vec<f32> {
        Vec::new()
    }

    fn tokens(&self) -> Vec<u32> {
        Vec::new()
    }

    fn instruction(&self) -> Option<String> {
        None
    }

    /// See [`crate::Environment::info`].
    fn info(&self) -> Vec<(String, f64)> {
        Vec::new()
    }

    /// Returns the action that a person took in the latest step, in place of the one that was asked for.
    fn intervention(&self) -> Option<Vec<f32>> {
        None
    }

    /// Returns what a scripted expert would do now. It is asked only if the spec declares one.
    fn scripted_action(&mut self) -> Result<Vec<f32>> {
        bail!("the simulator has no scripted expert")
    }

    /// Comes before the reset of an episode that will be drawn, so that no other pays for a renderer.
    fn enable_drawing(&mut self) -> Result<()> {
        Ok(())
    }

    /// See [`crate::Environment::draw`].
    fn draw(&mut self, _width: usize, _height: usize) -> Result<Vec<u8>> {
        bail!("the simulator does not draw itself")
    }

    /// These two announce requests, as [`crate::Environment::expect`] does.
    fn expect_reset(&mut self, _seed: u32) {}

    fn expect_steps(&mut self, _actions: Vec<Vec<f32>>) {}
}

pub type BackendFactory = Arc<dyn Fn() -> Result<Box<dyn Backend>> + Send + Sync>;

pub fn check_spec(spec: &Spec) -> Result<()> {
    let Spec { name, horizon, rate_hz, .. } = spec;
    let seen = spec.observation_size();
    let actions = spec.actions.len();
    ensure!(
        seen > 0 || !spec.images.is_empty(),
        "{name} observes no numbers and no picture. Give it a Box or a Discrete to observe"
    );
    ensure!(
        seen <= 10_000 && (1..=1024).contains(&actions),
        "{name} has {seen} observations and {actions} actions. The limits are 1 to 10000, beside pictures, and 1 to 1024. Leave some out"
    );
    ensure!(
        (1..=MAX_HORIZON).contains(horizon) && rate_hz.is_normal() && *rate_hz > 0.0,
        "{name} has a horizon of {horizon} at {rate_hz} Hz. It needs 1 to {MAX_HORIZON} steps, and a rate above 0"
    );
    let fits =
        |part: &TokenSpec| (1..=4096).contains(&part.length) && (1..=1 << 20).contains(&part.vocabulary);
    ensure!(
        spec.images.iter().all(|image| (1..=1 << 22).contains(&image.bytes()))
            && spec.tokens.iter().all(fits),
        "{name} has an empty or oversized part. An image takes up to 4 MiB, and a sequence up to 4096 tokens of 1048576 kinds"
    );
    for column in &spec.actions {
        if let Actuation::Direct { range: [low, high] } = column.actuation {
            ensure!(
                (high - low).is_finite() && low <= high,
                "{} of {name} runs from {low} to {high}. Give it finite bounds, the lower first",
                column.name
            );
        }
    }
    Ok(())
}
