//! Trains the prior toward the frozen encoder's posteriors.

use std::ops::Range;

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::{Distribution, Stream, sha256};

use super::corpus::{Corpus, starts_in};
use super::observations::{Observations, SAMPLE_ROWS};
use super::{Stage, Supervisor, descend};
use crate::demos::Role;
use crate::measures::evenly;
use crate::pretrained::{Prior, PriorDescription};
use crate::{Skills, SkillsConfig};

/// One row in this many is trained without its observation.
const BLIND_ONE_IN: usize = 8;
/// Input noise, in standard deviations of the data. A robot is never quite on a demonstration's path.
const INPUT_NOISE: f32 = 0.03;
const LEARNING_RATE: f64 = 3e-3;

/// `found` holds the skills of variable length, if there are any. Otherwise one may begin anywhere.
pub fn train(
    skills: &mut Skills,
    corpus: &Corpus,
    observations: &Observations,
    config: &SkillsConfig,
    seed: u64,
    found: &[Range<usize>],
    supervisor: &mut dyn Supervisor,
) -> Result<()> {
    let device = skills.device();
    let length = config.length();
    let (mean, scale) = observations.normalisation(corpus, &[])?;
    let mut description =
        PriorDescription { observations: observations.names.clone(), mean, scale, ..Default::default() };
    let prior = Prior::new(&description, corpus.columns.len(), config.width, skills.latent(), seed, device)?;
    let posterior = |spans: &[Range<usize>]| -> Result<Distribution> {
        Ok(skills.coder.model.encode(&corpus.poses.cut(spans, length, device)?)?.detach())
    };
    // Where skills are plain actions, the pose is the last action. A prior that could read it would
    // learn to repeat it and overlook the observation, so it is shown another segment's.
    let could_copy = !skills.coder.model.reads_context()
        && corpus.columns.iter().all(|column| column.role == Role::Action);
    let inputs = |spans: &[Range<usize>], is_blind: fn(usize) -> bool| {
        let mut inputs = Vec::new();
        for (index, span) in spans.iter().enumerate() {
            let observation = observations.before(span.start).filter(|_| !is_blind(index));
            let shift = if could_copy && observation.is_some() { spans.len() / 2 } else { 0 };
            let pose =
                &corpus.poses.before(spans[(index + shift) % spans.len()].start)[..corpus.columns.len()];
            description.write_input(pose, observation.as_deref(), &mut inputs);
        }
        inputs
    };

    let mut stream = Stream::new(seed, "prior", 0);
    let data = sha256(&serde_json::to_vec(&skills.description)?);
    let stage =
        Stage { name: "learning the prior", data, steps: config.prior_steps, learning_rate: LEARNING_RATE };
    descend(&stage, &prior.parameters, &mut stream, supervisor, |_, stream| {
        let span = |index: usize| {
            // Every episode passes through its first state, which is one row in a long recording.
            let start = match index % 16 {
                0 => corpus.training[stream.below(corpus.training.len())].start,
                _ if found.is_empty() => corpus.starts[stream.below(corpus.starts.len())],
                _ => return found[stream.below(found.len())].clone(),
            };
            found.iter().find(|span| span.start == start).cloned().unwrap_or(start..start + length)
        };
        let spans: Vec<_> = (0..config.batch).map(span).collect();
        let mut inputs = inputs(&spans, |index| index % (BLIND_ONE_IN + 1) == BLIND_ONE_IN);
        inputs.iter_mut().for_each(|value| *value += INPUT_NOISE * stream.symmetric(3f32.sqrt()));
        Ok(posterior(&spans)?.divergence_from(&prior.forward(inputs, spans.len())?)?.mean_all()?)
    })?;

    let starts = starts_in(&corpus.held_out.concat(), length);
    let held_out = evenly(starts.into_iter().map(|start| start..start + length), SAMPLE_ROWS);
    if !held_out.is_empty() {
        let posterior = posterior(&held_out)?;
        let guess = prior.forward(inputs(&held_out, |_| false), held_out.len())?;
        let mean = |nats: Tensor| nats.mean_all()?.to_scalar::<f32>().map(f64::from);
        description.held_out_kl = Some(mean(posterior.divergence_from(&guess)?)?);
        description.held_out_kl_to_standard = Some(mean(posterior.score(&posterior.mode()?)?.kl)?);
    }
    skills.description.prior = Some(description);
    skills.prior = Some(prior);
    Ok(())
}
