//! An environment that shows what a caller measures, so that the one rollout loop can run for a robot that it does not
//! step.

use std::sync::mpsc::Receiver;

use anyhow::Result;
use zpolicy_sim::{Environment, Placement, Spec, Step};

use crate::episode::{SubEnv, Transition};

pub const NOT_A_NUMBER: &str = "the policy's action is NaN. Check the observation's order and units";

#[derive(Clone)]
pub struct Sensed {
    pub observation: Vec<f32>,
    pub pose: Vec<f32>,
    pub frame: Vec<u8>,
    pub instruction: Option<String>,
}

pub struct Mirror<'a> {
    spec: &'a Spec,
    /// Each step takes the next.
    sensed: Receiver<Sensed>,
    now: Sensed,
}

impl<'a> Mirror<'a> {
    pub fn new(spec: &'a Spec, sensed: Receiver<Sensed>) -> Result<Self> {
        Ok(Self { spec, now: sensed.recv()?, sensed })
    }
}

/// Nothing learns from these episodes, and they may go on for hours, so only their skills' count is kept.
pub fn forget_last_skill(env: &mut SubEnv) {
    env.episode.segments.last_mut().into_iter().for_each(|skill| *skill = Transition::default());
}

impl Environment for Mirror<'_> {
    fn spec(&self) -> &Spec {
        self.spec
    }

    fn reset(&mut self, _: Placement) -> Result<()> {
        Ok(())
    }

    fn step(&mut self, _: &[f32]) -> Result<Step> {
        self.now = self.sensed.recv()?;
        Ok(Step::default())
    }

    fn observe(&self, observation: &mut Vec<f32>) {
        observation.extend(&self.now.observation);
    }

    fn images(&self) -> Result<Vec<u8>> {
        Ok(self.now.frame.clone())
    }

    fn instruction(&self) -> Option<String> {
        self.now.instruction.clone()
    }

    fn measure_pose(&self, pose: &mut [f32]) {
        pose.copy_from_slice(&self.now.pose);
    }
}
