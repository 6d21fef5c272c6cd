//! Shows what a z does, by running its skill on a copy of the scene.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use zpolicy_downstream::SkillStepper;
use zpolicy_kernels::Latent;
use zpolicy_sim::{Environment, Snapshot, Task};
use zpolicy_skills::{Skills, SkillsConfig};

/// A slider reaches this many standard deviations either way.
const REACH: f32 = 3.0;

pub struct Sliders {
    skills: Skills,
    stepper: SkillStepper,
    scratch: Box<dyn Environment>,
}

/// Holds one skill's actions, and the state before each and after the last.
pub struct Preview {
    pub actions: Vec<Vec<f32>>,
    pub states: Vec<Snapshot>,
}

impl Sliders {
    pub fn new(skills: Skills, task: &Arc<Task>, config: &SkillsConfig) -> Result<Self> {
        Ok(Self {
            stepper: SkillStepper::of_skills(&skills, task, config)?,
            scratch: task.environment()?,
            skills,
        })
    }

    /// Discrete skills have one slider, which chooses the code.
    pub fn describe(&self) -> Value {
        match self.skills.latent() {
            Latent::Continuous(count) => {
                json!({"name": "z", "count": count, "min": -REACH, "max": REACH, "step": 0.1})
            }
            Latent::Code(codes) => json!({"name": "code", "count": 1, "min": 0, "max": codes - 1, "step": 1}),
        }
    }

    /// `values` are the sliders'.
    pub fn preview(&mut self, values: &[f32], start: &Snapshot) -> Result<Preview> {
        let value = |index: usize| values.get(index).copied().unwrap_or(0.0);
        let z: Vec<_> = match self.skills.latent() {
            Latent::Continuous(count) => (0..count).map(|index| value(index).clamp(-REACH, REACH)).collect(),
            Latent::Code(codes) => {
                (0..codes).map(|code| f32::from(code == (value(0) as usize).min(codes - 1))).collect()
            }
        };
        let mut preview = Preview { actions: Vec::new(), states: vec![start.clone()] };
        self.scratch.restore(start)?;
        self.stepper.reset();
        loop {
            let (mut pose, mut observation) = (vec![0.0; self.scratch.spec().actions.len()], Vec::new());
            self.scratch.measure_pose(&mut pose);
            self.scratch.observe(&mut observation);
            if preview.actions.is_empty() {
                self.stepper.start_skill(&self.skills, &z, &pose, &observation)?;
            }
            let Some(action) = self.stepper.act(pose, &observation)? else { return Ok(preview) };
            self.scratch.step(&action)?;
            preview.states.push(self.scratch.snapshot().context("the task has no snapshots")?);
            preview.actions.push(action);
        }
    }
}
