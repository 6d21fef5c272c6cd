//! Scripted experts: a task plans poses through time, and this file follows them.

use crate::environment::{Actuation, Spec};

/// The share of the pose error that one control step corrects.
const GAIN: f64 = 0.5;

/// Poses to pass through, with one value for each action column: an angle, or a gripper's openness.
pub struct Plan {
    /// Seconds from the start, and the pose due then.
    waypoints: Vec<(f64, Vec<f64>)>,
}

impl Plan {
    pub fn starting_at(pose: Vec<f64>) -> Self {
        Self { waypoints: vec![(0.0, pose)] }
    }

    pub fn then(&mut self, seconds: f64, pose: Vec<f64>) {
        let start = self.waypoints.last().map_or(0.0, |(time, _)| *time);
        self.waypoints.push((start + seconds, pose));
    }

    /// Writes the action for control step `step`, given the `measured` pose.
    pub fn act(&self, spec: &Spec, step: usize, measured: &[f32], action: &mut [f32]) {
        let [now, next] = [step, step + 1].map(|step| self.pose_at(step as f64 / spec.rate_hz));
        for (i, column) in spec.actions.iter().enumerate() {
            action[i] = match column.actuation {
                Actuation::Velocity { max_speed } => {
                    let change = next[i] - now[i] + GAIN * (now[i] - f64::from(measured[i]));
                    ((change * spec.rate_hz) as f32 / max_speed).clamp(-1.0, 1.0)
                }
                Actuation::Gripper if next[i] < 0.5 => 1.0,
                Actuation::Gripper => -1.0,
            };
        }
    }

    fn pose_at(&self, time: f64) -> Vec<f64> {
        let passed = self.waypoints.partition_point(|(due, _)| *due <= time);
        let (start, from) = &self.waypoints[passed - 1];
        let Some((end, to)) = self.waypoints.get(passed) else { return from.clone() };
        let share = (time - start) / (end - start);
        from.iter().zip(to).map(|(from, to)| from + share * (to - from)).collect()
    }
}
