//! Goals that are points, as in Gymnasium-Robotics' `GoalEnv`, or whole observations, as in OGBench.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// These observation groups hold the achieved goal, the desired one, and the second less the first.
pub const GOAL_GROUPS: [&str; 3] = ["achieved_goal", "desired_goal", "goal_offset"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GoalTest {
    /// A goal is met within this Euclidean distance.
    pub within: f32,
    /// Meeting it ends the episode.
    pub ends: bool,
}

/// Holds the columns of [`GOAL_GROUPS`] in the observation's vector.
#[derive(Clone, Debug)]
pub struct GoalSpace {
    pub achieved: Range<usize>,
    pub desired: Range<usize>,
    pub offset: Range<usize>,
    pub test: GoalTest,
}

impl GoalSpace {
    /// Tells whether a goal is a whole observation. It then has no offset, and only that very row meets it.
    pub fn is_whole(&self) -> bool {
        self.offset.is_empty()
    }

    pub fn achieved<'a>(&self, vector: &'a [f32]) -> &'a [f32] {
        &vector[self.achieved.clone()]
    }

    pub fn desired<'a>(&self, vector: &'a [f32]) -> &'a [f32] {
        &vector[self.desired.clone()]
    }

    pub fn distance(a: &[f32], b: &[f32]) -> f32 {
        a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f32>().sqrt()
    }

    pub fn meets(&self, achieved: &[f32], goal: &[f32]) -> bool {
        Self::distance(achieved, goal) <= self.test.within
    }

    /// Makes an observation's vector ask for another goal.
    pub fn aim(&self, vector: &mut [f32], goal: &[f32]) {
        vector[self.desired.clone()].copy_from_slice(goal);
        for ((offset, achieved), value) in self.offset.clone().zip(self.achieved.clone()).zip(goal) {
            vector[offset] = value - vector[achieved];
        }
    }
}
