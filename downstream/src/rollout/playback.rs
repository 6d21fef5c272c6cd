//! Plays recorded actions again, to get all that a rollout did not keep.

use std::sync::Arc;

use anyhow::{Context, Result};
use zpolicy_sim::{Snapshot, Step, Task};

pub struct Playback {
    /// There is one before each step, and one after the last.
    pub snapshots: Vec<Snapshot>,
    /// [(steps + 1) × observation size]
    pub observations: Vec<f32>,
    pub steps: Vec<Step>,
}

impl Playback {
    /// `actions` is [steps × actions].
    pub fn new(task: &Arc<Task>, start: &Snapshot, actions: &[f32]) -> Result<Self> {
        let mut environment = task.environment()?;
        environment.restore(start)?;
        let mut playback =
            Self { snapshots: vec![start.clone()], observations: Vec::new(), steps: Vec::new() };
        environment.observe(&mut playback.observations);
        for action in actions.chunks(task.spec().actions.len()) {
            playback.steps.push(environment.step(action)?);
            playback.snapshots.push(environment.snapshot().context("this environment cannot be recorded")?);
            environment.observe(&mut playback.observations);
        }
        Ok(playback)
    }
}
