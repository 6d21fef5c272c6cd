//! A data set in memory: episodes that share their columns, in the order and the units of their recording.

use std::path::PathBuf;

use anyhow::{Result, bail};
use itertools::Itertools;
use ndarray::{Array2, ArrayView1, ArrayViewMut1, s};
use serde::{Deserialize, Serialize};

use super::{Affine, Column, End, Field, Frame, Outcome, choose};

/// What an episode's last row holds. A row that has no action of its own repeats the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LastRow {
    /// It has an action, and what came of that was not recorded.
    #[default]
    Step,
    /// It is the state after the last action.
    State,
    /// It is that state too, which the file kept apart from its rows, as in `next_obs`.
    AddedState,
    /// The same, but only its observation is known, and its poses repeat.
    AddedObservation,
}

impl LastRow {
    pub fn is_added(self) -> bool {
        matches!(self, Self::AddedState | Self::AddedObservation)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Demonstration {
    pub name: String,
    /// Each row's time. Times never decrease, but may repeat or step unevenly.
    pub times: Vec<f64>,
    /// [rows, columns]
    pub values: Array2<f32>,
    pub last_row: LastRow,
    pub outcome: Outcome,
    /// Each row has one, if the data's pictures were read.
    pub frames: Vec<Frame>,
    /// What the demonstrator was asked to do, if the data says.
    pub instruction: Option<String>,
    /// The file and the group that it came from, if zpolicy recorded it.
    pub recorded_in: Option<(PathBuf, String)>,
}

/// The episodes of one source.
#[derive(Clone, Debug, Default)]
pub struct Demonstrations {
    pub source: String,
    pub format: &'static str,
    /// Whether all were first stored as robosuite and our recordings of a model are, with actions within ±1.
    pub is_from_robosuite: bool,
    /// Who made the data and under which licence, where that is known.
    pub credit: Option<String>,
    /// The control steps that it took to make them here.
    pub simulated_steps: u64,
    pub columns: Vec<Column>,
    /// The columns as they were recorded, whatever has become of them since.
    pub schema: Vec<Field>,
    /// The names of the columns to learn, if any were chosen.
    pub chosen: Vec<String>,
    pub episodes: Vec<Demonstration>,
    /// The numbers of those that the data set itself keeps for validation.
    pub held_out: Vec<usize>,
    pub warnings: Vec<String>,
    /// What only a setting can settle before the poses have standard units.
    pub questions: Vec<String>,
}

impl Demonstrations {
    /// The columns that skills are made of: the chosen ones, or else the poses, or else the actions.
    pub fn learned_columns(&self) -> Vec<Column> {
        // What a task has just performed has no schema, and is in that task's order.
        let learned = if self.schema.is_empty() { choose::learned_in_order } else { choose::learned };
        learned(&self.columns, &self.chosen)
    }

    /// Chooses the columns to learn, as `demos.columns` does.
    pub fn choose(&mut self, words: &[String]) -> Result<()> {
        self.chosen = choose::resolve(words, &self.columns)?;
        Ok(())
    }

    /// Takes out the columns that `goes`, and adds `columns`. For each row `fill` gets its number in its episode, its
    /// values, and the new ones to set, which are still those of the row before. It rewrites one episode at a time,
    /// since a large data set has no room for a second copy.
    pub fn replace_columns(
        &mut self,
        goes: impl Fn(&Column) -> bool,
        columns: Vec<Column>,
        mut fill: impl FnMut(usize, ArrayViewMut1<f32>, &mut [f32]) -> Result<()>,
    ) -> Result<()> {
        let kept = self.columns.iter().positions(|column| !goes(column)).collect_vec();
        let mut added = vec![0.0; columns.len()];
        self.columns.retain(|column| !goes(column));
        self.columns.extend(columns);
        for episode in &mut self.episodes {
            let mut values = Vec::with_capacity(episode.rows() * self.columns.len());
            for (number, mut row) in episode.values.rows_mut().into_iter().enumerate() {
                fill(number, row.view_mut(), &mut added)?;
                values.extend(kept.iter().map(|&column| row[column]));
                values.extend(&added);
            }
            episode.values = Array2::from_shape_vec((episode.rows(), self.columns.len()), values)?;
        }
        Ok(())
    }

    /// Keeps the episodes that are flagged.
    pub fn retain(&mut self, flags: &[bool]) {
        self.held_out = flags
            .iter()
            .positions(|&is_kept| is_kept)
            .positions(|number| self.held_out.contains(&number))
            .collect();
        let mut flags = flags.iter();
        self.episodes.retain(|_| flags.next() == Some(&true));
    }

    pub fn has_poses(&self) -> bool {
        choose::has_poses(&self.columns)
    }

    pub fn column_index(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.schema.iter().find(|field| field.name == name)
    }

    /// Returns the array and the index that a column is stored under, or else its name.
    pub fn stored_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.field(name).and_then(|field| field.facts.stored_as.as_deref()).unwrap_or(name)
    }

    /// Maps every value of a column, if it is there.
    pub fn convert(&mut self, name: &str, map: Affine) {
        let Some(column) = self.column_index(name).filter(|_| map != Affine::IDENTITY) else { return };
        for episode in &mut self.episodes {
            episode.values.column_mut(column).mapv_inplace(|value| map.of(value));
        }
    }

    /// Fails unless the standard unit of every pose is known.
    pub fn check_units(&self) -> Result<()> {
        match self.questions.first() {
            Some(question) => bail!("cannot read the demonstrations in {}: {question}", self.source),
            None => Ok(()),
        }
    }

    /// Turns a data set as it was recorded into the motion of a robot: in standard units, and with true poses in every row.
    pub(super) fn into_motion(mut self) -> Result<Self> {
        self.check_units()?;
        for field in self.schema.clone() {
            self.convert(&field.name, field.facts.to_standard());
        }
        self.drop_rows_without_poses();
        Ok(self)
    }

    pub fn drop_rows_without_poses(&mut self) {
        for episode in self.episodes.iter_mut().filter(|one| one.last_row == LastRow::AddedObservation) {
            episode.keep_rows(episode.rows() - 1);
            episode.last_row = LastRow::Step;
        }
    }
}

impl Demonstration {
    pub fn rows(&self) -> usize {
        self.times.len()
    }

    /// Counts the rows that its file has.
    pub fn stored_rows(&self) -> usize {
        self.rows() - usize::from(self.last_row.is_added())
    }

    /// Counts its actions.
    pub fn steps(&self) -> usize {
        self.rows().saturating_sub(usize::from(self.last_row != LastRow::Step))
    }

    pub fn column(&self, index: usize) -> ArrayView1<'_, f32> {
        self.values.column(index)
    }

    /// Cuts it short, so that this row is its last state.
    pub fn end_at(&mut self, row: usize) {
        if row + 1 < self.rows() {
            self.keep_rows(row + 1);
            self.last_row = LastRow::State;
            self.outcome.rewards.truncate(row);
            self.outcome.earlier_ends.retain(|&step| step < row);
            self.outcome.end = End::TimeLimit;
        }
    }

    fn keep_rows(&mut self, rows: usize) {
        self.times.truncate(rows);
        self.frames.truncate(rows);
        self.values.slice_collapse(s![..rows, ..]);
    }
}
