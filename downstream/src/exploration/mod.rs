//! Exploration over skills. A learned distance gives an episodic curiosity bonus, and the lengths on a map.

mod distance;
mod map;
mod navigator;

use anyhow::{Context, Result, ensure};
use zpolicy_kernels::{State, Stateful, Stream};
use zpolicy_sim::GoalSpace;

use distance::DistanceNetwork;
pub use map::{Link, Map};
pub use navigator::Navigator;

use crate::distributed::ProcessGroup;
use crate::episode::Episode;
use crate::policy::ZPolicy;
use crate::update::Metrics;

#[derive(Clone, Copy)]
pub struct Curiosity {
    pub bonus: f32,
    /// An observation is new if it lies more than this many skills from all that were new before it.
    pub skills: f32,
}

pub struct Explorer {
    distance: DistanceNetwork,
    curiosity: Curiosity,
    pub map: Option<Map>,
}

impl Explorer {
    /// Returns `None` if there is neither curiosity nor a map.
    pub fn new(policy: &ZPolicy, curiosity: Curiosity, seed: u64) -> Result<Option<Self>> {
        let space = &policy.space;
        let has_map = policy.config.map;
        if curiosity.bonus == 0.0 && !has_map {
            return Ok(None);
        }
        let columns = space.goals.as_ref().map_or(0..space.vector, |goals| goals.achieved.clone());
        ensure!(
            !columns.is_empty(),
            "learner.curiosity measures distances between vectors, and the task observes only images. Pretrain skills.encoder, or leave it out"
        );
        let map = has_map.then(|| {
            space
                .goals
                .clone()
                .map(Map::new)
                .context("policy.map needs a task with an achieved and a desired goal. Leave it out")
        });
        Ok(Some(Self { distance: DistanceNetwork::new(columns, seed)?, curiosity, map: map.transpose()? }))
    }

    pub fn metric_names(&self) -> impl Iterator<Item = &'static str> {
        let curious = (self.curiosity.bonus > 0.0).then_some("curiosity_bonus");
        ["distance_loss"]
            .into_iter()
            .chain(curious)
            .chain(self.map.iter().flat_map(|_| ["landmarks", "shortcuts", "dropped_edges"]))
    }

    /// Adds episodic curiosity (Savinov et al. 2019) to the rewards that learners read.
    pub fn add_bonuses(&self, episodes: &mut [Episode]) -> Result<()> {
        for episode in episodes.iter_mut().filter(|_| self.curiosity.bonus > 0.0) {
            let places = self.distance.embed(&self.distance.points(episode))?;
            let mut memory = vec![&places[0]];
            for (segment, place) in episode.segments.iter_mut().zip(&places[1..]) {
                if memory.iter().all(|known| GoalSpace::distance(known, place) > self.curiosity.skills) {
                    (segment.bonus, segment.reward) =
                        (self.curiosity.bonus, segment.reward + self.curiosity.bonus);
                    memory.push(place);
                }
            }
        }
        Ok(())
    }

    /// Trains the distance on a batch, and adds the batch and the edges that `failed` in it to the map.
    pub fn learn(
        &mut self,
        episodes: &[Episode],
        failed: &[Link],
        group: &ProcessGroup,
        stream: &mut Stream,
    ) -> Result<Metrics> {
        if episodes.is_empty() {
            return Ok(Metrics::new());
        }
        let paths = Vec::from_iter(episodes.iter().map(|episode| self.distance.points(episode)));
        self.map.iter_mut().for_each(|map| map.add(&paths, failed));
        let landmarks = Vec::from_iter(self.map.iter().flat_map(|map| &map.landmarks).map(Vec::as_slice));
        let mut metrics =
            Metrics::from([("distance_loss", self.distance.train(&paths, &landmarks, group, stream)?)]);
        if self.curiosity.bonus > 0.0 {
            let sum: f32 =
                episodes.iter().flat_map(|episode| &episode.segments).map(|segment| segment.bonus).sum();
            metrics.insert(
                "curiosity_bonus",
                group.mean(f64::from(sum) / episodes.len() as f64, episodes.len()),
            );
        }
        if let Some(map) = &mut self.map {
            map.measure(&self.distance)?;
            let counts = [
                ("landmarks", map.landmarks.len()),
                ("shortcuts", map.shortcuts().count()),
                ("dropped_edges", map.dropped().count()),
            ];
            metrics.extend(counts.map(|(name, count)| (name, count as f64)));
        }
        Ok(metrics)
    }
}

impl Stateful for Explorer {
    fn save_as(&self, name: &str, state: &mut State) -> Result<()> {
        self.distance.save_as(&format!("{name}.distance"), state)?;
        self.map.iter().try_for_each(|map| map.save().map(|own| state.nest(&format!("{name}.map"), own)))
    }

    fn load_from(&mut self, name: &str, state: &State) -> Result<()> {
        self.distance.load_from(&format!("{name}.distance"), state)?;
        self.map.iter_mut().try_for_each(|map| {
            map.load(&state.part(&format!("{name}.map"))).and_then(|()| map.measure(&self.distance))
        })
    }
}
