//! Which rows each step of pretraining learns from.
//!
//! Skills of variable length are trained by variational EM. The model first learns spans that
//! begin and end anywhere. Then stretches are cut, in turn, by a draw from the posterior over
//! boundaries, and the model learns those cuts.

use std::ops::Range;

use anyhow::{Context, Result};
use zpolicy_kernels::{State, Stateful, Stream};

use super::corpus::Corpus;
use super::forecast::Keeper;
use crate::pretrained::Lattice;
use crate::{Skills, SkillsConfig};

/// The share of the steps that come before the first cut.
const WARM_UP: f64 = 0.3;
const STEPS_BETWEEN_CUTS: usize = 50;
/// How many rows are segmented in each round of cutting.
const ROWS_TO_CUT: usize = 1500;
/// One span in this many still lies anywhere, or no other cut than the last could ever win.
const FREE_ONE_IN: usize = 4;

pub struct Spans<'a> {
    corpus: &'a Corpus<'a>,
    config: &'a SkillsConfig,
    steps: usize,
    /// The training stretches in the order that they are cut, each with its latest skills.
    cuts: Vec<(Range<usize>, Vec<Range<usize>>)>,
    stretches_cut: usize,
    /// The skills that were found. Empty for skills of one length.
    pub pool: Vec<Range<usize>>,
    pub stream: Stream,
    /// It is saved with the spans, as all is that changes in pretraining.
    pub keeper: Option<Keeper>,
}

impl<'a> Spans<'a> {
    pub fn new(corpus: &'a Corpus<'a>, config: &'a SkillsConfig, steps: usize, seed: u64) -> Self {
        let mut cuts = Vec::new();
        for stretch in &corpus.training {
            // Equal pieces, so that a recording of hours costs no more at a time than a short one.
            let pieces = (stretch.len() / ROWS_TO_CUT.max(config.length())).max(1);
            let edge = |piece: usize| stretch.start + piece * stretch.len() / pieces;
            cuts.extend((0..pieces).map(|piece| (edge(piece)..edge(piece + 1), Vec::new())));
        }
        Stream::new(seed, "cutting", 0).shuffle(&mut cuts);
        Self {
            corpus,
            config,
            steps,
            cuts,
            stretches_cut: 0,
            pool: Vec::new(),
            stream: Stream::new(seed, "pretraining", 0),
            keeper: None,
        }
    }

    /// A batch, and how many spans at its front are found skills.
    pub fn draw(&mut self, skills: &Skills, step: usize) -> Result<(Vec<Range<usize>>, usize)> {
        let &SkillsConfig { batch, min_length, .. } = self.config;
        let length = self.config.length();
        if min_length.is_some()
            && step as f64 >= WARM_UP * self.steps as f64
            && step.is_multiple_of(STEPS_BETWEEN_CUTS)
        {
            self.cut_more(skills)?;
        }
        let stream = &mut self.stream;
        let found = if self.pool.is_empty() { 0 } else { batch - batch / FREE_ONE_IN };
        let span = |index: usize| {
            if index < found {
                return self.pool[stream.below(self.pool.len())].clone();
            }
            let Corpus { starts, endings, .. } = self.corpus;
            let drawn = stream.below(starts.len() + endings.len());
            let Some(&start) = starts.get(drawn) else { return endings[drawn - starts.len()].clone() };
            let Some(shortest) = min_length else { return start..start + length };
            let rows = shortest + stream.below(length - shortest + 1);
            let start = start + stream.below(2) * (length - rows);
            start..start + rows
        };
        Ok(((0..batch).map(span).collect(), found))
    }

    fn cut_more(&mut self, skills: &Skills) -> Result<()> {
        let count = self.cuts.len();
        let mut rows = 0;
        for _ in 0..count {
            let (stretch, found) = &mut self.cuts[self.stretches_cut % count];
            *found = Lattice::new(skills, &self.corpus.poses, stretch.clone())?.sample(&mut self.stream);
            self.stretches_cut += 1;
            rows += stretch.len();
            if rows >= ROWS_TO_CUT {
                break;
            }
        }
        self.fill_pool();
        Ok(())
    }

    fn fill_pool(&mut self) {
        self.pool = self.cuts.iter().flat_map(|(_, found)| found.iter().cloned()).collect();
    }
}

/// `cuts` is the count of stretches that were cut, and then each skill's stretch, start and end.
impl Stateful for Spans<'_> {
    fn save_as(&self, name: &str, state: &mut State) -> Result<()> {
        let mut numbers = vec![self.stretches_cut as f64];
        for (stretch, (_, found)) in self.cuts.iter().enumerate() {
            numbers.extend(
                found.iter().flat_map(|span| [stretch, span.start, span.end].map(|number| number as f64)),
            );
        }
        numbers.save_as(&format!("{name}.cuts"), state)?;
        self.keeper.save_as(&format!("{name}.keeper"), state)?;
        self.stream.save_as(&format!("{name}.stream"), state)
    }

    fn load_from(&mut self, name: &str, state: &State) -> Result<()> {
        let numbers =
            state.0.get(&format!("{name}.cuts")).context("the cuts are missing")?.to_vec1::<f64>()?;
        let (&stretches_cut, skills) = numbers.split_first().context("the cuts are empty")?;
        self.stretches_cut = stretches_cut as usize;
        for &[stretch, start, end] in skills.as_chunks().0 {
            self.cuts[stretch as usize].1.push(start as usize..end as usize);
        }
        self.fill_pool();
        self.keeper.load_from(&format!("{name}.keeper"), state)?;
        self.stream.load_from(&format!("{name}.stream"), state)
    }
}
