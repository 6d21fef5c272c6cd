//! Draws a batch of skills from a replay buffer, with any goals that hindsight gives them.

use zpolicy_kernels::Stream;

use super::{Hindsight, ReplayBuffer, Sampled, goals};
use crate::episode::{Discount, Observation};

#[derive(Clone, Copy)]
pub struct Drawing {
    pub count: usize,
    pub demo_share: f64,
    /// Take all the skills of each episode that is drawn, until there are at least `count`.
    pub whole_episodes: bool,
    pub n_step: usize,
    pub discount: Discount,
    /// Rewards are divided by it.
    pub scale: f32,
}

#[derive(Default)]
pub struct Drawn<'a> {
    pub rows: Vec<Sampled<'a>>,
    /// This many of the first rows are demonstrations'.
    pub shown: usize,
    /// If goals are whole observations, the policy learns toward others than the critics do.
    pub for_policy: Vec<(usize, Observation)>,
}

impl ReplayBuffer {
    /// Returns the way to draw single skills that its settings give.
    pub fn drawing(&self, n_step: usize, discount: Discount) -> Drawing {
        Drawing {
            count: self.config.replay_batch,
            demo_share: self.config.demo_share.unwrap_or(0.0),
            whole_episodes: false,
            n_step,
            discount,
            scale: 1.0,
        }
    }

    pub fn draw(&self, drawing: Drawing, stream: &mut Stream) -> Drawn<'_> {
        let Drawing { count, demo_share, whole_episodes, n_step, discount, scale } = drawing;
        let taken = |skills, drawn| if whole_episodes { 0..skills } else { drawn..drawn + 1 };
        let mut rows = Vec::with_capacity(count);
        let mut shown = 0;
        let mut for_policy = Vec::new();
        while rows.len() < count {
            let is_shown = self.is_shown_among(rows.len(), demo_share * count as f64);
            let draw = |stream: &mut Stream| self.sample_part(is_shown, stream);
            if let Some(Hindsight { space, .. }) = self.hindsight.as_ref().filter(|own| own.space.is_whole())
            {
                let [skill, any] = [draw(stream), draw(stream)];
                for_policy.push(goals::for_policy(space, skill, stream));
                rows.push(goals::for_critics(space, skill, any, discount, stream));
            } else if let Some(hindsight) = &self.hindsight {
                let (episode, drawn, goal) = hindsight.draw(draw, stream);
                let row = |skill| hindsight.aim((episode, skill), goal, n_step, discount);
                rows.extend(taken(episode.skills, drawn).map(row));
            } else {
                let (episode, drawn) = draw(stream);
                let row = |skill| Sampled::new((episode, skill), n_step, discount, scale);
                rows.extend(taken(episode.skills, drawn).map(row));
            }
            if is_shown {
                shown = rows.len();
            }
        }
        Drawn { rows, shown, for_policy }
    }
}
