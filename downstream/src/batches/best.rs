//! The skills that are worth imitating, and the segments that ran in them.

use std::ops::Range;

use itertools::Itertools;
use zpolicy_kernels::Stream;

use super::{Store, StoredEpisode};
use crate::episode::Discount;

/// Where fewer of the policy's episodes than this succeed, those of the highest returns fill the share up.
const BEST_SHARE: f32 = 0.25;
/// Of more episodes than [`FEW`], only this share counts. The slowest successes are mostly luck after being stuck.
const KEPT_SHARE: f32 = 0.6;
const FEW: usize = 20;

/// Numbers an episode of a store, and a stretch of its skills that is worth imitating.
#[derive(Clone, Debug, PartialEq)]
pub struct Lead {
    pub episode: usize,
    pub skills: Range<usize>,
}

impl StoredEpisode {
    /// Counts the skills that led somewhere: all of a success, and otherwise those up to the last of its highest
    /// rewards. What follows would replace what the decoder knows with a way to fail.
    fn leading_skills(&self) -> usize {
        // A last skill that was cut short would seem to be paid otherwise.
        let outcomes = (0..self.skills).map(|skill| self.outcome(skill));
        let rewards = outcomes.take_while(|own| own.steps == self.outcome(0).steps).map(|own| own.reward);
        match rewards.clone().position_max_by(f32::total_cmp) {
            // What came before a correction called for it, and what came after may owe all to it.
            _ if self.corrections().next().is_some() => 0,
            _ if self.is_success => self.skills,
            Some(last) if !rewards.clone().all_equal() => last + 1,
            _ => 0,
        }
    }

    /// Lists the stretches of skills in which a person took over.
    fn corrections(&self) -> impl Iterator<Item = Range<usize>> {
        let taken = (0..self.skills).filter(|&skill| self.outcome(skill).was_overridden);
        taken
            .map(|skill| skill..skill + 1)
            .coalesce(|a, b| if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) })
    }

    /// Lists `length` poses from the start of a skill, as [length × columns]. Past the end, the last pose holds.
    pub fn poses_from(&self, skill: usize, length: usize, columns: usize) -> impl Iterator<Item = f32> {
        let poses = (skill..self.skills).flat_map(move |skill| self.segments.row(skill).chunks(columns));
        let last = self.segments.row(self.skills - 1).rchunks(columns).take(1).cycle();
        poses.chain(last).take(length).flatten().copied()
    }
}

impl Store {
    fn leads(&self) -> impl Iterator<Item = Lead> {
        let lead = |(episode, own): (_, &StoredEpisode)| Lead { episode, skills: 0..own.leading_skills() };
        self.episodes().enumerate().map(lead).filter(|lead| !lead.skills.is_empty())
    }

    /// Lists the policy's best episodes: its successes before any others, and then by their returns. Every correction follows,
    /// as in HG-DAgger (Kelly et al. 2019).
    pub fn best(&self, discount: Discount) -> Vec<Lead> {
        let rank = |lead: &Lead| {
            let own = self.episode(lead.episode);
            (own.is_success, own.returns(discount).last().unwrap_or(0.0))
        };
        let ranked = self.leads().map(|lead| (rank(&lead), lead));
        let ranked = ranked.sorted_by(|(a, _), (b, _)| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        let wanted = (BEST_SHARE * self.episodes().count() as f32).ceil() as usize;
        let kept =
            ranked.enumerate().take_while(|&(place, ((is_success, _), _))| is_success || place < wanted);
        let mut kept = kept.map(|(_, (_, lead))| lead).collect_vec();
        kept.truncate(FEW.max((KEPT_SHARE * kept.len() as f32) as usize));
        for (episode, own) in self.episodes().enumerate() {
            kept.extend(own.corrections().map(|skills| Lead { episode, skills }));
        }
        kept
    }

    /// Draws `count` skills of these leads, if there are any. Each episode is as likely, so a slow one does not weigh more.
    pub fn draw(&self, leads: &[Lead], count: usize, stream: &mut Stream) -> Vec<(&StoredEpisode, usize)> {
        let skill = |_| {
            let lead = &leads[stream.below(leads.len())];
            (self.episode(lead.episode), lead.skills.start + stream.below(lead.skills.len()))
        };
        (0..if leads.is_empty() { 0 } else { count }).map(skill).collect()
    }

    /// Lists the demonstrations that lead somewhere, or all if under a tenth do. Many data sets tell of no outcome,
    /// or judge by a rule that people seldom meet.
    pub fn worth_imitating(&self) -> Vec<Lead> {
        let leads = self.leads().collect_vec();
        let whole = |(episode, own): (_, &StoredEpisode)| Lead { episode, skills: 0..own.skills };
        if 10 * leads.len() >= self.episodes().count() {
            leads
        } else {
            self.episodes().enumerate().map(whole).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::episode::Episode;
    use crate::episode::tests::with_rewards;

    fn pairs(leads: Vec<Lead>) -> Vec<(usize, usize)> {
        leads.iter().map(|lead| (lead.episode, lead.skills.end)).collect()
    }

    #[test]
    fn a_failure_counts_only_while_successes_are_few_and_only_up_to_its_best_reward() {
        let mut episodes = vec![with_rewards(&[0.0; 4]); 8];
        episodes[1] = with_rewards(&[0.0, 1.0, 0.0, 0.0]);
        episodes[2] = with_rewards(&[1.0, 0.0, 1.0, 0.0]);
        episodes[3] = Episode { success: true, ..with_rewards(&[0.0, 0.0]) };
        assert_eq!(pairs(Store::from_iter(&episodes).best(Discount::NONE)), [(3, 2), (2, 3)]);
        assert_eq!(pairs(Store::from_iter(&episodes).worth_imitating()), [(1, 2), (2, 3), (3, 2)]);
        episodes[4..6].iter_mut().for_each(|episode| episode.success = true);
        assert_eq!(pairs(Store::from_iter(&episodes).best(Discount::NONE)), [(3, 2), (4, 4), (5, 4)]);
    }

    #[test]
    fn demonstrations_with_no_outcome_are_all_imitated_and_such_episodes_of_its_own_are_not() {
        let store = Store::from_iter(&vec![with_rewards(&[-1.0; 3]); 2]);
        assert_eq!(pairs(store.worth_imitating()), [(0, 3), (1, 3)]);
        assert_eq!(store.best(Discount::NONE), []);
    }

    #[test]
    fn of_an_episode_in_which_a_person_took_over_only_that_is_imitated_however_it_ended() {
        for success in [false, true] {
            let mut episode = Episode { success, ..with_rewards(&[0.0; 6]) };
            [1, 2, 4].into_iter().for_each(|skill| episode.segments[skill].choice.was_overridden = true);
            let store = Store::from_iter([&episode]);
            let drawn = store.draw(&store.best(Discount::NONE), 100, &mut Stream::new(0, "draws", 0));
            assert_eq!(drawn.iter().map(|row| row.1).sorted().dedup().collect_vec(), [1, 2, 4]);
        }
    }

    #[test]
    fn a_segment_runs_on_into_the_next_skill_and_then_holds() {
        let mut episode = with_rewards(&[0.0; 2]);
        episode.segments[0].choice.segment = vec![1.0, 2.0, 3.0, 4.0];
        episode.segments[1].choice.segment = vec![5.0, 6.0, 7.0, 8.0];
        let store = Store::from_iter([&episode]);
        let poses = |skill| store.episode(0).poses_from(skill, 3, 2).collect_vec();
        assert_eq!([poses(0), poses(1)], [[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [5.0, 6.0, 7.0, 8.0, 7.0, 8.0]]);
    }
}
