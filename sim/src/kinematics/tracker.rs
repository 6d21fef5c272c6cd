//! One arm following a moving target: damped least squares inside the joints' limits.
//!
//! Metres here are those of an arm of size 1. Another arm's lengths are divided by its size.

use std::f64::consts::TAU;

use glam::{DQuat, DVec3};

use super::arm::{Arm, Posture};
use super::chain::{Metric, Twist, solve_positive_definite, turn_between};
use crate::mujoco::Simulation;

const ITERATIONS: usize = 3;
/// This is the squared position error, in m², that weighs as much as one radian of orientation error.
const METRIC: Metric = Metric(0.005);
/// One iteration tries to close this much weighted error, in metres.
const STRIDE: f64 = 0.1;
/// An arm of under six joints cannot take every orientation, so its turns count this much less.
const SHORT_CHAIN_TURNS: f64 = 0.4;
const DAMPING: f64 = 1e-3;
/// Damping grows by this for each metre of error that no step can close. An arm that strains toward a target
/// out of reach would otherwise overshoot to either side in turn.
const STRAIN_DAMPING: f64 = 0.4;
/// Each joint is pulled this hard toward its preferred angle, for an angle measured in ranges.
const CENTRING: f64 = 2e-4;
/// The first joint is centred harder, which swings the elbow out and away from the head.
const BASE_CENTRING: f64 = 2.5e-3;
const PROJECTION_DAMPING: f64 = 2e-5;
/// The elbow stays bent by this many radians, which costs a millimetre of reach.
const LEAST_BEND: f64 = 0.1;

pub struct ArmTracker {
    arm: Arm,
    limits: Vec<[f64; 2]>,
    preferred: Vec<f64>,
}

impl ArmTracker {
    /// `scratch` stands at the start of an episode.
    pub fn new(arm: &Arm, scratch: &mut Simulation) -> Self {
        let limits = arm.chain.joints.iter().map(|joint| joint.range).collect();
        let mut tracker = Self { arm: arm.clone(), limits, preferred: arm.chain.angles(scratch) };
        if arm.posture == Posture::ElbowOut {
            tracker.keep_elbow_bent(scratch);
            tracker.preferred = tracker.limits.iter().map(|[low, high]| (low + high) / 2.0).collect();
        }
        tracker
    }

    /// Cuts the elbow's range short of straight. Baxter starts just past straight, from where the nearest
    /// way to draw the hand in would bend the elbow backward into its stop.
    fn keep_elbow_bent(&mut self, scratch: &mut Simulation) {
        let chain = &self.arm.chain;
        let elbow = self.limits.len() / 2;
        // A straight arm holds its hand farthest from the shoulder's axis.
        let mut reach = |angle: f64| {
            let mut angles = vec![0.0; chain.joints.len()];
            angles[elbow] = angle;
            self.place(scratch, &angles);
            chain.jacobian(scratch)[1].0.length()
        };
        let reaches = (-25..=25).map(|index| 0.02 * f64::from(index)).map(|angle| (angle, reach(angle)));
        let straight = reaches.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0.0, |(angle, _)| angle);
        self.limits[elbow][0] = self.limits[elbow][0].max(straight + LEAST_BEND);
    }

    /// Returns the hand's position and orientation at these angles, even if they are past a limit.
    pub fn place(&self, scratch: &mut Simulation, angles: &[f64]) -> (DVec3, DQuat) {
        scratch.pose_joints(&self.arm.chain.joints, angles.iter().copied());
        (self.arm.chain.tip.at(scratch), self.arm.orientation(scratch))
    }

    /// Returns angles within `max_step` of `start` that bring the hand nearer to `target`.
    pub fn follow(
        &self,
        scratch: &mut Simulation,
        target: (DVec3, DQuat),
        start: &[f64],
        max_step: f64,
    ) -> Vec<f64> {
        let mut angles = start.to_vec();
        let turns = if start.len() < 6 { SHORT_CHAIN_TURNS } else { 1.0 };
        let scaled = |(linear, angular): Twist| (linear / self.arm.size, angular * turns);
        for _ in 0..ITERATIONS {
            let (position, rotation) = self.place(scratch, &angles);
            let error = scaled((target.0 - position, turn_between(rotation, target.1)));
            let shrink = STRIDE / METRIC.dot(error, error).sqrt().max(STRIDE);
            let error = (shrink * error.0, shrink * error.1);
            let columns = Vec::from_iter(self.arm.chain.jacobian(scratch).into_iter().map(scaled));

            let centring = self.centring(&angles, &columns);
            let wanted = |i: usize| METRIC.dot(columns[i], error) + centring[i];
            let trial = self.step(&angles, METRIC.normal_equations(&columns, DAMPING, wanted));
            let left = columns.iter().zip(trial).fold(error, |left, (column, change)| {
                (left.0 - change * column.0, left.1 - change * column.1)
            });
            let strain = left.0.length() + METRIC.0 * left.1.length();
            let step = self
                .step(&angles, METRIC.normal_equations(&columns, DAMPING + STRAIN_DAMPING * strain, wanted));

            let allowed = |i: usize| (max_step - step[i].signum() * (angles[i] - start[i])) / step[i].abs();
            let share = (0..step.len()).map(allowed).fold(1.0, f64::min).max(0.0);
            angles.iter_mut().zip(&step).for_each(|(angle, change)| *angle += share * change);
            if share < 1.0 {
                break;
            }
        }
        angles
    }

    /// Returns the pull toward the preferred angles, less the part that would move the hand.
    fn centring(&self, angles: &[f64], columns: &[Twist]) -> Vec<f64> {
        let pull = |i: usize| {
            let [low, high] = self.limits[i];
            let strength =
                if i == 0 && self.arm.posture == Posture::ElbowOut { BASE_CENTRING } else { CENTRING };
            let range = if (high - low).is_finite() { high - low } else { TAU };
            PROJECTION_DAMPING * strength * (self.preferred[i] - angles[i]) / range.powi(2)
        };
        solve_positive_definite(METRIC.normal_equations(columns, PROJECTION_DAMPING, pull))
    }

    /// Solves for the change of each angle. A joint that would pass a limit stops there, and the
    /// others make up for it.
    fn step(&self, angles: &[f64], mut equations: Vec<Vec<f64>>) -> Vec<f64> {
        let size = angles.len();
        loop {
            let step = solve_positive_definite(equations.clone());
            let stopped =
                |i: usize| step[i].clamp(self.limits[i][0] - angles[i], self.limits[i][1] - angles[i]);
            let excess = |i: usize| (step[i] - stopped(i)).abs();
            let beyond = (0..size).filter(|&i| excess(i) > 1e-9);
            let Some(worst) = beyond.max_by(|&a, &b| excess(a).total_cmp(&excess(b))) else { return step };
            equations[worst] = (0..size).map(|i| f64::from(i == worst)).chain([stopped(worst)]).collect();
        }
    }
}
