//! Adds episodic curiosity (Savinov et al. 2019) to the rewards that a learner reads, and grows any map.

use anyhow::Result;
use zpolicy_kernels::Stream;
use zpolicy_sim::GoalSpace;

use super::wrapper::{Lesson, Wrapper};
use crate::agents::Hierarchy;
use crate::episode::Episode;
use crate::exploration::Explorer;
use crate::learners::LearnerConfig;
use crate::training::Setup;
use crate::update::Metrics;

struct Exploring;

pub fn build(_: &Setup, hierarchy: &Hierarchy) -> Result<Option<Box<dyn Wrapper>>> {
    Ok(hierarchy.explorer.as_ref().map(|_| Box::new(Exploring) as _))
}

/// Adds the bonuses to the rewards, and returns their sum if the run is curious.
pub fn pay_curiosity(setup: &Setup, hierarchy: &Hierarchy, episodes: &mut [Episode]) -> Result<Option<f64>> {
    let LearnerConfig { curiosity, curiosity_skills, .. } = setup.learner;
    let Some(Explorer { distance, .. }) = hierarchy.explorer.as_ref().filter(|_| curiosity > 0.0) else {
        return Ok(None);
    };
    let mut paid = 0.0;
    for episode in episodes {
        let places = distance.embed(&distance.points(episode))?;
        let mut memory = vec![&places[0]];
        for (segment, place) in episode.segments.iter_mut().zip(&places[1..]) {
            if memory.iter().all(|known| GoalSpace::distance(known, place) > curiosity_skills) {
                segment.bonus += curiosity;
                segment.reward += curiosity;
                paid += f64::from(curiosity);
                memory.push(place);
            }
        }
    }
    Ok(Some(paid))
}

impl Wrapper for Exploring {
    fn learn(&mut self, Lesson { setup, hierarchy, batch, group, .. }: &mut Lesson) -> Result<Metrics> {
        let mut metrics = Metrics::new();
        let count = batch.episodes.len();
        if let Some(paid) = pay_curiosity(setup, hierarchy, &mut batch.episodes)? {
            metrics.insert("curiosity_bonus", group.mean(paid / count as f64, count));
        }
        let Some(Explorer { distance, map }) = &mut hierarchy.explorer else { return Ok(metrics) };
        let paths = Vec::from_iter(batch.episodes.iter().map(|episode| distance.points(episode)));
        if let Some(map) = map {
            let segments = batch.episodes.iter().flat_map(|episode| &episode.segments);
            map.add(&paths, &Vec::from_iter(segments.filter_map(|segment| segment.choice.failed_edge)));
        }
        let landmarks = Vec::from_iter(map.iter().flat_map(|map| &map.landmarks).map(Vec::as_slice));
        let stream = &mut Stream::new(setup.seed, "distances", batch.version);
        metrics.insert("distance_loss", distance.train(&paths, &landmarks, group, stream)?);
        if let Some(map) = map {
            map.measure(distance)?;
            metrics.insert("landmarks", map.landmarks.len() as f64);
            metrics.insert("shortcuts", map.shortcuts().count() as f64);
            metrics.insert("dropped_edges", map.dropped().count() as f64);
        }
        Ok(metrics)
    }
}
