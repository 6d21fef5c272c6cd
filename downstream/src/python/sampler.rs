//! A replay buffer as Python draws from it.

use anyhow::{Result, ensure};
use zpolicy_kernels::Stream;

use super::{Reader, Transitions};
use crate::batches::{Drawing, ReplayBuffer, Sampled};
use crate::distributed::ProcessGroup;
use crate::episode::{Discount, Episode};
use crate::policy::Normaliser;

/// It bounds the memory of a mistaken count.
const MAX_ROWS: usize = 1 << 20;

pub enum Part {
    Demonstrations,
    Own,
    /// The episodes that were added last.
    Latest,
}

pub struct Sampler {
    pub replay: ReplayBuffer,
    pub reader: Reader,
    pub normaliser: Normaliser,
    pub discount: Discount,
    pub n_step: usize,
    /// This many of its own episodes came in the last batch.
    pub latest: usize,
    pub stream: Stream,
}

impl Sampler {
    /// Moves its buffer into another like it.
    pub fn take(&mut self) -> Self {
        Self {
            replay: std::mem::take(&mut self.replay),
            reader: self.reader.clone(),
            normaliser: self.normaliser.clone(),
            stream: self.stream.clone(),
            ..*self
        }
    }

    pub fn add(&mut self, episodes: &[Episode]) {
        let seen = episodes.iter().flat_map(Episode::observations);
        self.normaliser.add_observations(ProcessGroup::alone(), seen.map(|seen| &seen.vector[..]));
        self.replay.add(episodes);
        self.latest = episodes.len();
    }

    /// The buffer's own settings stand in for a `count` or a `demo_share` that is not given.
    pub fn sample(
        &mut self,
        count: Option<usize>,
        demo_share: Option<f64>,
        whole_episodes: bool,
    ) -> Result<Transitions> {
        let Self { replay, reader, normaliser, stream, .. } = self;
        let usual = replay.drawing(self.n_step, self.discount);
        let drawing = Drawing {
            count: count.unwrap_or(usual.count),
            demo_share: demo_share.unwrap_or(usual.demo_share),
            whole_episodes,
            ..usual
        };
        ensure!((1..=MAX_ROWS).contains(&drawing.count), "give a count from 1 to {MAX_ROWS}");
        ensure!((0.0..=1.0).contains(&drawing.demo_share), "give a demo_share from 0 to 1");
        ensure!(
            !(replay.own.is_empty() && replay.running.is_empty() && replay.demonstrations.is_empty()),
            "the replay buffer is empty. Finish an episode first, or give skills.demos"
        );
        ensure!(
            demo_share.is_none_or(|share| share == 0.0) || !replay.demonstrations.is_empty(),
            "the replay buffer holds no demonstrations. Give skills.demos, and in a run set learner.demo_share above 0"
        );
        let drawn = replay.draw(drawing, stream);
        Ok(reader.transitions(&drawn.rows, drawn.shown, normaliser))
    }

    /// Lists every skill of a part, episode by episode.
    pub fn all(&self, part: Part) -> Transitions {
        let ReplayBuffer { own, demonstrations, .. } = &self.replay;
        let (store, skipped) = match part {
            Part::Demonstrations => (demonstrations, 0),
            Part::Own => (own, 0),
            Part::Latest => (own, own.episodes().count().saturating_sub(self.latest)),
        };
        let episodes = store.episodes().skip(skipped);
        let rows = Vec::from_iter(episodes.flat_map(|episode| Sampled::all_of(episode, self.discount)));
        let shown = if matches!(part, Part::Demonstrations) { rows.len() } else { 0 };
        self.reader.transitions(&rows, shown, &self.normaliser)
    }
}
