//! Smooth random play, for pretraining where there are no demonstrations.

use anyhow::Result;
use zpolicy_kernels::Stream;
use zpolicy_sim::{Actuation, Environment, Placement, Spec};

use super::StepAgent;
use crate::episode::stream;
use crate::execution::Controller;

/// Knots are drawn from this far beyond ±1 and clipped, since many tasks need an action at its limit.
const REACH: f32 = 1.3;

pub struct PlayAgent {
    actuations: Vec<Actuation>,
    length: usize,
    seed: u64,
}

/// Actions run in straight lines between random knots, which are one to three `length`s apart.
pub struct Play {
    actuations: Vec<Actuation>,
    length: usize,
    stream: Stream,
    present: Vec<f32>,
    knot: Vec<f32>,
    steps_left: usize,
}

impl PlayAgent {
    pub fn new(spec: &Spec, length: usize, seed: u64) -> Self {
        Self::of_actuations(spec.actions.iter().map(|action| action.actuation).collect(), length, seed)
    }

    pub fn of_actuations(actuations: Vec<Actuation>, length: usize, seed: u64) -> Self {
        Self { actuations, length, seed }
    }

    pub fn of(&self, placement: Placement) -> Play {
        let actuations = self.actuations.clone();
        let mut stream = stream(self.seed, "playing", placement);
        let present: Vec<_> = actuations.iter().map(|_| stream.symmetric(REACH)).collect();
        Play { actuations, length: self.length, stream, knot: present.clone(), present, steps_left: 0 }
    }
}

impl Play {
    fn next(&mut self) -> impl Iterator<Item = (Actuation, f32)> {
        if self.steps_left == 0 {
            self.steps_left = self.length + self.stream.below(2 * self.length + 1);
            self.knot.fill_with(|| self.stream.symmetric(REACH));
        }
        for (value, knot) in self.present.iter_mut().zip(&self.knot) {
            *value += (knot - *value) / self.steps_left as f32;
        }
        self.steps_left -= 1;
        self.actuations.iter().zip(&self.present).map(|(&actuation, &value)| match actuation {
            Actuation::Gripper => (actuation, value.signum()),
            _ => (actuation, value),
        })
    }

    /// Returns the next step's actions, within ±1.
    pub fn next_actions(&mut self) -> Vec<f32> {
        self.next().map(|(_, value)| value.clamp(-1.0, 1.0)).collect()
    }

    /// [steps × actions], in the actions' own units.
    pub fn stretched(&mut self, steps: usize) -> Vec<f32> {
        let mut values = Vec::new();
        (0..steps)
            .for_each(|_| values.extend(self.next().map(|(actuation, value)| actuation.stretch(value))));
        values
    }
}

impl Controller for Play {
    fn act(&mut self, _: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        action.iter_mut().zip(self.next()).for_each(|(slot, (_, value))| *slot = value);
        Ok(())
    }
}

impl StepAgent for PlayAgent {
    fn controller(&self, placement: Placement) -> impl Controller {
        self.of(placement)
    }
}
