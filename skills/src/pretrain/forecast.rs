//! How well skills foretell held-out actions from the observation alone, which is their measure without a simulator.

use anyhow::{Context, Result};
use itertools::Itertools;
use zpolicy_kernels::{State, Stateful};

use super::corpus::{Corpus, starts_in};
use crate::measures::evenly;
use crate::{Forecast, Skills};

/// The weights are checked this many times.
const CHECKS: usize = 20;
/// With fewer held-out episodes, no rise is clear.
const FEWEST_EPISODES: usize = 3;
/// An error is measured on at most about this many segments.
const SEGMENTS: usize = 4000;

/// Returns the mean squared errors of each held-out stretch and column: of the skills, and of the last action repeated.
fn squares(skills: &Skills, corpus: &Corpus) -> Result<Vec<(usize, Vec<[f64; 2]>)>> {
    let description = &skills.description;
    let length = description.architecture.length;
    let width = description.columns.len();
    let stretches = corpus.held_out.iter().flatten().collect_vec();
    let of_stretch = |stretch: &&std::ops::Range<usize>| {
        let starts = starts_in(std::slice::from_ref(stretch), length);
        let sample = evenly(starts.iter().copied(), SEGMENTS.div_ceil(stretches.len()));
        let contexts = sample.iter().flat_map(|&start| corpus.poses.before(start)).collect_vec();
        let foretold = skills.forecast(&description.denormalised(&contexts, description.context()))?;
        let mut sums = vec![[0.0; 2]; width];
        for (&start, foretold) in sample.iter().zip(foretold.chunks(length * width)) {
            let recorded =
                description.denormalised(&corpus.poses.values[start * width..][..length * width], width);
            let last = description.denormalised(corpus.poses.row(corpus.poses.row_before(start)), width);
            for (cell, recorded) in recorded.into_iter().enumerate() {
                for (sum, guess) in sums[cell % width].iter_mut().zip([foretold[cell], last[cell % width]]) {
                    *sum += f64::from(guess - recorded).powi(2) / (sample.len() * length) as f64;
                }
            }
        }
        Ok((starts.len(), sums))
    };
    stretches.iter().map(of_stretch).collect()
}

/// Returns `None` if nothing is held out.
pub fn measure(skills: &Skills, corpus: &Corpus) -> Result<Option<Forecast>> {
    let stretches = squares(skills, corpus)?;
    let segments: usize = stretches.iter().map(|(count, _)| count).sum();
    let width = skills.description.columns.len();
    let square = |column: usize, kind: usize| {
        stretches.iter().map(|(count, own)| *count as f64 * own[column][kind]).sum::<f64>() / segments as f64
    };
    let whole =
        |kind: usize| ((0..width).map(|column| square(column, kind)).sum::<f64>() / width as f64).sqrt();
    let each =
        stretches.iter().map(|(_, own)| (own.iter().map(|pair| pair[0]).sum::<f64>() / width as f64).sqrt());
    let each = ndarray::Array1::from_iter(each);
    Ok((segments > 0).then(|| Forecast {
        error: whole(0),
        standard_error: if each.len() > 1 { each.std(1.0) / (each.len() as f64).sqrt() } else { 0.0 },
        hold_error: whole(1),
        by_column: (0..width).map(|column| [0, 1].map(|kind| square(column, kind).sqrt())).collect(),
        episodes: stretches.len(),
        ..Forecast::default()
    }))
}

/// Keeps the latest weights whose error is within a standard error of the least. A policy tends to go on improving
/// after its held-out error has stopped falling (Mandlekar et al. 2021), so only a clear rise counts.
#[derive(Default)]
pub struct Keeper {
    /// Each check's step and error.
    checks: Vec<[f64; 2]>,
    kept_step: f64,
    weights: State,
}

impl Keeper {
    pub fn is_due(done: usize, steps: usize) -> bool {
        done > 0 && done * CHECKS / steps > (done - 1) * CHECKS / steps
    }

    pub fn check(&mut self, skills: &Skills, corpus: &Corpus, done: usize) -> Result<()> {
        let Some(Forecast { error, standard_error, episodes, .. }) = measure(skills, corpus)? else {
            return Ok(());
        };
        if episodes < FEWEST_EPISODES
            || self.checks.iter().all(|[_, earlier]| error <= earlier + standard_error)
        {
            self.kept_step = done as f64;
            self.weights = skills.parameters.save()?;
        }
        self.checks.push([done as f64, error]);
        Ok(())
    }

    pub fn restore(&self, skills: &Skills) -> Result<()> {
        if self.checks.is_empty() { Ok(()) } else { skills.parameters.load(&self.weights) }
    }

    pub fn tell(self, forecast: Forecast) -> Forecast {
        let kept_step = (!self.checks.is_empty()).then_some(self.kept_step as usize);
        Forecast { checks: self.checks, kept_step, ..forecast }
    }
}

impl Stateful for Keeper {
    fn save_as(&self, name: &str, state: &mut State) -> Result<()> {
        state.nest(&format!("{name}.weights"), self.weights.clone());
        [&[self.kept_step], self.checks.as_flattened()].concat().save_as(&format!("{name}.checks"), state)
    }

    fn load_from(&mut self, name: &str, state: &State) -> Result<()> {
        self.weights = state.part(&format!("{name}.weights"));
        let numbers = state.0.get(&format!("{name}.checks")).context("the checks are missing")?.to_vec1()?;
        let (&kept_step, checks) = numbers.split_first().context("the checks are empty")?;
        self.kept_step = kept_step;
        self.checks = checks.as_chunks().0.to_vec();
        Ok(())
    }
}
