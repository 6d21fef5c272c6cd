//! The agent that repeats a demonstration's carries, in one skill that lasts the whole episode.

use std::collections::VecDeque;

use anyhow::Result;
use itertools::Itertools;
use zpolicy_kernels::Stream;
use zpolicy_sim::{Actuation, Environment, Task};
use zpolicy_skills::Decoded;

use super::carries::Carry;
use super::route::{self, Move, Style};
use super::scene::Scene;
use crate::agents::Agent;
use crate::episode::{Choice, SubEnv};
use crate::execution::{Controller, Controllers, Frame};

/// The shares of a joint's error, and of that error's latest change, that one control step corrects.
/// They are gentle, since Sawyer overshoots at a skill's gain and a swing that is recorded grows when
/// a skill tracks it.
const GAIN: f32 = 0.3;
const DAMPING: f32 = 0.4;
/// The most of the horizon that the moves may fill. They are hurried to fit.
const BUSY_SHARE: f32 = 0.9;

/// Hands each episode of one batch its imitator.
pub struct Imitators(pub Vec<Imitator>);

impl Agent for Imitators {
    fn controllers(&mut self, _: &[Choice], _: Option<Decoded>, _: &[SubEnv]) -> Result<Controllers<'_>> {
        Ok(self.0.drain(..).map(|imitator| Box::new(imitator) as _).collect())
    }
}

pub struct Imitator {
    scene: Scene,
    style: Style,
    stream: Stream,
    /// Control steps for each second of a move.
    pace: f32,
    /// The first is under way. Each half of it is planned when it starts, from where the objects then stand.
    carries: VecDeque<Carry>,
    has_taken: bool,
    moves: VecDeque<Move>,
    /// Where the hands were meant to be when the first of `moves` began, and the steps since.
    hands: Vec<Frame>,
    steps: f32,
    /// The pose that the robot tracks. It is empty before the first step.
    reference: Vec<f32>,
    /// The reference less the measured pose, at the step before.
    errors: Vec<f32>,
}

impl Imitator {
    pub fn new(task: &Task, carries: &[Carry], style: Style, stream: Stream) -> Result<Self> {
        let spec = task.spec();
        let seconds = carries.iter().map(route::duration).sum::<f32>();
        let pace = (spec.rate_hz as f32 * style.tuning.time).min(BUSY_SHARE * spec.horizon as f32 / seconds);
        Ok(Self {
            scene: Scene::new(task)?,
            style,
            stream,
            pace,
            carries: carries.to_vec().into(),
            has_taken: false,
            moves: VecDeque::new(),
            hands: Vec::new(),
            steps: 0.0,
            reference: Vec::new(),
            errors: vec![0.0; spec.actions.len()],
        })
    }

    fn plan_next_stage(&mut self, environment: &dyn Environment) -> Result<()> {
        let Some(carry) = self.carries.front() else { return Ok(()) };
        let objects = self.scene.objects(environment)?;
        // A hand that could not turn as it was meant to goes on from how it is.
        self.hands = self.scene.hands(&self.reference);
        if self.has_taken {
            self.moves.extend(route::deliver(carry, self.style, &self.hands, &objects));
            self.carries.pop_front();
        } else {
            self.moves.extend(route::take(carry, self.style, &self.hands, &objects, &mut self.stream));
        }
        self.has_taken = !self.has_taken;
        Ok(())
    }

    fn advance_reference(&mut self, max_step: f32) {
        let Some(Move { hands: ends, closed, seconds }) = self.moves.front() else { return };
        self.steps += 1.0;
        let time = (self.steps / (seconds * self.pace).round().max(1.0)).min(1.0);
        let share = time * time * (3.0 - 2.0 * time);
        let between =
            |(hand, end): (&Frame, &Option<Frame>)| end.map_or(*hand, |end| hand.toward(end, share));
        let hands = self.hands.iter().zip(ends).map(between).collect_vec();
        let target = hands.iter().flat_map(|hand| hand.hand_values()).collect_vec();
        let before = self.reference.clone();
        self.scene.kinematics.follow(&target, &mut self.reference, max_step);
        let is_behind =
            before.iter().zip(&self.reference).any(|(from, to)| (to - from).abs() > 0.99 * max_step);
        for slot in self.scene.grippers.iter().zip(ends).filter_map(|(slot, end)| end.and(*slot)) {
            self.reference[slot] = f32::from(!closed);
        }
        if time == 1.0 && !is_behind {
            self.hands = hands;
            self.steps = 0.0;
            self.moves.pop_front();
        }
    }
}

impl Controller for Imitator {
    fn act(&mut self, environment: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        environment.measure_pose(action);
        if self.reference.is_empty() {
            self.reference = action.to_vec();
        }
        if self.moves.is_empty() {
            self.plan_next_stage(environment)?;
        }
        let spec = environment.spec();
        let rate_hz = spec.rate_hz as f32;
        self.advance_reference(self.style.tuning.max_speed / rate_hz);
        for (i, (value, column)) in action.iter_mut().zip(&spec.actions).enumerate() {
            *value = match column.actuation {
                Actuation::Velocity { max_speed } => {
                    let error = self.reference[i] - *value;
                    let change = error - std::mem::replace(&mut self.errors[i], error);
                    (GAIN * error + DAMPING * change) * rate_hz / max_speed
                }
                Actuation::Target { reach, .. } => (self.reference[i] - *value) / reach,
                Actuation::Gripper => 1.0 - 2.0 * self.reference[i],
                direct => direct.shrink(self.reference[i]),
            };
        }
        Ok(())
    }
}
