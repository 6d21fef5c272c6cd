//! The frames of demonstrations: those that the data holds, or else ones drawn from its states.

use anyhow::{Context, Result};
use zpolicy_sim::{Cameras, Snapshot, Task};
use zpolicy_skills::demos::{Demonstration, Demonstrations, Frame};

use super::in_task::{poses_in_task, states_in_task};

pub enum Footage<'a> {
    Stored(&'a [Frame]),
    Drawn(Vec<Snapshot>, Box<Cameras>),
}

/// Tells whether every episode has the task's images, or states to draw them from.
pub fn has_footage(task: &Task, source: &Demonstrations) -> bool {
    let can_be_drawn = task.has_cameras()
        && source.episodes.first().is_some_and(|first| states_in_task(task, source, first).is_some());
    can_be_drawn || source.episodes.iter().all(|episode| episode.frames.len() == episode.rows())
}

impl<'a> Footage<'a> {
    pub fn of(task: &Task, source: &Demonstrations, episode: &'a Demonstration) -> Result<Self> {
        if episode.frames.len() == episode.rows() {
            return Ok(Self::Stored(&episode.frames));
        }
        let states = task.has_cameras().then(|| poses_in_task(task, source, episode)).transpose()?.flatten();
        let states = states.with_context(|| {
            format!("{} has no pictures, and no states of {} to draw them from. Give demonstrations that have either", source.source, task.spec().name)
        })?;
        Ok(Self::Drawn(states.into_iter().map(|(state, _)| state).collect(), Box::new(task.cameras()?)))
    }

    /// Returns a row's images, end to end.
    pub fn frame(&mut self, row: usize) -> Result<Vec<u8>> {
        match self {
            Self::Stored(frames) => frames[row].read(),
            Self::Drawn(states, cameras) => cameras.draw(&states[row].state),
        }
    }
}
