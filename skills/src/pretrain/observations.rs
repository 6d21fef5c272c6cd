//! Finds the observation that belongs to a row of the corpus.

use anyhow::Result;
use itertools::Itertools;
use ndarray::{Array2, Axis};

use super::corpus::{Corpus, Episodes};
use crate::StretchReader;
use crate::demos::{Demonstrations, Role};
use crate::measures::evenly;
use crate::model::{Derived, derived_from};

const MIN_SCALE: f32 = 0.01;
pub const SAMPLE_ROWS: usize = 4096;

pub struct Observations<'a> {
    pub names: Vec<String>,
    episodes: Episodes<'a>,
    /// A reader for each source, or `None` if the source lacks the columns.
    readers: Vec<Option<StretchReader>>,
}

impl<'a> Observations<'a> {
    /// The columns are those that all sources with an observation share.
    pub fn new(sources: &'a [Demonstrations], corpus: &Corpus<'a>) -> Self {
        let seen = |source: &'a Demonstrations| {
            source
                .columns
                .iter()
                .filter(|column| column.role == Role::Observation)
                .filter(|column| !corpus.columns.contains(column))
                .map(|column| &column.name)
                .collect_vec()
        };
        let shared = sources
            .iter()
            .map(seen)
            .filter(|names| !names.is_empty())
            .reduce(|shared, names| shared.into_iter().filter(|name| names.contains(name)).collect());
        let names = shared.unwrap_or_default().into_iter().cloned().collect_vec();
        let reader =
            |source| StretchReader::new(source, &corpus.columns, &names).ok().filter(|_| !names.is_empty());
        let readers = sources.iter().map(reader).collect();
        Self { names, episodes: corpus.episodes.clone(), readers }
    }

    pub fn are_in_every_source(&self) -> bool {
        self.readers.iter().all(Option::is_some)
    }

    /// Chooses what a history holds beside the columns themselves.
    pub fn derived(&self) -> Vec<Derived> {
        let pairs = |column: usize| {
            self.episodes
                .0
                .iter()
                .filter_map(|&(_, source, episode)| Some((episode, self.readers[source].as_ref()?)))
                .flat_map(move |(episode, reader)| {
                    let values = episode.column(reader.observations[column]);
                    (1..values.len()).map(move |row| [values[row - 1], values[row]])
                })
        };
        (0..self.names.len()).flat_map(|column| derived_from(column, pairs(column))).collect()
    }

    /// What was seen when the segment that begins at `start` was chosen.
    pub fn before(&self, start: usize) -> Option<Vec<f32>> {
        let (source, episode, row) = self.episodes.find(start);
        Some(self.readers[source].as_ref()?.observation(episode, row).collect())
    }

    /// Each column's mean, and its scale, over the training segments.
    pub fn normalisation(&self, corpus: &Corpus, derived: &[Derived]) -> Result<(Vec<f32>, Vec<f32>)> {
        let row = |start: usize| {
            let now = self.before(start)?;
            let previous = self.before(corpus.poses.row_before(start))?;
            let of = |derived: &Derived| derived.between(now[derived.column()], previous[derived.column()]);
            Some(now.iter().copied().chain(derived.iter().map(of)).collect_vec())
        };
        let rows =
            evenly(corpus.starts.iter().copied(), SAMPLE_ROWS).into_iter().filter_map(row).collect_vec();
        let width = self.names.len() + derived.len();
        let sample = Array2::from_shape_vec((rows.len(), width), rows.concat())?;
        Ok(match sample.mean_axis(Axis(0)) {
            Some(mean) => {
                (mean.to_vec(), sample.std_axis(Axis(0), 0.0).mapv(|scale| scale.max(MIN_SCALE)).to_vec())
            }
            None => (vec![0.0; width], vec![1.0; width]),
        })
    }
}
