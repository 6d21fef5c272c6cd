//! Performs one skill to its end.

use std::collections::VecDeque;

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::{Stream, to_host};

use super::Events;
use super::world::{Goal, Intent};
use crate::Description;

/// The flow starts from noise of this deviation. Less is more precise, and some lets a second attempt differ.
const NOISE: f32 = 0.5;
/// With nothing to do, it waits for this many windows.
const IDLE_WINDOWS: usize = 10;

pub struct Pursuit<'a> {
    skills: &'a Description,
    events: &'a Events,
    intent: Option<Intent>,
    /// The contexts of its first step, and of the latest at which it decoded.
    first: Vec<f32>,
    earlier: Vec<f32>,
    due: VecDeque<Vec<f32>>,
    steps_left: usize,
    stream: Stream,
}

impl<'a> Pursuit<'a> {
    /// Begins the skill of this `code` from `context`. `number` counts the episode's skills, and seeds the flow's noise.
    pub fn new(
        (skills, events): (&'a Description, &'a Events),
        code: usize,
        context: &[f32],
        goal: &Goal,
        number: usize,
    ) -> Result<Self> {
        let world = &events.world;
        let intent = events.intent_of(code, &world.places(context), goal)?;
        Ok(Self {
            steps_left: intent
                .as_ref()
                .map_or(IDLE_WINDOWS * world.window, |intent| world.patience(intent.kind)),
            skills,
            events,
            intent,
            first: context.to_vec(),
            earlier: context.to_vec(),
            due: VecDeque::new(),
            stream: Stream::new(0, "pursuing", number as u64),
        })
    }

    pub fn is_finished(&self) -> bool {
        self.steps_left == 0
    }

    /// Returns the pose to go to from the present `context`. A skill ends with the step at which it is told to stop.
    pub fn next_pose(&mut self, context: &[f32]) -> Result<Vec<f32>> {
        let Self { skills, events: events @ Events { world, flow, .. }, .. } = *self;
        let columns = skills.columns.len();
        self.steps_left = self.steps_left.saturating_sub(1);
        let Some(intent) = &self.intent else {
            // A direct action has no pose to hold, and its mean is the nearest to doing nothing.
            return Ok(
                if skills.architecture.ignores_pose { &skills.mean } else { &self.first[..columns] }.to_vec()
            );
        };
        if self.due.is_empty() {
            let mut features = Vec::new();
            world.write_stop_features([&self.first, &self.earlier, context], intent, &mut features);
            if to_host(&events.stop_log_odds(features)?)?[0] > 0.0 {
                self.steps_left = 0;
            }
            context.clone_into(&mut self.earlier);

            let mut features = skills.normalised_contexts(&context[..columns], columns);
            world.write_features(context, intent, &mut features);
            let noise = (self.stream.noise((1, flow.latent().size()), events.device())? * f64::from(NOISE))?;
            let poses =
                to_host(&flow.decode(&noise, &Tensor::from_vec(features, (1, ()), events.device())?)?)?;
            self.due.extend(
                poses.chunks(columns).take(world.window).map(|pose| skills.denormalised(pose, columns)),
            );
        }
        Ok(self.due.pop_front().unwrap_or_default())
    }
}
