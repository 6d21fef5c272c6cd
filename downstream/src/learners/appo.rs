//! Asynchronous PPO, as in Sample Factory (Petrenko et al. 2020). Episodes come from weights that are a
//! few updates old, so values and advantages are corrected by V-trace (Espeholt et al. 2018).

use anyhow::Result;
use zpolicy_kernels::to_host;

use super::{LearnerEntry, Need, Pace, ppo};
use crate::batches::PaddedBatch;
use crate::update::UpdateContext;

pub const ENTRY: LearnerEntry = LearnerEntry {
    name: "appo",
    pace: Pace::Overlapped,
    needs: &[Need::OneProcess],
    build: |build| ppo::build(build, build.own.read()?, Some(ratios)),
    ..ppo::ENTRY
};

fn ratios(&UpdateContext { policy, batch, .. }: &UpdateContext) -> Result<Vec<f32>> {
    let padded = PaddedBatch::new(&batch.episodes, policy.device());
    let (_, heads) = padded.forward(policy, None)?;
    let z = heads.z.score(&padded.vectors(|choice| &choice.z)?)?;
    let now = padded.with_stops(&z.log_probability, policy, &heads)?;
    let then = padded.numbers(|segment| segment.choice.whole_log_probability());
    Ok(to_host(&now)?.into_iter().zip(then).map(|(now, then)| (now - then).exp()).collect())
}
