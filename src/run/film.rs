//! Episodes as video frames, each with its strip.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use zpolicy_downstream::{Episode, Playback, Trace};
use zpolicy_plots::{Frame, Insets, StripStep, add_strips};
use zpolicy_sim::{Snapshot, Task, for_each_parallel, thread_count};

use crate::process::{Log, note};

/// Width and height of the scene, in pixels.
pub const DEFAULT_SIZE: (usize, usize) = (480, 360);
/// All frames are held in memory, at three bytes a pixel.
const MAX_PIXELS: usize = 1_000_000_000;

#[derive(Default)]
pub struct Film {
    pub title: String,
    /// There is one for each frame.
    pub strips: Vec<StripStep>,
    /// A planner leaves one for each skill.
    plans: Vec<String>,
    /// A frame has either a state to draw, or the pixels that its environment drew.
    pub states: Vec<Snapshot>,
    drawn: Vec<Frame>,
    /// A played trace has what its cameras saw at the start, and after each step.
    seen: Vec<Vec<u8>>,
    size: (usize, usize),
}

impl Film {
    pub fn of_states(title: String, shots: Vec<(Snapshot, StripStep)>, size: (usize, usize)) -> Self {
        let (states, strips) = shots.into_iter().unzip();
        Self { title, strips, states, size, ..Self::default() }
    }

    /// Makes a film with a frame after each step.
    pub fn of_playback(title: String, playback: Playback, size: (usize, usize)) -> Self {
        let strips = playback.steps.iter().map(|step| StripStep {
            reward: Some(step.reward),
            success: step.success,
            ..Default::default()
        });
        let states = playback.snapshots.into_iter().skip(1).collect();
        Self { title, strips: strips.collect(), states, size, ..Self::default() }
    }

    /// Plays a trace again. An environment without snapshots can only be drawn as it goes.
    pub fn of_trace(title: String, task: &Arc<Task>, trace: &Trace, size: (usize, usize)) -> Result<Self> {
        task.check_can_render()?;
        check_pixels(trace.rewards.len(), size)?;
        let (width, height) = size;
        let mut drawn = Vec::new();
        let mut seen = Vec::new();
        let playback = Playback::watched(task, &trace.start, &trace.actions, |environment| {
            if !task.can().snapshot && !seen.is_empty() {
                drawn.push(Frame { width, height, pixels: environment.draw(width, height)? });
            }
            seen.push(environment.images()?);
            Ok(())
        })
        .with_context(|| format!("cannot film {}", task.spec().name))?;
        if !task.can().snapshot && !playback.observations.starts_with(&trace.observations) {
            let same =
                playback.observations.iter().zip(&trace.observations).take_while(|(now, then)| now == then);
            note(&format!(
                "warning: the replay of {title} has other observations from step {}, so the film is not quite that \
                 episode. Have the environment depend on its seed and its actions alone",
                same.count() / task.spec().observation_size().max(1)
            ));
        }
        Ok(Self { drawn, seen, ..Self::of_playback(title, playback, size) })
    }

    pub fn of_episode(task: &Arc<Task>, episode: &Episode, size: (usize, usize)) -> Result<Self> {
        let trace = episode.trace.as_ref().context("the episode was not traced")?;
        let set = &task.spec().members;
        let placement = episode.placement;
        let member = set.of(placement).map_or(String::new(), |member| format!(" of {}", set.names[member]));
        let title = trace.instruction.clone().unwrap_or_else(|| format!("{placement}{member}"));
        let mut film = Self::of_trace(title, task, trace, size)?;
        let skills =
            episode.segments.iter().enumerate().flat_map(|skill| std::iter::repeat_n(skill, skill.1.steps));
        for (strip, (index, segment)) in film.strips.iter_mut().zip(skills) {
            strip.skill = (!segment.choice.z.is_empty()).then_some(index);
            strip.stop_probability = segment.choice.stop_probability;
        }
        if episode.observations().any(|seen| !seen.plan.is_empty()) {
            film.plans = episode.observations().map(|seen| seen.plan.join(" → ")).collect();
        }
        Ok(film)
    }

    pub fn render(mut self, task: &Task) -> Result<Vec<Frame>> {
        let mut frames =
            if self.states.is_empty() { std::mem::take(&mut self.drawn) } else { self.draw_states(task)? };
        self.add_insets(&mut frames, task)?;
        add_strips(&mut frames, &self.strips, &self.title, &self.plans);
        Ok(frames)
    }

    fn draw_states(&self, task: &Task) -> Result<Vec<Frame>> {
        let count = self.states.len();
        let (width, height) = self.size;
        check_pixels(count, self.size)?;
        let renderer = task.renderer()?;
        let mut frames = vec![Frame { width, height, pixels: Vec::new() }; count];
        let mut log = Log::default();
        log.start_bar("filming", 0, count as u64);
        let at_once = 4 * thread_count();
        for (frames, first) in frames.chunks_mut(at_once).zip((0..).step_by(at_once)) {
            for_each_parallel(frames, |index, frame| {
                frame.pixels = renderer.draw(&self.states[first + index], width, height)?.pixels;
                Ok(())
            })?;
            log.advance_bar((first + frames.len()) as u64, String::new(), "");
        }
        log.end_bar();
        Ok(frames)
    }

    /// While a skill runs, the inset keeps the pictures from which it was chosen.
    fn add_insets(&self, frames: &mut [Frame], task: &Task) -> Result<()> {
        let shapes = Vec::from_iter(task.images().iter().map(|image| (&*image.name, image.shape)));
        let insets = Insets::new(&shapes, self.size);
        if !self.seen.is_empty() {
            frames
                .iter_mut()
                .zip(last_seen(&self.strips))
                .for_each(|(frame, step)| insets.add_to(frame, &self.seen[step]));
        } else if task.has_cameras() {
            let mut cameras = task.cameras()?;
            for (frame, snapshot) in frames.iter_mut().zip(&self.states) {
                insets.add_to(frame, &cameras.draw(&snapshot.state)?);
            }
        }
        Ok(())
    }
}

/// Returns, for each frame, how many steps had run when the policy last looked.
fn last_seen(strips: &[StripStep]) -> impl Iterator<Item = usize> {
    strips.iter().enumerate().scan(0, |start, (step, strip)| {
        if strip.skill != strips[*start].skill {
            *start = step;
        }
        Some(strip.skill.map_or(step + 1, |_| *start))
    })
}

fn check_pixels(count: usize, (width, height): (usize, usize)) -> Result<()> {
    ensure!(
        count * width * height <= MAX_PIXELS,
        "{count} frames of {width} by {height} are over the limit of {MAX_PIXELS} pixels. Use `zpolicy replay` with a smaller --size"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skill_shows_what_it_was_chosen_from_and_flat_control_shows_the_present() {
        let seen = |skills: [Option<usize>; 5]| {
            Vec::from_iter(last_seen(&skills.map(|skill| StripStep { skill, ..Default::default() })))
        };
        assert_eq!(seen([0, 0, 0, 1, 1].map(Some)), [0, 0, 0, 3, 3]);
        assert_eq!(seen([None; 5]), [1, 2, 3, 4, 5]);
    }
}
