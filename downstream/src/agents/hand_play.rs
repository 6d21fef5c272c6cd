//! Smooth random play of a robot's hands, which keeps near where they start.

use std::sync::Arc;

use anyhow::Result;
use glam::Vec3;
use zpolicy_sim::{Actuation, Environment, Placement, Task};
use zpolicy_skills::SkillsConfig;

use super::StepAgent;
use super::play::{Play, PlayAgent};
use crate::execution::{Controller, Frame, HandDriver, HandStep};

/// For an arm of size 1, a hand moves at up to this many m/s along each axis, and this many metres from its start.
const SPEED: f32 = 0.2;
const ROOM: f32 = 0.3;
/// A hand may use all of its turn about an axis in this many seconds.
const TURN_SECONDS: f32 = 1.2;
/// Each hand draws a shift, a turn and its gripper.
const DRAWS: usize = 7;

pub struct HandPlayAgent {
    driver: HandDriver,
    draws: PlayAgent,
}

struct HandPlay<'a> {
    driver: HandDriver,
    /// These are the hands' draws, and then one for each action.
    draws: Play<'a>,
    starts: Vec<Frame>,
}

impl HandPlayAgent {
    pub fn new(task: &Arc<Task>, config: &SkillsConfig, seed: u64) -> Result<Self> {
        let driver = HandDriver::new(task, config)?;
        let free = std::iter::repeat_n(Actuation::Velocity { max_speed: 1.0 }, DRAWS * driver.hands().len());
        let actuations = free.chain(task.spec().actions.iter().map(|action| action.actuation)).collect();
        Ok(Self { driver, draws: PlayAgent { actuations, length: config.length(), seed } })
    }
}

impl StepAgent for HandPlayAgent {
    fn controller(&self, placement: Placement) -> impl Controller {
        HandPlay { driver: self.driver.clone(), draws: self.draws.of(placement), starts: Vec::new() }
    }
}

/// Turns back each part of a step that would lead further beyond `room`.
fn kept_within(step: Vec3, offset: Vec3, room: Vec3) -> Vec3 {
    Vec3::select(offset.abs().cmpgt(room), -step.abs() * offset.signum(), step)
}

impl Controller for HandPlay<'_> {
    fn act(&mut self, environment: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        let draws = Vec::from_iter(self.draws.next_actions().iter().map(|draw| draw.clamp(-1.0, 1.0)));
        let hands = self.driver.hands().to_vec();
        let seconds = environment.spec().rate_hz.recip() as f32;
        let step = |(index, draws): (usize, &[f32])| {
            let hand = &hands[index];
            let start = self.starts.get(index).copied().unwrap_or_default();
            let Frame { position, rotation } = self.driver.target(index).unwrap_or_default();
            let turned = rotation * start.rotation.inverse();
            let turned = if turned.w < 0.0 { -turned } else { turned }.to_scaled_axis();
            let shift = Vec3::from_slice(draws) * SPEED * hand.size * seconds;
            let turn = Vec3::from_slice(&draws[3..]) * hand.turns / TURN_SECONDS * seconds;
            HandStep {
                shift: kept_within(shift, position - start.position, Vec3::splat(ROOM * hand.size)),
                turn: kept_within(turn, turned, hand.turns),
                is_closed: draws[6] > 0.0,
            }
        };
        let steps = Vec::from_iter(draws.chunks(DRAWS).take(hands.len()).enumerate().map(step));
        environment.measure_pose(action);
        self.driver.act(&steps, action)?;
        if self.starts.is_empty() {
            self.starts.extend((0..hands.len()).filter_map(|hand| self.driver.target(hand)));
        }
        // What no hand moves plays on its own.
        let is_own =
            |slot: usize| hands.iter().all(|hand| !hand.joints.contains(&slot) && hand.gripper != Some(slot));
        for slot in (0..action.len()).filter(|&slot| is_own(slot)) {
            action[slot] = draws[DRAWS * hands.len() + slot];
        }
        Ok(())
    }
}
