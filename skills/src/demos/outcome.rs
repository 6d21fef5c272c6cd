//! What a recording says came of its actions: rewards, and whether it truly ended.

use std::ops::Range;

use super::labels::is_among;

const REWARDS: &str = "rewards reward next.reward";
const TERMINALS: &str = "terminals terminal terminations terminated dones done next.done";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    /// The reward of each row's action. A last row that only observes has none, and neither has a recording
    /// without rewards.
    pub rewards: Vec<f32>,
    /// Whether the last action is flagged as an end, and not as a time limit.
    pub is_terminal: bool,
}

/// The same for all of a frame's rows. Either list may be empty, or lack the last row.
#[derive(Default)]
pub struct Outcomes {
    pub rewards: Vec<f64>,
    pub terminals: Vec<f64>,
}

impl Outcomes {
    /// Finds the outcome among named arrays that hold one number a row.
    pub fn among<'a>(arrays: impl Iterator<Item = (&'a str, &'a [f64])> + Clone) -> Self {
        let find =
            |names| arrays.clone().find(|(name, _)| is_among(name, names)).map(|(_, values)| values.to_vec());
        Self { rewards: find(REWARDS).unwrap_or_default(), terminals: find(TERMINALS).unwrap_or_default() }
    }

    pub fn of_rows(&self, rows: &Range<usize>) -> Outcome {
        fn within<'a>(all: &'a [f64], rows: &Range<usize>) -> &'a [f64] {
            all.get(rows.start..rows.end.min(all.len())).unwrap_or_default()
        }
        Outcome {
            rewards: within(&self.rewards, rows).iter().map(|&reward| reward as f32).collect(),
            is_terminal: within(&self.terminals, rows).last().is_some_and(|&flag| flag != 0.0),
        }
    }
}

impl Outcome {
    /// Regroups the rewards for another rate: each is added to the row that `new_row` maps its own row to.
    pub fn regrouped(self, new_row: impl Fn(usize) -> usize) -> Self {
        let mut rewards = Vec::new();
        for (row, reward) in self.rewards.into_iter().enumerate() {
            rewards.resize(new_row(row) + 1, 0.0);
            rewards[new_row(row)] += reward;
        }
        Self { rewards, ..self }
    }
}
