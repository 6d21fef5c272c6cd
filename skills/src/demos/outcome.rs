//! What a recording says came of its actions: rewards, success, and why each episode stops.

use std::ops::Range;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Values, is_among};

const REWARDS: &str = "rewards reward rews next.reward";
const SUCCESSES: &str = "success successes is_success next.success next.is_success info/success infos/success \
                         info/is_success infos/is_success";
/// These flag a true end by their definition, unless nothing beside them could flag a time limit.
const TERMINATIONS: &str = "terminated terminations next.terminated";
const TIME_LIMITS: &str = "timeouts timeout truncated truncations next.truncated";
const DONES: &str = "terminals terminal dones done dones_float next.done";
/// RLDS flags every episode's last step, and among those the true ends.
const LAST_STEPS: &str = "is_last";
const TERMINAL_STEPS: &str = "is_terminal";
/// A mask is 0 where no value follows, which may be in the middle of a recording.
const MASKS: &str = "masks";

/// Why a recording stops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    #[default]
    Unmarked,
    /// No more reward could follow, whether by success or by failure.
    Terminal,
    TimeLimit,
    /// It is one of those two, and the data does not say which.
    Done,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    /// The reward of each action, or nothing.
    pub rewards: Vec<f32>,
    pub end: End,
    /// Whether the goal held at the end, if the data says.
    pub success: Option<bool>,
    /// The first step at which it came to hold, if the data flags each.
    pub first_success: Option<usize>,
    /// The steps that were true ends, though the recording goes on.
    pub earlier_ends: Vec<usize>,
}

/// The same for all of a frame's rows. An array may lack the last row, and one number stands for a whole frame.
#[derive(Default)]
pub struct Outcomes {
    pub rewards: Option<Values>,
    pub successes: Option<Values>,
    pub masks: Option<Values>,
    pub terminations: Option<Values>,
    pub time_limits: Option<Values>,
    pub dones: Option<Values>,
    /// This end holds where no flag is set.
    pub otherwise: End,
}

/// Whether a column of this name is true in the last row of an episode.
pub fn flags_an_end(name: &str) -> bool {
    [TERMINATIONS, TIME_LIMITS, DONES, LAST_STEPS, TERMINAL_STEPS].iter().any(|names| is_among(name, names))
}

pub fn is_outcome(name: &str) -> bool {
    flags_an_end(name) || [REWARDS, SUCCESSES, MASKS].iter().any(|names| is_among(name, names))
}

impl Outcomes {
    /// Finds the outcome among named arrays that hold one number a row.
    pub fn among<'a>(arrays: impl Iterator<Item = (&'a str, &'a Values)> + Clone) -> Self {
        let find =
            |names| arrays.clone().find(|(name, _)| is_among(name, names)).map(|(_, values)| values.clone());
        Self {
            rewards: find(REWARDS),
            successes: find(SUCCESSES),
            masks: find(MASKS),
            terminations: find(TERMINATIONS).or(find(TERMINAL_STEPS)),
            time_limits: find(TIME_LIMITS).or(find(LAST_STEPS)),
            dones: find(DONES),
            otherwise: End::Unmarked,
        }
    }

    pub fn are_given(&self) -> bool {
        let arrays =
            [&self.rewards, &self.successes, &self.masks, &self.terminations, &self.time_limits, &self.dones];
        self.otherwise != End::Unmarked || arrays.iter().any(|array| array.is_some())
    }

    /// Returns the outcome of an episode of these rows, of which the first `steps` have an action.
    pub fn of_episode(&self, rows: &Range<usize>, steps: usize) -> Outcome {
        let of_steps = |all: &Option<Values>| Some(all.as_ref()?.slice(rows.start..rows.start + steps));
        let last = |all: &Option<Values>| {
            let flag = all.as_ref()?.slice(rows.clone()).iter().next_back()?;
            (!flag.is_nan()).then_some(flag != 0.0)
        };
        let masks = of_steps(&self.masks);
        let mut earlier_ends =
            masks.iter().flat_map(Values::iter).positions(|mask| mask == 0.0).collect_vec();
        let is_masked = earlier_ends.pop_if(|step| *step + 1 == steps).is_some();
        let end = match (last(&self.terminations), last(&self.time_limits), last(&self.dones)) {
            _ if is_masked => End::Terminal,
            (Some(true), Some(_), _) => End::Terminal,
            (_, Some(true), _) | (Some(false), _, Some(true)) => End::TimeLimit,
            (_, _, Some(true)) if masks.is_some() => End::TimeLimit,
            (_, Some(false), Some(true)) => End::Terminal,
            (Some(true), ..) | (.., Some(true)) => End::Done,
            _ => self.otherwise,
        };

        Outcome {
            rewards: of_steps(&self.rewards)
                .iter()
                .flat_map(Values::iter)
                .map(|reward| reward as f32)
                .collect(),
            end,
            success: last(&self.successes),
            first_success: self
                .successes
                .as_ref()
                .and_then(|all| all.slice(rows.clone()).iter().position(|flag| flag.abs() > 0.0))
                .filter(|&step| step > 0),
            earlier_ends,
        }
    }
}

impl Outcome {
    pub fn has_ended(&self) -> bool {
        matches!(self.end, End::Terminal | End::Done)
    }

    /// Regroups the steps for another rate. Each reward is added to the step that `new_step` maps its own to.
    pub fn regroup(&mut self, new_step: impl Fn(usize) -> usize) {
        let mut rewards = vec![0.0; self.rewards.len().checked_sub(1).map_or(0, |last| new_step(last) + 1)];
        for (step, reward) in self.rewards.iter().enumerate() {
            rewards[new_step(step)] += reward;
        }
        self.rewards = rewards;
        self.earlier_ends.iter_mut().chain(&mut self.first_success).for_each(|step| *step = new_step(*step));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(flags: &[(&str, [u8; 3])]) -> Outcome {
        let arrays = Vec::from_iter(
            flags.iter().map(|(name, flags)| (*name, Values::from_iter(flags.map(f64::from)))),
        );
        Outcomes::among(arrays.iter().map(|(name, values)| (*name, values))).of_episode(&(0..3), 3)
    }

    #[test]
    fn each_convention_tells_a_true_end_from_a_time_limit_where_it_can() {
        let never = [0, 0, 0];
        let last = [0, 0, 1];
        for (flags, end) in [
            (&[("terminals", last), ("timeouts", never)][..], End::Terminal),
            (&[("dones", last), ("timeouts", last)], End::TimeLimit),
            (&[("terminated", last), ("truncated", last)], End::Terminal),
            (&[("terminated", never), ("done", last)], End::TimeLimit),
            (&[("is_terminal", last), ("is_last", last)], End::Terminal),
            (&[("is_terminal", never), ("is_last", last)], End::TimeLimit),
            (&[("terminals", last), ("masks", [1, 1, 1])], End::TimeLimit),
            (&[("terminals", last), ("masks", [1, 1, 0])], End::Terminal),
            (&[("terminals", last)], End::Done),
            (&[("terminals", never)], End::Unmarked),
        ] {
            assert_eq!(outcome(flags).end, end, "{flags:?}");
        }
        assert_eq!(outcome(&[("masks", [0, 1, 0])]).earlier_ends, [0]);
        let failed = outcome(&[("next.done", last), ("next.success", never)]);
        assert_eq!((failed.end, failed.success), (End::Done, Some(false)));
    }
}
