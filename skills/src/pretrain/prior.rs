//! Trains the prior toward the frozen encoder's posteriors.

use std::ops::Range;

use anyhow::Result;
use ndarray::{Array2, Axis};
use zpolicy_kernels::Stream;
use zpolicy_kernels::fused::Gaussian;

use super::corpus::{Corpus, starts_in};
use super::{AfterStep, Pretraining, descend};
use crate::Skills;
use crate::demos::{Demonstrations, Episode, Role};
use crate::prior::{Prior, PriorDescription};

/// One row in this many is trained without its observation.
const BLIND_ONE_IN: usize = 8;
/// In deviations. A robot is never quite on a demonstration's path.
const INPUT_NOISE: f32 = 0.03;
const MIN_SCALE: f32 = 0.01;
const SAMPLE_ROWS: usize = 4096;
const LEARNING_RATE: f64 = 3e-3;

/// Finds the observation that belongs to a row of the corpus.
struct Observations<'a> {
    names: Vec<String>,
    /// Each episode's first row, the episode and its source's number.
    episodes: Vec<(usize, &'a Episode, usize)>,
    /// For each source that has them, where the columns are.
    orders: Vec<Option<Vec<usize>>>,
}

impl<'a> Observations<'a> {
    /// The columns are those that all sources with an observation share.
    fn new(sources: &'a [Demonstrations], corpus: &Corpus) -> Self {
        let seen = |source: &'a Demonstrations| {
            let columns = source.columns.iter().filter(|column| column.role == Role::Observation);
            columns
                .filter(|column| !corpus.columns.contains(column))
                .map(|column| &column.name)
                .collect::<Vec<_>>()
        };
        let lists = sources.iter().map(seen).filter(|names| !names.is_empty());
        let shared =
            lists.reduce(|shared, names| shared.into_iter().filter(|name| names.contains(name)).collect());
        let names: Vec<String> = shared.unwrap_or_default().into_iter().cloned().collect();
        let order = |source: &Demonstrations| {
            names
                .iter()
                .map(|name| source.column_index(name))
                .collect::<Option<_>>()
                .filter(|_| !names.is_empty())
        };
        let (orders, mut episodes, mut first_row) = (sources.iter().map(order).collect(), Vec::new(), 0);
        for (index, source) in sources.iter().enumerate() {
            for episode in &source.episodes {
                episodes.push((first_row, episode, index));
                first_row += episode.rows();
            }
        }
        Self { names, episodes, orders }
    }

    fn at(&self, row: usize) -> Option<Vec<f32>> {
        let (first_row, episode, source) =
            self.episodes[self.episodes.partition_point(|entry| entry.0 <= row) - 1];
        Some(
            self.orders[source]
                .as_ref()?
                .iter()
                .map(|&column| episode.values[[row - first_row, column]])
                .collect(),
        )
    }

    fn describe(&self, corpus: &Corpus) -> Result<PriorDescription> {
        let rows: Vec<_> = evenly(&corpus.starts).filter_map(|row| self.at(row)).collect();
        let sample = Array2::from_shape_vec((rows.len(), self.names.len()), rows.concat())?;
        let (mean, scale) = match sample.mean_axis(Axis(0)) {
            Some(mean) => {
                (mean.to_vec(), sample.std_axis(Axis(0), 0.0).mapv(|scale| scale.max(MIN_SCALE)).to_vec())
            }
            None => (vec![0.0; self.names.len()], vec![1.0; self.names.len()]),
        };
        Ok(PriorDescription {
            observations: self.names.clone(),
            mean,
            scale,
            held_out_kl: None,
            held_out_kl_to_standard: None,
        })
    }
}

fn evenly(starts: &[usize]) -> impl Iterator<Item = usize> {
    starts.iter().copied().step_by(starts.len().div_ceil(SAMPLE_ROWS).max(1))
}

/// `found` holds the skills of variable length, if there are any. Otherwise one may begin anywhere.
pub fn train(
    skills: &mut Skills,
    corpus: &Corpus,
    job: &Pretraining,
    found: &[Range<usize>],
    after_step: AfterStep,
) -> Result<()> {
    let (observations, length) = (Observations::new(job.sources, corpus), job.config.length);
    let mut description = observations.describe(corpus)?;
    let prior = Prior::new(&skills.description, &description, job.seed, job.device)?;
    let posterior = |spans: &[Range<usize>]| -> Result<Gaussian> {
        Ok(skills.model.encoder()?.forward(&corpus.poses.cut(spans, length, job.device)?)?.detach())
    };
    let inputs = |spans: &[Range<usize>], is_blind: fn(usize) -> bool| {
        let mut inputs = Vec::new();
        for (index, span) in spans.iter().enumerate() {
            let row = corpus.poses.row_before(span.start);
            let observation = observations.at(row).filter(|_| !is_blind(index));
            description.write_input(corpus.poses.row(row), observation.as_deref(), &mut inputs);
        }
        inputs
    };

    let mut stream = Stream::new(job.seed, "prior", 0);
    descend(&prior.parameters, job.config.prior_steps, LEARNING_RATE, after_step, |_| {
        let span = |index: usize| {
            // Every episode passes through its first situation, which is one row in a long recording.
            let start = match index % 16 {
                0 => corpus.training[stream.below(corpus.training.len())].start,
                _ if found.is_empty() => corpus.starts[stream.below(corpus.starts.len())],
                _ => return found[stream.below(found.len())].clone(),
            };
            let skill = found.iter().find(|span| span.start == start);
            skill.cloned().unwrap_or(start..start + length)
        };
        let spans: Vec<_> = (0..job.config.batch).map(span).collect();
        let mut inputs = inputs(&spans, |index| index % (BLIND_ONE_IN + 1) == BLIND_ONE_IN);
        inputs.iter_mut().for_each(|value| *value += INPUT_NOISE * stream.symmetric(3f32.sqrt()));
        Ok(posterior(&spans)?.divergence_from(&prior.forward(inputs, spans.len())?)?.mean_all()?)
    })?;

    let held_out: Vec<_> =
        evenly(&starts_in(&corpus.held_out.concat(), length)).map(|start| start..start + length).collect();
    if !held_out.is_empty() {
        let (posterior, guess) =
            (posterior(&held_out)?, prior.forward(inputs(&held_out, |_| false), held_out.len())?);
        let [own, standard] = [posterior.divergence_from(&guess)?, posterior.score(&posterior.mean)?.kl]
            .map(|nats| nats.mean_all()?.to_scalar::<f32>().map(f64::from));
        (description.held_out_kl, description.held_out_kl_to_standard) = (Some(own?), Some(standard?));
    }
    (skills.description.prior, skills.prior) = (Some(description), Some(prior));
    Ok(())
}
