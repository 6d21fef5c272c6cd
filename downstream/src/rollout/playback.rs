//! Plays recorded actions again, to get all that a rollout did not keep.

use std::sync::Arc;

use anyhow::Result;
use zpolicy_sim::{Environment, Notice, Snapshot, Step, Task};

use crate::episode::Start;

#[derive(Default)]
pub struct Playback {
    /// There is one before each step and one after the last, if the task has snapshots.
    pub snapshots: Vec<Snapshot>,
    /// [(steps + 1) × observation size]
    pub observations: Vec<f32>,
    pub steps: Vec<Step>,
}

impl Playback {
    /// `actions` is [steps × actions].
    pub fn new(task: &Arc<Task>, start: &Start, actions: &[f32]) -> Result<Self> {
        Self::watched(task, start, actions, |_| Ok(()))
    }

    /// Calls `watch` at the start and after each step. It may draw an environment that starts from a seed.
    pub fn watched(
        task: &Arc<Task>,
        start: &Start,
        actions: &[f32],
        mut watch: impl FnMut(&mut dyn Environment) -> Result<()>,
    ) -> Result<Self> {
        let mut environment = task.environment()?;
        let mut playback = Self::default();
        match start {
            Start::State(snapshot) => {
                environment.restore(snapshot)?;
                environment.expect(Notice::Steps { commands: actions, has_targets: false });
                playback.snapshots.push(snapshot.clone());
            }
            Start::Seed(seed) => environment.reset_for_drawing(*seed)?,
        }
        environment.observe(&mut playback.observations);
        watch(&mut *environment)?;
        for action in actions.chunks(task.spec().actions.len()) {
            let step = environment.step(action)?;
            playback.steps.push(step);
            playback.snapshots.extend(environment.snapshot());
            environment.observe(&mut playback.observations);
            watch(&mut *environment)?;
            // A replay that strays may end early, and another simulator must not be stepped past its end.
            if step.end.is_some() && !task.can().model {
                break;
            }
        }
        Ok(playback)
    }
}
