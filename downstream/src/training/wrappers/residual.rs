//! Trains a residual policy on its single steps, whatever trains the z-policy.

use anyhow::Result;
use zpolicy_kernels::State;

use super::wrapper::{Lesson, Wrapper};
use crate::agents::Hierarchy;
use crate::episode::{Batch, Episode};
use crate::learners::LearnerConfig;
use crate::rollout::method;
use crate::training::Setup;
use crate::update::{Learner, Metrics, UpdateContext};

const NAME: &str = "residual_learner";

struct ResidualLearner {
    config: LearnerConfig,
    learner: Box<dyn Learner>,
}

pub fn build(setup: &Setup, hierarchy: &Hierarchy) -> Result<Option<Box<dyn Wrapper>>> {
    let Some(residual) = &hierarchy.residual else { return Ok(None) };
    let config = setup.learner.for_residual();
    Ok(Some(Box::new(ResidualLearner {
        learner: setup.build_learner(&config, &residual.policy, None)?,
        config,
    })))
}

/// Returns the episode as the residual policy saw it, with a segment for each step.
fn own_episode(episode: &Episode) -> Episode {
    let segments = Vec::from_iter(episode.segments.iter().flat_map(|segment| &segment.corrections).cloned());
    // No action was decoded for the last state, so the one before stands in for it.
    let mut last = segments.last().map(|step| step.observation.clone()).unwrap_or_default();
    last.vector.iter_mut().zip(&episode.last.vector).for_each(|(old, new)| *old = *new);
    Episode { segments, last, ending: episode.ending, ..Episode::default() }
}

impl Wrapper for ResidualLearner {
    fn learn(&mut self, lesson: &mut Lesson) -> Result<Metrics> {
        let batch =
            &Batch { episodes: lesson.batch.episodes.iter().map(own_episode).collect(), ..*lesson.batch };
        if let Some(residual) = &lesson.hierarchy.residual {
            let schedule = self.config.schedule(lesson.counters);
            method::update(
                &mut *self.learner,
                &UpdateContext { policy: &residual.policy, batch, schedule, ..lesson.context() },
                None,
            )?;
        }
        if let Some(residual) = &mut lesson.hierarchy.residual {
            residual
                .policy
                .update_normaliser(batch.episodes.iter().flat_map(Episode::observations), lesson.group);
        }
        let changes =
            batch.episodes.iter().flat_map(|episode| &episode.segments).flat_map(|step| &step.choice.z);
        let sizes = changes.map(|change| f64::from(change.tanh().abs()));
        Ok([("residual_size", sizes.clone().sum::<f64>() / sizes.count() as f64)].into())
    }

    fn save(&self, state: &mut State) -> Result<()> {
        self.learner.save_as(NAME, state)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.learner.load_from(NAME, state)
    }
}
