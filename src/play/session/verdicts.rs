//! Keeping, discarding, undoing either, and finishing.
//!
//! Each of the user's episodes is decided, playing or waiting. It only ever moves between those three.

use anyhow::Result;
use zpolicy_sim::Placement;

use super::{Mode, Session};
use crate::play::episode::Episode;
use crate::play::record::Outcome;
use crate::process::note;

/// For this many seconds of a policy's episode, a key is taken for an echo of the one that started it.
const ECHO: f64 = 2.0;

impl Session {
    /// Tells whether nobody can have meant to judge this episode yet.
    fn has_barely_begun(&self) -> bool {
        let is_policys = matches!(self.mode, Mode::Policy) && !self.playing.is_users;
        self.playing.steps() == 0 || is_policys && self.playing.steps() < self.steps_in(ECHO)
    }

    /// The episode is on disk before the page is told that it is kept.
    pub(super) fn keep(&mut self) -> Result<()> {
        let number = self.playing.number();
        if self.has_barely_begun() {
            self.message = format!("Episode {number} had only just begun, so there was nothing to keep.");
            return Ok(());
        }
        let Some(record) = &mut self.record else { return Ok(()) };
        if let Err(error) = record.add(&self.playing) {
            self.message = format!("Cannot keep it: {error:#}");
            return Ok(());
        }
        let verb = if record.failure.is_some() { "Could not save" } else { "Kept" };
        let success = self.playing.success();
        let result = success.map_or("", |success| if success { ", a success" } else { ", with no success" });
        self.message = format!("{verb} episode {number}: {} steps{result}.", self.playing.steps());
        note(&self.message);
        self.playing.is_users = true;
        self.playing.is_kept = true;
        let kept = self.move_on()?;
        self.decided.push(kept);
        Ok(())
    }

    pub(super) fn discard(&mut self) -> Result<()> {
        // Otherwise an undo after a double press would stop at the empty episode between.
        let is_worth_undoing = !self.has_barely_begun();
        let discarded = self.move_on()?;
        self.message.clear();
        if is_worth_undoing {
            if self.record.is_some() {
                self.message = format!("Discarded episode {}. Undo brings it back.", discarded.number());
            }
            self.decided.push(discarded);
        }
        Ok(())
    }

    /// Goes back to the episode that was decided last, as it stood then.
    pub(super) fn undo(&mut self) -> Result<()> {
        let Some(episode) = self.decided.last() else {
            self.message = "There is nothing to undo.".to_owned();
            return Ok(());
        };
        self.environment = episode.resume(&self.task)?;
        let Some(mut episode) = self.decided.pop() else { return Ok(()) };
        self.message = format!("Back in episode {}.", episode.number());
        if let Some(record) = self.record.as_mut().filter(|_| episode.is_kept) {
            episode.is_kept = false;
            record.remove_last();
            self.message += " It is no longer kept.";
        }
        let interrupted = self.switch_to(episode);
        if interrupted.is_users {
            self.message += &format!(" Episode {} comes next, as you left it.", interrupted.number());
            self.waiting.push(interrupted);
        }
        Ok(())
    }

    /// Takes up an episode that waits, or else starts one. It returns the episode that it leaves.
    fn move_on(&mut self) -> Result<Episode> {
        if let Some(episode) = self.waiting.last() {
            self.environment = episode.resume(&self.task)?;
        }
        let Placement { split, episode } = self.playing.placement;
        let next = match self.waiting.pop() {
            Some(next) => next,
            None => Episode::start(&mut *self.environment, Placement { split, episode: episode + 1 })?,
        };
        let left = self.switch_to(next);
        if self.policy.is_some() && self.playing.steps() == 0 {
            self.give_to_policy();
        }
        Ok(left)
    }

    /// A key that was held in one episode does not act in the other.
    fn switch_to(&mut self, episode: Episode) -> Episode {
        let left = std::mem::replace(&mut self.playing, episode);
        self.keys.stop_driving();
        self.give_to_keys();
        left
    }

    /// Puts on disk all that should outlast the program. After an error the game can go on, with nothing lost.
    pub fn close(&mut self) -> Result<Outcome> {
        let undecided = Vec::from_iter(undecided(&self.playing, &self.waiting));
        let outcome = self.record.as_mut().map_or(Ok(Outcome::default()), |record| record.close(&undecided));
        if let Err(error) = &outcome {
            self.message = format!("Cannot finish without losing an episode. {error:#}");
        }
        outcome
    }
}

/// Lists the user's episodes that are neither kept nor discarded, in their order.
pub fn undecided<'a>(playing: &'a Episode, waiting: &'a [Episode]) -> impl Iterator<Item = &'a Episode> {
    [playing].into_iter().chain(waiting.iter().rev()).filter(|episode| episode.is_users)
}
