//! Which checkpoints to keep. Every list here is in the order of training.

use super::TrainingStatus;
use crate::episode::Mark;

pub struct Retention {
    pub latest: usize,
    /// The first checkpoint in each span of this many seconds is a milestone.
    pub milestone_seconds: f64,
}

impl Retention {
    /// Returns the checkpoints that may go. Those from `awaited_from` on
    /// stay, since an evaluation is still to read them.
    pub fn expired(&self, saved: &[TrainingStatus], awaited_from: Option<Mark>) -> Vec<Mark> {
        let span = |index: usize| (saved[index].seconds / self.milestone_seconds).floor();
        let eras = saved.chunk_by(|a, b| a.yardstick == b.yardstick);
        let bests: Vec<_> = eras.filter_map(|era| Some(era[best(era)?].counters)).collect();
        let is_kept = |index: usize| {
            index + self.latest >= saved.len()
                || bests.contains(&saved[index].counters)
                || index == 0
                || span(index) > span(index - 1)
                || awaited_from.is_some_and(|first| saved[index].counters.mark() >= first)
        };
        (0..saved.len()).filter(|&index| !is_kept(index)).map(|index| saved[index].counters.mark()).collect()
    }
}

/// The index of the earliest checkpoint that no other beats in validation, by the latest yardstick.
pub fn best(saved: &[TrainingStatus]) -> Option<usize> {
    let scored =
        saved.iter().enumerate().filter_map(|(index, own)| Some((index, own.yardstick, own.validation?)));
    Some(scored.reduce(|best, next| if next.1 > best.1 || next.2.beats(&best.2) { next } else { best })?.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Counters, Score};

    /// Saves every 10 s, pruning each time, with the best score at the fourth save.
    fn kept(awaited_from: Option<u64>, era: u64) -> Vec<u64> {
        let retention = Retention { latest: 2, milestone_seconds: 60.0 };
        let mut saved = Vec::new();
        for episodes in 0..16 {
            let success = Some(if episodes == 3 { 0.9 } else { 0.5 });
            let score = Score { success, mean_return: episodes as f64, ..Score::default() };
            let counters = Counters { episodes, ..Counters::default() };
            saved.push(TrainingStatus {
                counters,
                seconds: 10.0 * episodes as f64,
                validation: (episodes % 3 == 0).then_some(score),
                yardstick: (episodes / era) as u32,
                validation_steps: 0,
            });
            let expired =
                retention.expired(&saved, awaited_from.map(|episodes| Mark { episodes, offline_steps: 0 }));
            saved.retain(|standing| !expired.contains(&standing.counters.mark()));
        }
        saved.iter().map(|standing| standing.counters.episodes).collect()
    }

    #[test]
    fn the_latest_the_best_and_the_milestones_stay() {
        assert_eq!(kept(None, 99), [0, 3, 6, 12, 14, 15]);
    }

    #[test]
    fn each_yardstick_keeps_its_own_best() {
        assert_eq!(kept(None, 5), [0, 3, 6, 9, 12, 14, 15]);
    }

    #[test]
    fn what_a_watcher_has_not_read_stays() {
        assert_eq!(kept(Some(11), 99), [0, 3, 6, 11, 12, 13, 14, 15]);
    }
}
