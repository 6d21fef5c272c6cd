//! Adds the gradient of the policy's auxiliary tasks to that of any learner.

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::Scalar;

use super::{Gradients, Learner, UpdateContext};
use crate::batches::PaddedBatch;
use crate::episode::Episode;

/// Of a fresh batch, a step takes whole episodes until it has this many skills.
const SKILLS: usize = 128;

/// The episodes come from the learner's replay buffer, if it has one. Tasks of one kind share a metric, their sum.
pub fn with_auxiliary_tasks(
    mut gradients: Gradients,
    learner: &mut dyn Learner,
    context: &UpdateContext,
    step: usize,
) -> Result<Gradients> {
    let &UpdateContext { policy, batch, group, .. } = context;
    if policy.config.auxiliary.is_empty() {
        return Ok(gradients);
    }
    let stream = &mut context.stream(&format!("auxiliary {step}"));
    let replayed = learner.replay().map(|replay| replay.sample_episodes(stream));
    let episodes = match &replayed {
        Some(episodes) => Vec::from_iter(episodes),
        None => {
            let mut all = Vec::from_iter(&batch.episodes);
            let mut skills = 0;
            stream.shuffle(&mut all);
            let has_room = |episode: &&Episode| {
                skills += episode.segments.len();
                skills - episode.segments.len() < SKILLS
            };
            all.into_iter().take_while(has_room).collect()
        }
    };
    let rows = Vec::from_iter(PaddedBatch::new(episodes.iter().copied(), policy.device()).rows());
    let share = (group.size() as f64).recip();
    let mut terms = Vec::new();
    for (task, loss) in policy.auxiliary_losses(&episodes, &rows, stream)? {
        let metric = gradients.metrics.entry(task.metric).or_default();
        let Some(loss) = loss else { continue };
        *metric = metric.plus(&Scalar::of(&loss)?.affine(share, 0.0)?)?;
        terms.push((loss * (share * task.weight))?);
    }
    if terms.is_empty() {
        return Ok(gradients);
    }
    gradients.plus(context.policy_gradients(&Tensor::stack(&terms, 0)?.sum_all()?, &[])?)
}
