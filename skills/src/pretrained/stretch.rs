//! Rows of a demonstration as a skill model reads them: the poses, and what was known before each.

use std::ops::Range;

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::demos::{Column, Demonstration, Demonstrations, Role};
use crate::model::Derived;

/// A run of consecutive rows of a demonstration, in the columns' own units.
#[derive(Clone, Default)]
pub struct Stretch {
    /// [rows × columns]
    pub poses: Vec<f32>,
    /// [rows × context]: the robot's pose when each row was chosen, and then any observation that
    /// the decoder reads.
    pub before: Vec<f32>,
}

/// The columns of one source from which a [`Stretch`] is read.
pub struct StretchReader {
    poses: Vec<usize>,
    measured: Option<Vec<usize>>,
    pub(crate) observations: Vec<usize>,
    are_commands: bool,
    pub(super) derived: Vec<Derived>,
}

impl StretchReader {
    pub fn new(source: &Demonstrations, columns: &[Column], observations: &[String]) -> Result<Self> {
        let find = |name: &String| {
            source.column_index(name).with_context(|| {
                format!(
                    "{} lacks {name}, which the skills read. Give demonstrations of their robot and task",
                    source.source
                )
            })
        };
        let measured: Option<Vec<_>> =
            columns.iter().map(|column| source.column_index(&column.measured().name)).collect();
        Ok(Self {
            poses: columns.iter().map(|column| find(&column.name)).try_collect()?,
            observations: observations.iter().map(find).try_collect()?,
            are_commands: measured.is_some() || columns.iter().all(|column| column.role == Role::Action),
            measured,
            derived: Vec::new(),
        })
    }

    /// The row that the robot is at when it chooses `row`. A command is given in its own row, and a
    /// measured pose is reached from the row before.
    pub fn chosen_at(&self, row: usize) -> usize {
        if self.are_commands { row } else { row.saturating_sub(1) }
    }

    /// The first row of a skill that is chosen at `row`.
    pub fn chosen_from(&self, row: usize) -> usize {
        row + usize::from(!self.are_commands)
    }

    pub fn observation(&self, episode: &Demonstration, row: usize) -> impl Iterator<Item = f32> {
        self.observations.iter().map(move |&column| episode.values[[self.chosen_at(row), column]])
    }

    /// Appends one row of [`Stretch::before`].
    pub fn write_context(&self, episode: &Demonstration, row: usize, context: &mut Vec<f32>) {
        let (columns, at) =
            self.measured.as_ref().map_or((&self.poses, row.saturating_sub(1)), |own| (own, row));
        context.extend(columns.iter().map(|&column| episode.values[[at, column]]));
        context.extend(self.observation(episode, row));
        let [now, previous] = [row, row.saturating_sub(1)].map(|row| episode.values.row(self.chosen_at(row)));
        context.extend(self.derived.iter().map(|derived| {
            let column = self.observations[derived.column()];
            derived.between(now[column], previous[column])
        }));
    }

    pub fn read(&self, episode: &Demonstration, rows: Range<usize>) -> Stretch {
        let mut stretch = Stretch::default();
        for row in rows {
            stretch.poses.extend(self.poses.iter().map(|&column| episode.values[[row, column]]));
            self.write_context(episode, row, &mut stretch.before);
        }
        stretch
    }
}
