//! Inverse kinematics for one arm.

use glam::{DQuat, DVec3};
use rand::{Rng, RngExt};

use crate::mujoco::{Body, Joint, JointKind, Point, Simulation, Site};

const ITERATIONS: usize = 40;
/// A joint may turn by this many radians in one iteration.
const MAX_STEP: f64 = 0.3;
/// This many metres of position error weigh as much as one radian of orientation error.
const ORIENTATION_WEIGHT: f64 = 0.2;
/// Keeps steps short where the arm is nearly straight.
const DAMPING: f64 = 2e-3;
/// A pull toward the preferred posture makes the answer a smooth function of the target.
const POSTURE_WEIGHT: f64 = 1e-4;

#[derive(Clone)]
pub struct Chain<Tip = Site> {
    pub joints: Vec<Joint>,
    /// Inverse kinematics places `tip` and orients `hand`.
    pub tip: Tip,
    pub hand: Body,
}

impl<Tip: Copy + Into<Point>> Chain<Tip> {
    pub fn angles(&self, simulation: &Simulation) -> Vec<f64> {
        self.joints.iter().map(|joint| simulation.positions()[joint.position]).collect()
    }

    pub fn set_angles(&self, simulation: &mut Simulation, angles: &[f64]) {
        for (joint, angle) in self.joints.iter().zip(angles) {
            simulation.positions_mut()[joint.position] = angle.clamp(joint.range[0], joint.range[1]);
        }
        simulation.follow_actuated_joints();
        simulation.refresh_frames();
    }

    /// Returns the same arm with only the joints nearest the base free to move.
    pub fn first_joints(&self, count: usize) -> Self {
        Self { joints: self.joints[..count].to_vec(), ..*self }
    }

    /// Returns the tip's linear and angular velocity for one rad/s of each joint.
    pub fn jacobian(&self, simulation: &Simulation) -> Vec<(DVec3, DVec3)> {
        let columns = simulation.jacobian(self.tip.into());
        let with_followers = |joint: &Joint| {
            let own = simulation.model().couplings().iter().filter(|coupling| coupling.leader == *joint);
            own.fold(columns[joint.velocity], |sum, coupling| {
                let (linear, angular) = columns[coupling.follower.velocity];
                (sum.0 + coupling.ratio * linear, sum.1 + coupling.ratio * angular)
            })
        };
        self.joints.iter().map(with_followers).collect()
    }

    /// Moves the arm in `scratch` as near to a position, and to a rotation if one is given, as it
    /// goes while staying close to `posture`. It uses damped least squares, and returns the angles.
    pub fn solve(
        &self,
        scratch: &mut Simulation,
        position: DVec3,
        rotation: Option<DQuat>,
        posture: &[f64],
    ) -> Vec<f64> {
        let turn_weight = if rotation.is_some() { ORIENTATION_WEIGHT.powi(2) } else { 0.0 };
        let dot = |a: (DVec3, DVec3), b: (DVec3, DVec3)| a.0.dot(b.0) + turn_weight * a.1.dot(b.1);
        self.set_angles(scratch, posture);
        for _ in 0..ITERATIONS {
            let mut angles = self.angles(scratch);
            let offset = position - self.tip.into().at(scratch);
            let turn =
                rotation.map_or(DVec3::ZERO, |to| turn_between(scratch.body_orientation(self.hand), to));
            let columns = self.jacobian(scratch);
            let equations = columns.iter().enumerate().map(|(i, &column)| {
                let mut row: Vec<f64> = columns.iter().map(|&other| dot(column, other)).collect();
                row[i] += DAMPING + POSTURE_WEIGHT;
                row.push(dot(column, (offset, turn)) + POSTURE_WEIGHT * (posture[i] - angles[i]));
                row
            });
            let step = solve_positive_definite(equations.collect());
            let largest = step.iter().fold(0.0, |largest: f64, change| largest.max(change.abs()));
            let scale = MAX_STEP / largest.max(MAX_STEP);
            angles.iter_mut().zip(&step).for_each(|(angle, change)| *angle += scale * change);
            self.set_angles(scratch, &angles);
            if largest < 1e-4 {
                break;
            }
        }
        self.angles(scratch)
    }
}

/// Draws a position within a joint's range, and within a turn or a metre of the middle of that.
pub fn random_position(joint: &Joint, rng: &mut impl Rng) -> f64 {
    let [low, high] = joint.range;
    let most = if joint.kind == JointKind::Slide { 0.5 } else { std::f64::consts::PI };
    middle_position(joint) + most.min((high - low) / 2.0) * rng.random_range(-1.0..=1.0)
}

/// A joint with no limits has its middle at 0.
pub fn middle_position(joint: &Joint) -> f64 {
    Some((joint.range[0] + joint.range[1]) / 2.0).filter(|middle| middle.is_finite()).unwrap_or(0.0)
}

/// Returns the shortest turn between two orientations, as its axis in the world times its angle.
pub fn turn_between(from: DQuat, to: DQuat) -> DVec3 {
    let turn = to * from.inverse();
    if turn.w < 0.0 { -turn } else { turn }.to_scaled_axis()
}

/// Runs Gauss-Jordan elimination on rows of `[A | b]`. A positive definite `A` needs no pivoting.
pub fn solve_positive_definite(mut rows: Vec<Vec<f64>>) -> Vec<f64> {
    let size = rows.len();
    for i in 0..size {
        let pivot = std::mem::take(&mut rows[i]);
        for (_, row) in rows.iter_mut().enumerate().filter(|(k, _)| *k != i) {
            let factor = row[i] / pivot[i];
            row.iter_mut().zip(&pivot).for_each(|(value, above)| *value -= factor * above);
        }
        rows[i] = pivot;
    }
    rows.iter().enumerate().map(|(i, row)| row[size] / row[i]).collect()
}
