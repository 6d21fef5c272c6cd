//! Episodes as video frames, each with its strip.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use zpolicy_downstream::{Episode, Playback};
use zpolicy_plots::{Frame, StripStep, add_strips};
use zpolicy_sim::{Picture, Snapshot, Task, for_each_parallel, thread_count};

use crate::process::console::Log;

/// Width and height of the scene, in pixels.
pub const DEFAULT_SIZE: (usize, usize) = (480, 360);
/// All frames are held in memory, at three bytes a pixel.
const MAX_PIXELS: usize = 1_000_000_000;

/// A state and a strip for each frame.
pub struct Film {
    pub title: String,
    pub shots: Vec<(Snapshot, StripStep)>,
}

impl Film {
    /// Makes a film with a frame after each step.
    pub fn of_playback(title: String, playback: Playback) -> Self {
        let strips = playback.steps.iter().map(|step| StripStep {
            reward: Some(step.reward),
            success: step.success,
            ..Default::default()
        });
        Self { title, shots: playback.snapshots.into_iter().skip(1).zip(strips).collect() }
    }

    pub fn of_episode(task: &Arc<Task>, episode: &Episode) -> Result<Self> {
        let trace = episode.trace.as_ref().context("the episode was not traced")?;
        let mut film = Self::of_playback(
            episode.placement.to_string(),
            Playback::new(task, &trace.start, &trace.actions)?,
        );
        let skills =
            episode.segments.iter().enumerate().flat_map(|skill| std::iter::repeat_n(skill, skill.1.steps));
        for ((_, strip), (index, segment)) in film.shots.iter_mut().zip(skills) {
            strip.skill = (!segment.choice.z.is_empty()).then_some(index);
            strip.stop_probability = segment.choice.stop_probability;
        }
        Ok(film)
    }

    pub fn render(&self, task: &Task, (width, height): (usize, usize), log: &mut Log) -> Result<Vec<Frame>> {
        let count = self.shots.len();
        ensure!(
            count * width * height <= MAX_PIXELS,
            "{count} frames of {width} by {height} are over the limit of {MAX_PIXELS} pixels. Use `zpolicy replay` with a smaller --size"
        );
        let (renderer, mut frames) =
            (task.renderer()?, vec![Frame { width, height, pixels: Vec::new() }; count]);
        log.start_bar("filming", 0, count as u64);
        let at_once = 4 * thread_count();
        for (frames, first) in frames.chunks_mut(at_once).zip((0..).step_by(at_once)) {
            for_each_parallel(frames, |index, frame| {
                let Picture { pixels, .. } = renderer.draw(&self.shots[first + index].0, width, height)?;
                frame.pixels = pixels;
                Ok(())
            })?;
            log.advance_bar((first + frames.len()) as u64, String::new(), "");
        }
        log.end_bar();
        add_strips(&mut frames, &self.shots.iter().map(|shot| shot.1).collect::<Vec<_>>(), &self.title);
        Ok(frames)
    }
}
