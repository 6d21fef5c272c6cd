//! Where skills begin and end in a stretch of poses.
//!
//! A stretch is a sequence of skills, each with a z from N(0, I), a length from the decoder's stop
//! and poses from the decoder. Given the encoder's posterior over each span's z, the posterior over
//! boundaries that maximises the evidence lower bound is a semi-Markov chain, which is summed exactly.

use std::ops::Range;

use anyhow::{Context, Result};
use zpolicy_kernels::{Stream, to_host};

use super::coder::Coder;
use crate::Skills;
use crate::model::Poses;

const SPANS_AT_ONCE: usize = 512;
/// With no weight on the KL, the model would claim to have no noise at all.
const MIN_KL_WEIGHT: f64 = 1e-6;
/// A skill's cost in nats. Each is given the true pose before it, so free cuts would always pay.
const SKILL_COST: f64 = 5.0;

pub struct Lattice {
    first_row: usize,
    /// For each count of rows, the spans that end there: a length, and its lower bound in nats.
    endings: Vec<Vec<(usize, f64)>>,
}

impl Lattice {
    /// `rows` must be at least as long as the shortest skill.
    pub fn new(skills: &Skills, poses: &Poses, rows: Range<usize>) -> Result<Self> {
        let Coder { model, stop } = skills.cutter.as_ref().unwrap_or(&skills.coder);
        let architecture = &skills.description.architecture;
        let (stop, shortest) =
            stop.as_ref().zip(architecture.min_length).context("the skills have one length")?;
        let longest = architecture.length;
        let size = architecture.length * poses.columns;
        // The training loss is the bound for Gaussian noise of half this variance.
        let twice_variance =
            size as f64 * skills.description.kl_weight.max(MIN_KL_WEIGHT) / model.latent().size() as f64;
        let spans: Vec<_> = rows
            .clone()
            .flat_map(|start| (shortest..=longest).map(move |length| start..start + length))
            .filter(|span| span.end <= rows.end)
            .collect();

        let mut endings = vec![Vec::new(); rows.len() + 1];
        for spans in spans.chunks(SPANS_AT_ONCE) {
            let segments = poses.cut(spans, longest, skills.device())?;
            let posterior = model.encode(&segments)?;
            let at_mean = posterior.sample(&posterior.mode()?.zeros_like()?)?;
            let errors = to_host(&(model.decode(&at_mean.z, &segments.context)? - &segments.poses)?)?;
            let nats = to_host(
                &(stop.log_probability(&at_mean.z, &segments.context, &segments.lengths)? - at_mean.kl)?,
            )?;
            for ((span, errors), nats) in spans.iter().zip(errors.chunks(size)).zip(nats) {
                let squares: f32 =
                    errors[..span.len() * poses.columns].iter().map(|error| error * error).sum();
                endings[span.end - rows.start]
                    .push((span.len(), f64::from(nats) - SKILL_COST - f64::from(squares) / twice_variance));
            }
        }
        Ok(Self { first_row: rows.start, endings })
    }

    /// A draw from the posterior: forward filtering, then backward sampling by Gumbel's trick.
    pub fn sample(&self, stream: &mut Stream) -> Vec<Range<usize>> {
        let log_sum = |a: f64, b: f64| {
            if a == f64::NEG_INFINITY { b } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() }
        };
        self.walk_back(&self.forward(log_sum), || -(-f64::from(stream.uniform().max(1e-12)).ln()).ln())
    }

    /// The most probable cut, by Viterbi's algorithm.
    pub fn best(&self) -> Vec<Range<usize>> {
        self.walk_back(&self.forward(f64::max), || 0.0)
    }

    /// For each count of rows, the combined bound of all ways to cut them.
    fn forward(&self, combine: impl Fn(f64, f64) -> f64) -> Vec<f64> {
        let mut totals = vec![0.0];
        for (end, spans) in self.endings.iter().enumerate().skip(1) {
            let ways = spans.iter().map(|(length, bound)| totals[end - length] + bound);
            totals.push(ways.fold(f64::NEG_INFINITY, &combine));
        }
        totals
    }

    fn walk_back(&self, totals: &[f64], mut noise: impl FnMut() -> f64) -> Vec<Range<usize>> {
        let mut end = totals.len() - 1;
        let mut spans = Vec::new();
        while let Some((length, _)) = self.endings[end]
            .iter()
            .map(|&(length, bound)| (length, totals[end - length] + bound + noise()))
            .max_by(|a, b| a.1.total_cmp(&b.1))
        {
            spans.push(self.first_row + end - length..self.first_row + end);
            end -= length;
        }
        spans.reverse();
        spans
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_are_drawn_in_proportion_to_their_bounds() {
        // Four rows are cut as 2 + 2 with weight 1 × 3, or left whole with weight 1.
        let endings = vec![
            vec![],
            vec![],
            vec![(2, 0.0)],
            vec![(2, 9.0), (3, 9.0)],
            vec![(2, 3f64.ln()), (3, 9.0), (4, 0.0)],
        ];
        let lattice = Lattice { first_row: 10, endings };
        let mut stream = Stream::new(0, "test", 0);
        assert_eq!(lattice.best(), [10..12, 12..14]);
        let halved = (0..4000).filter(|_| lattice.sample(&mut stream).len() == 2).count();
        assert!((2900..3100).contains(&halved), "{halved}");
    }
}
