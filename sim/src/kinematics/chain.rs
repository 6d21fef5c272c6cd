//! Inverse kinematics for one arm.

use glam::{DQuat, DVec3};
use rand::{Rng, RngExt};

use crate::mujoco::{Body, Joint, JointKind, Point, Simulation};

const ITERATIONS: usize = 40;
/// A joint may turn by this many radians in one iteration.
const MAX_STEP: f64 = 0.3;
/// This many metres of position error weigh as much as one radian of orientation error.
const ORIENTATION_WEIGHT: f64 = 0.2;
/// Keeps steps short where the arm is nearly straight.
const DAMPING: f64 = 2e-3;
/// A pull toward the preferred posture makes the answer a smooth function of the target.
const POSTURE_WEIGHT: f64 = 1e-4;

/// Has a linear and an angular part: an error, or what one radian of a joint does to the hand.
pub type Twist = (DVec3, DVec3);

/// Weighs twists. It holds the squared metres that count as much as a squared radian.
pub struct Metric(pub f64);

impl Metric {
    pub fn dot(&self, a: Twist, b: Twist) -> f64 {
        a.0.dot(b.0) + self.0 * a.1.dot(b.1)
    }

    /// Returns the rows of `[JᵀJ + damping · I | wanted]`.
    pub fn normal_equations(
        &self,
        columns: &[Twist],
        damping: f64,
        wanted: impl Fn(usize) -> f64,
    ) -> Vec<Vec<f64>> {
        let row = |i: usize| {
            let mut row =
                Vec::from_iter(columns.iter().map(|&other| self.dot(columns[i], other)).chain([wanted(i)]));
            row[i] += damping;
            row
        };
        (0..columns.len()).map(row).collect()
    }
}

#[derive(Clone)]
pub struct Chain {
    pub joints: Vec<Joint>,
    /// Inverse kinematics places `tip` and orients `hand`.
    pub tip: Point,
    pub hand: Body,
}

impl Chain {
    pub fn angles(&self, simulation: &Simulation) -> Vec<f64> {
        self.joints.iter().map(|&joint| simulation.joint_position(joint)).collect()
    }

    pub fn set_angles(&self, simulation: &mut Simulation, angles: &[f64]) {
        simulation.pose_within_limits(&self.joints, angles);
    }

    /// Returns the tip's linear and angular velocity for one rad/s of each joint.
    pub fn jacobian(&self, simulation: &Simulation) -> Vec<Twist> {
        let columns = simulation.jacobian(self.tip);
        let with_followers = |&joint: &Joint| {
            simulation.model().followers(joint).fold(columns[joint.velocity], |sum, coupling| {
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
        let metric = Metric(if rotation.is_some() { ORIENTATION_WEIGHT.powi(2) } else { 0.0 });
        self.set_angles(scratch, posture);
        for _ in 0..ITERATIONS {
            let mut angles = self.angles(scratch);
            let offset = position - self.tip.at(scratch);
            let turn =
                rotation.map_or(DVec3::ZERO, |to| turn_between(scratch.body_orientation(self.hand), to));
            let columns = self.jacobian(scratch);
            let wanted =
                |i: usize| metric.dot(columns[i], (offset, turn)) + POSTURE_WEIGHT * (posture[i] - angles[i]);
            let step =
                solve_positive_definite(metric.normal_equations(&columns, DAMPING + POSTURE_WEIGHT, wanted));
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
    let most = if joint.kind == JointKind::Slide { 0.5 } else { std::f64::consts::PI };
    middle_position(joint) + most.min(joint.travel() / 2.0) * rng.random_range(-1.0..=1.0)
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
        for row in rows.iter_mut().filter(|row| !row.is_empty()) {
            let factor = row[i] / pivot[i];
            row.iter_mut().zip(&pivot).for_each(|(value, above)| *value -= factor * above);
        }
        rows[i] = pivot;
    }
    rows.iter().enumerate().map(|(i, row)| row[size] / row[i]).collect()
}
