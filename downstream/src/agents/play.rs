//! Smooth random play, for pretraining where there are no demonstrations.

use anyhow::Result;
use zpolicy_kernels::Stream;
use zpolicy_sim::{Actuation, Environment, Placement};

use super::StepAgent;
use crate::episode::stream;
use crate::execution::Controller;

/// Knots are drawn from this far beyond ±1 and clipped, since many tasks need an action at its limit.
const REACH: f32 = 1.3;

pub struct PlayAgent {
    pub actuations: Vec<Actuation>,
    pub length: usize,
    pub seed: u64,
}

/// Actions run in straight lines between random knots, which are one to three `length`s apart.
pub struct Play<'a> {
    agent: &'a PlayAgent,
    stream: Stream,
    present: Vec<f32>,
    knot: Vec<f32>,
    steps_left: usize,
}

impl PlayAgent {
    pub fn of(&self, placement: Placement) -> Play<'_> {
        let mut stream = stream(self.seed, "playing", placement);
        let present: Vec<_> = self.actuations.iter().map(|_| stream.symmetric(REACH)).collect();
        Play { agent: self, stream, knot: present.clone(), present, steps_left: 0 }
    }
}

impl Play<'_> {
    /// Returns the next step's actions, which may pass ±1.
    pub fn next_actions(&mut self) -> Vec<f32> {
        let PlayAgent { actuations, length, .. } = self.agent;
        if self.steps_left == 0 {
            self.steps_left = length + self.stream.below(2 * length + 1);
            self.knot.fill_with(|| self.stream.symmetric(REACH));
        }
        for (value, knot) in self.present.iter_mut().zip(&self.knot) {
            *value += (knot - *value) / self.steps_left as f32;
        }
        self.steps_left -= 1;
        let actions = actuations.iter().zip(&self.present);
        actions
            .map(|(&kind, &value)| if kind == Actuation::Gripper { value.signum() } else { value })
            .collect()
    }
}

impl Controller for Play<'_> {
    fn act(&mut self, _: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        action.copy_from_slice(&self.next_actions());
        Ok(())
    }
}

impl StepAgent for PlayAgent {
    fn controller(&self, placement: Placement) -> impl Controller {
        self.of(placement)
    }
}
