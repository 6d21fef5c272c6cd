//! Which of a set's tasks, or orders of goals, an episode gets.

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Placement, Split};
use crate::config::{Evaluated, TaskConfig};

const MAX_MEMBERS: usize = 4096;

/// Episodes take the members in turn. Workers run consecutive episodes, and so share them evenly.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Members {
    /// The first `trained` are trained on, and the rest are held out. A task that is no set has none.
    pub names: Vec<String>,
    pub trained: usize,
    evaluated: Option<Evaluated>,
    shortened: f64,
    /// The environment picks the member itself, by the seed of its reset.
    #[serde(default)]
    is_by_seed: bool,
}

impl Members {
    /// A name that is in both lists is held out.
    pub(crate) fn new(set: Vec<String>, held_out: Vec<String>, config: &TaskConfig) -> Result<Self> {
        ensure!(
            set.len() + held_out.len() <= MAX_MEMBERS,
            "a set has up to {MAX_MEMBERS} members. Shorten task.set"
        );
        let names = set
            .iter()
            .filter(|name| !held_out.contains(name))
            .chain(&held_out)
            .unique()
            .cloned()
            .collect_vec();
        let trained = names.partition_point(|name| !held_out.contains(name));
        ensure!(trained > 0, "task.held_out leaves nothing to train on. Add to task.set");
        ensure!(
            !held_out.is_empty() || config.evaluate_on != Some(Evaluated::HeldOut),
            "task.evaluate_on is held-out, and task.held_out is empty. Leave it out"
        );
        Ok(Self {
            names,
            trained,
            evaluated: config.evaluate_on,
            shortened: config.shortened,
            is_by_seed: false,
        })
    }

    pub(crate) fn by_seed(names: Vec<String>) -> Self {
        Self { trained: names.len(), is_by_seed: !names.is_empty(), names, ..Self::default() }
    }

    /// Tells whether they come from `task.set`.
    pub fn is_set(&self) -> bool {
        !self.names.is_empty() && !self.is_by_seed
    }

    /// Tells whether a split's episodes take what was held out.
    pub(crate) fn holds_out(&self, split: Split) -> bool {
        match split {
            Split::Val => self.evaluated == Some(Evaluated::HeldOut),
            Split::Test => self.evaluated != Some(Evaluated::Trained),
            _ => false,
        }
    }

    /// Returns `None` for an episode of `task.shortened`, or if there is no set.
    pub fn of(&self, placement @ Placement { split, episode }: Placement) -> Option<usize> {
        if self.is_by_seed {
            return (placement.seed() as usize % (1 << 30)).checked_rem(self.names.len());
        }
        let share = if matches!(split, Split::Train { .. }) { self.shortened } else { 0.0 };
        let [before, after] = [episode, episode + 1].map(|count| (count as f64 * share) as u64);
        let own = match self.trained..self.names.len() {
            held_out if self.holds_out(split) && !held_out.is_empty() => held_out,
            _ => 0..self.trained,
        };
        let turn = (episode - before).checked_rem(own.len() as u64).filter(|_| before == after)?;
        Some(own.start + turn as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn training_takes_its_members_evenly_and_never_one_that_is_held_out() {
        let names = |text: &str| Vec::from_iter(text.split(' ').map(str::to_owned));
        let config = TaskConfig { shortened: 0.25, ..TaskConfig::default() };
        let members = Members::new(names("a b c a d"), names("b e"), &config).unwrap();
        let taken = |split| {
            let name = |episode| {
                members.of(Placement { split, episode }).map_or("-", |member| &members.names[member])
            };
            String::from_iter((0..8).map(name))
        };
        assert_eq!(
            [Split::Train { seed: 3 }, Split::Val, Split::Test].map(taken),
            ["acd-acd-", "acdacdac", "bebebebe"]
        );
    }
}
