//! The demonstrations and the latest episodes, for learners that go over them again.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::{State, Stateful, Stream};

use super::{Hindsight, Store, StoredEpisode};
use crate::distributed::ProcessGroup;
use crate::episode::Episode;

pub const USUAL_GRADIENT_STEPS: usize = 48;

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReplayConfig {
    /// The policy's own skills that the replay buffer keeps. Checkpoints hold them. It keeps all the demonstrations too.
    #[schemars(range(min = 1, max = 2_000_000))]
    pub replay: usize,
    /// The skills in a gradient step.
    #[schemars(range(min = 1, max = 65536))]
    pub replay_batch: usize,
    /// Gradient steps in each update. `auto` is one for each skill of its batch, and 48 offline and between skills.
    #[schemars(range(min = 1, max = 100_000))]
    pub gradient_steps: Option<usize>,
    /// Update between skills too, each time that the batch has taken this many control steps, and not only at its end.
    #[schemars(range(min = 1, max = 1_000_000_000), extend("unset" = "none"))]
    pub update_every: Option<usize>,
    /// The share of each gradient step that is drawn from the demonstrations, as skills that the task
    /// rewards. `auto` is 0.25 if any have rewards
    /// and all the task's observations, and otherwise 0.
    #[schemars(range(min = 0, max = 1), extend("fixed" = true))]
    pub demo_share: Option<f64>,
    /// Gradient steps on the demonstrations alone, before any simulator step, rounded up to whole updates. `auto` is 10,000 for `iql`, 2,880 for `bc`
    /// on your demonstrations, and otherwise 0.
    #[schemars(range(min = 0, max = 1_000_000_000_000_u64))]
    pub offline_steps: Option<u64>,
}

impl Default for ReplayConfig {
    fn default() -> Self {
        Self {
            replay: 50_000,
            replay_batch: 128,
            gradient_steps: Some(USUAL_GRADIENT_STEPS),
            demo_share: Some(0.0),
            update_every: None,
            offline_steps: None,
        }
    }
}

impl ReplayConfig {
    /// Counts the gradient steps of an update on this rank's share of a batch.
    pub fn steps_for(&self, episodes: &[Episode], group: &ProcessGroup) -> usize {
        self.gradient_steps.unwrap_or_else(|| {
            let mut skills = [episodes.iter().map(|episode| episode.segments.len() as f64).sum()];
            group.sum(&mut skills);
            if skills[0] > 0.0 { skills[0] as usize } else { USUAL_GRADIENT_STEPS }
        })
    }
}

/// It holds the policy's own episodes, and any demonstrations, which never make room.
#[derive(Default)]
pub struct ReplayBuffer {
    pub config: ReplayConfig,
    pub hindsight: Option<Hindsight>,
    pub own: Store,
    /// The episodes that are being collected, for an update between skills.
    pub running: Store,
    /// A run keeps these apart from its checkpoints.
    pub demonstrations: Store,
}

impl ReplayBuffer {
    pub fn new(config: ReplayConfig) -> Self {
        Self { config, ..Self::default() }
    }

    pub fn add(&mut self, episodes: &[Episode]) {
        episodes.iter().for_each(|episode| self.own.add(episode));
        self.own.keep_latest(self.config.replay);
    }

    /// Tells whether a batch's skill number `filled` is a demonstration's. Their share comes first.
    fn is_shown(&self, filled: usize) -> bool {
        self.is_shown_among(filled, self.config.demo_share.unwrap_or(0.0) * self.config.replay_batch as f64)
    }

    /// The same for a batch that is to have `due` of theirs.
    pub(super) fn is_shown_among(&self, filled: usize, due: f64) -> bool {
        ((filled as f64) < due || self.own.is_empty() && self.running.is_empty())
            && !self.demonstrations.is_empty()
    }

    /// Samples whole episodes, which hold at least a batch of skills.
    pub fn sample_episodes(&self, stream: &mut Stream) -> Vec<Episode> {
        let mut episodes = Vec::new();
        let mut filled = 0;
        while filled < self.config.replay_batch {
            let store = match self.is_shown(filled) {
                true => &self.demonstrations,
                false if self.own.is_empty() => &self.running,
                false => &self.own,
            };
            let episode = store.sample_episode(stream);
            filled += episode.skills;
            episodes.push(episode.to_episode());
        }
        episodes
    }

    /// Samples the skill for a batch's `row` uniformly, as an episode and the skill's number in it.
    pub fn sample_skill(&self, row: usize, stream: &mut Stream) -> (&StoredEpisode, usize) {
        self.sample_part(self.is_shown(row), stream)
    }

    pub(super) fn sample_part(&self, is_shown: bool, stream: &mut Stream) -> (&StoredEpisode, usize) {
        if is_shown {
            return self.demonstrations.skill(stream.below(self.demonstrations.skills()));
        }
        let own = self.own.skills();
        let number = stream.below(own + self.running.skills());
        if number < own { self.own.skill(number) } else { self.running.skill(number - own) }
    }
}

impl Stateful for ReplayBuffer {
    fn save_as(&self, name: &str, state: &mut State) -> Result<()> {
        state.nest(name, self.own.save(..)?);
        Ok(())
    }

    fn load_from(&mut self, name: &str, state: &State) -> Result<()> {
        self.own = Store::default();
        self.own.append(&state.part(name))?;
        // Checkpoints before format 4 hold the demonstrations too.
        self.demonstrations = Store::default();
        self.demonstrations.append(&state.part(&format!("{name}.demonstrations")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::episode::tests::with_rewards;

    #[test]
    fn every_skill_is_as_likely_and_demonstrations_get_their_share() {
        let mut replay = ReplayBuffer::new(ReplayConfig {
            demo_share: Some(0.25),
            replay_batch: 4000,
            ..ReplayConfig::default()
        });
        replay.add(&[&[0.0][..], &[1.0, 2.0]].map(with_rewards));
        replay.demonstrations.add(&with_rewards(&[3.0]));
        let mut counts = [0_usize; 4];
        let stream = &mut Stream::new(0, "replay", 0);
        for (episode, skill) in (0..replay.config.replay_batch).map(|row| replay.sample_skill(row, stream)) {
            counts[episode.outcome(skill).reward as usize] += 1;
        }
        assert!(counts[3] == 1000 && counts.iter().all(|count| count.abs_diff(1000) < 80), "{counts:?}");
    }
}
