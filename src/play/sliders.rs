//! Shows what a z does, by running its skill on a copy of the scene.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use zpolicy_downstream::{SkillStepper, as_seen, observe};
use zpolicy_kernels::Latent;
use zpolicy_sim::{Environment, Snapshot, Task};
use zpolicy_skills::{Skills, SkillsConfig};

/// A slider reaches this many standard deviations either way.
const REACH: f32 = 3.0;

pub struct Sliders {
    skills: Skills,
    stepper: SkillStepper,
    scratch: Box<dyn Environment>,
    /// Each slider stands at its value. Every page shows these.
    values: Vec<f32>,
}

/// Holds one skill's actions, and the state before each and after the last.
pub struct Preview {
    pub actions: Vec<Vec<f32>>,
    pub states: Vec<Snapshot>,
}

impl Sliders {
    pub fn new(skills: Skills, task: &Arc<Task>, config: &SkillsConfig) -> Result<Self> {
        let count = match skills.latent() {
            Latent::Continuous(count) => count,
            Latent::Code(_) => 1,
        };
        Ok(Self {
            values: vec![0.0; count],
            stepper: SkillStepper::of_skills(&skills, task, &as_seen(task.spec(), &skills)?, config)?,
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

    pub fn values(&self) -> &[f32] {
        &self.values
    }

    pub fn set(&mut self, values: &[f32]) {
        for (own, value) in self.values.iter_mut().zip(values) {
            *own = match self.skills.latent() {
                Latent::Continuous(_) => value.clamp(-REACH, REACH),
                Latent::Code(codes) => value.round().clamp(0.0, (codes - 1) as f32),
            };
        }
    }

    pub fn preview(&mut self, start: &Snapshot) -> Result<Preview> {
        let z: Vec<_> = match self.skills.latent() {
            Latent::Continuous(_) => self.values.clone(),
            Latent::Code(codes) => {
                (0..codes).map(|code| f32::from(code == self.values[0] as usize)).collect()
            }
        };
        let mut preview = Preview { actions: Vec::new(), states: vec![start.clone()] };
        self.scratch.restore(start)?;
        self.stepper.reset();
        loop {
            let mut pose = vec![0.0; self.scratch.spec().actions.len()];
            self.scratch.measure_pose(&mut pose);
            let observation = observe(&*self.scratch, self.skills.estimator.as_ref())?;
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
