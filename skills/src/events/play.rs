//! Unlabelled play, as rows of numbers.

use anyhow::Result;
use ndarray::{Array2, ArrayView1, Axis, s};

use super::world::World;
use crate::Description;
use crate::demos::{Demonstration, Demonstrations};

/// Statistics of the columns are taken from about this many rows.
const SAMPLE_ROWS: usize = 20_000;

#[derive(Default)]
pub struct Play {
    /// Each is [rows, columns]. A row is a decoder's context: the pose, and then the observation.
    pub episodes: Vec<Array2<f32>>,
    /// Each episode has one for each action, or none.
    pub rewards: Vec<Vec<f32>>,
}

impl Play {
    pub fn read<'a>(
        skills: &Description,
        episodes: impl IntoIterator<Item = (&'a Demonstrations, &'a Demonstration)>,
    ) -> Result<Self> {
        let mut play = Self::default();
        for (source, episode) in episodes {
            let rows = skills.reader(source)?.read(episode, 0..episode.rows()).before;
            play.episodes.push(Array2::from_shape_vec((episode.rows(), skills.context()), rows)?);
            play.rewards.push(episode.outcome.rewards.clone());
        }
        Ok(play)
    }

    /// Returns the episode that a world keeps.
    pub fn example(world: &World) -> Self {
        let shape = (world.example.len(), world.mean.len());
        let rows = Array2::from_shape_fn(shape, |(row, column)| world.example[row][column]);
        Self { episodes: vec![rows], rewards: vec![Vec::new()] }
    }

    pub fn width(&self) -> usize {
        self.episodes.first().map_or(0, Array2::ncols)
    }

    pub fn row(&self, episode: usize, row: usize) -> &[f32] {
        self.episodes[episode].row(row).to_slice().expect("rows are laid end to end")
    }

    /// Returns the mean of up to `count` rows from `first` on, in which noise is smaller.
    pub fn mean(&self, episode: usize, first: usize, count: usize) -> Vec<f32> {
        let all = &self.episodes[episode];
        let rows = all.slice(s![first..all.nrows().min(first + count), ..]);
        (rows.sum_axis(Axis(0)) / rows.nrows() as f32).to_vec()
    }

    /// Spreads a sample over the rows that have `lag` more after them, as (episode, row).
    pub fn sample(&self, lag: usize) -> Vec<(usize, usize)> {
        let total: usize = self.episodes.iter().map(Array2::nrows).sum();
        let starts = |(episode, rows): (usize, &Array2<f32>)| {
            (0..rows.nrows().saturating_sub(lag)).map(move |row| (episode, row))
        };
        self.episodes
            .iter()
            .enumerate()
            .flat_map(starts)
            .step_by(total.div_ceil(SAMPLE_ROWS).max(1))
            .collect()
    }

    /// Returns [rows, columns].
    pub fn gather(&self, rows: &[(usize, usize)], lag: usize) -> Array2<f32> {
        let mut all = Array2::zeros((rows.len(), self.width()));
        for (mut own, &(episode, row)) in all.rows_mut().into_iter().zip(rows) {
            own.assign(&ArrayView1::from(self.row(episode, row + lag)));
        }
        all
    }
}
