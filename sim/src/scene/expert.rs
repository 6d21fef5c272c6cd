//! Scripted experts: a task plans poses through time, and this file follows them.

use std::ops::Range;

use crate::environment::{Actuation, Spec};

/// One control step corrects this share of the pose error.
pub const GAIN: f64 = 0.5;
/// A task with an expert takes this many control steps a second, each of this many seconds.
pub const RATE_HZ: f64 = 10.0;
pub const TICK: f64 = 0.1;
/// The expert plans anew only past this joint error, in radians. A skill misses its poses by more than the
/// expert's tests of progress allow, so planning for each skill would start over again and again.
const REPLAN_ERROR: f64 = 0.2;

/// Lists poses to pass through. A pose has an angle or a gripper's openness for each action column.
pub struct Plan {
    /// Each pose is due this many seconds from the start.
    waypoints: Vec<(f64, Vec<f64>)>,
    /// A finished plan holds its last pose. Otherwise the expert plans again when that is due.
    is_finished: bool,
    /// It starts before this control step of its episode.
    pub first_step: usize,
}

impl Plan {
    pub fn starting_at(pose: Vec<f64>) -> Self {
        Self { waypoints: vec![(0.0, pose)], is_finished: true, first_step: 0 }
    }

    pub fn then(&mut self, seconds: f64, pose: Vec<f64>) {
        self.waypoints.push((self.seconds() + seconds, pose));
    }

    /// `speed` is the fastest joint's, in rad/s.
    pub fn then_at_speed(&mut self, speed: f64, pose: Vec<f64>) {
        self.then(travel(self.last_pose(), &pose) / speed, pose);
    }

    pub fn unfinished(self) -> Self {
        Self { is_finished: false, ..self }
    }

    /// Returns the plan after `time`, starting from other `angles`, which come first in a pose.
    pub fn joined(self, time: f64, angles: &[f64]) -> Self {
        let mut pose = self.pose_at(time);
        pose[..angles.len()].copy_from_slice(angles);
        let later = self.waypoints.into_iter().filter(|(due, _)| *due > time);
        let waypoints = [(0.0, pose)].into_iter().chain(later.map(|(due, pose)| (due - time, pose)));
        Self { waypoints: waypoints.collect(), ..self }
    }

    pub fn seconds(&self) -> f64 {
        self.waypoints[self.waypoints.len() - 1].0
    }

    pub fn last_pose(&self) -> &[f64] {
        &self.waypoints[self.waypoints.len() - 1].1
    }

    /// Tells whether the plan says what to do in control step `step`.
    pub fn covers(&self, step: usize) -> bool {
        self.is_finished || self.time(step + 1) <= self.seconds()
    }

    /// Tells whether every joint is about where it is due before control step `step`.
    pub fn is_near(&self, spec: &Spec, step: usize, measured: &[f32]) -> bool {
        let columns = self.pose_at(self.time(step)).into_iter().zip(measured).zip(&spec.actions);
        columns
            .filter(|(_, column)| column.actuation != Actuation::Gripper)
            .all(|((due, &angle), _)| (due - f64::from(angle)).abs() < REPLAN_ERROR)
    }

    /// Returns the pose due after each control step, as [steps × actions], with each gripper open or shut.
    pub fn poses(&self, spec: &Spec, steps: Range<usize>) -> Vec<f32> {
        let pose = |step: usize| self.pose_at(self.time(step + 1)).into_iter().zip(&spec.actions);
        steps
            .flat_map(pose)
            .map(|(value, column)| match column.actuation {
                Actuation::Gripper => f32::from(value >= 0.5),
                _ => value as f32,
            })
            .collect()
    }

    /// Writes the action for control step `step`, given the `measured` pose.
    pub fn act(&self, spec: &Spec, step: usize, measured: &[f32], action: &mut [f32]) {
        let [now, next] = [step, step + 1].map(|step| self.pose_at(self.time(step)));
        for (i, column) in spec.actions.iter().enumerate() {
            action[i] = match column.actuation {
                Actuation::Velocity { max_speed } => {
                    let change = next[i] - now[i] + GAIN * (now[i] - f64::from(measured[i]));
                    ((change * RATE_HZ) as f32 / max_speed).clamp(-1.0, 1.0)
                }
                _ if next[i] < 0.5 => 1.0,
                _ => -1.0,
            };
        }
    }

    fn time(&self, step: usize) -> f64 {
        (step - self.first_step) as f64 / RATE_HZ
    }

    fn pose_at(&self, time: f64) -> Vec<f64> {
        let passed = self.waypoints.partition_point(|(due, _)| *due <= time);
        let (start, from) = &self.waypoints[passed - 1];
        let Some((end, to)) = self.waypoints.get(passed) else { return from.clone() };
        let share = (time - start) / (end - start);
        from.iter().zip(to).map(|(from, to)| from + share * (to - from)).collect()
    }
}

/// Returns the largest turn of any joint between two sets of angles.
pub fn travel(from: &[f64], to: &[f64]) -> f64 {
    from.iter().zip(to).map(|(from, to)| (to - from).abs()).fold(0.0, f64::max)
}
