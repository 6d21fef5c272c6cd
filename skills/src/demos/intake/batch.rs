//! Checked episodes that share their columns.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Result, bail, ensure};
use ndarray::Axis;

use super::Keep;
use crate::demos::choose::{excerpt, listed};
use crate::demos::frame::{DataFrame, Series};
use crate::demos::resample::Stored;
use crate::demos::summary::{Ends, Steps};
use crate::demos::{Affine, Column, Demonstration, Field, Frame, LastRow};

#[derive(Default)]
pub struct Batch {
    pub schema: Vec<Field>,
    /// Empty if nothing is kept.
    pub episodes: Vec<Demonstration>,
    /// The rows in a control step, if the kept episodes have no clock.
    pub every: Option<usize>,
    /// Each episode's row count. Like the ranges and the steps, it describes the data as stored.
    pub rows: Vec<usize>,
    pub steps: Steps,
    /// The return of each episode that has rewards.
    pub returns: Vec<f32>,
    pub ends: Ends,
    pub instructions: BTreeSet<String>,
    /// The numbers of the episodes that the data set keeps for validation.
    pub held_out: Vec<usize>,
}

impl Batch {
    /// `pictures` has one for each row, or none.
    pub fn new(mut frame: DataFrame, pictures: &[Frame], ranges: Vec<[f32; 2]>, keep: Keep) -> Result<Self> {
        let mut names = HashSet::new();
        if let Some(twin) = frame.series.iter().find(|series| !names.insert(&series.name)) {
            bail!("two columns are named {}. Rename one", excerpt(&twin.name));
        }
        let field = |(series, range): (&Series, _)| Field {
            column: Column { name: series.name.clone(), role: series.role },
            facts: series.facts.clone(),
            range,
        };
        let mut batch = Self {
            schema: frame.series.iter().zip(ranges).map(field).collect(),
            every: frame.every.filter(|_| frame.times.is_none() && keep == Keep::Stored),
            held_out: (0..frame.episodes.len()).filter(|_| frame.is_held_out).collect(),
            ..Self::default()
        };
        let columns = batch.columns();
        for (name, rows) in std::mem::take(&mut frame.episodes) {
            frame.series.iter_mut().for_each(|series| series.release_before(rows.start));
            let last_row = frame.last_row(&rows);
            let outcome =
                frame.outcomes.of_episode(&rows, rows.len() - usize::from(last_row == LastRow::State));
            batch.returns.extend((!outcome.rewards.is_empty()).then(|| outcome.rewards.iter().sum::<f32>()));
            batch.ends.absorb(Ends::of(&outcome));
            batch.rows.push(rows.len());
            let mut times = frame.times.as_ref().map(|times| times[rows.clone()].to_vec());
            batch.steps.add(times.as_deref().unwrap_or_default());
            let begun = frame.instructions.partition_point(|(first, _)| *first <= rows.start);
            let instruction = frame.instructions[..begun].last().map(|(_, text)| text.clone());
            batch.instructions.extend(instruction.clone());

            if let Some(times) = times.as_mut().filter(|_| last_row.is_added()) {
                let last = times[rows.len() - 1];
                times.push(last + (last - times[0]) / (rows.len() - 1) as f64);
            }
            let value = |row: usize, column: usize| {
                let Series { values, next, .. } = &frame.series[column];
                if row < rows.len() {
                    return values.get(rows.start + row) as f32;
                }
                let next = next.as_ref().map(|next| next.get(rows.end - 1) as f32);
                next.filter(|next| next.is_finite()).unwrap_or(values.get(rows.end - 1) as f32)
            };
            let stored = Stored {
                name,
                rows: rows.len() + usize::from(last_row.is_added()),
                last_row,
                columns: &columns,
                value,
                picture: |row: usize| pictures.get(rows.start + row.min(rows.len() - 1)).cloned(),
                outcome,
            };
            let episode = match (keep, times) {
                (Keep::Nothing, _) => continue,
                (Keep::Stored, Some(times)) => stored.picked(1, |row| times[row]),
                (Keep::Stored, None) => stored.picked(1, |row| row as f64),
                (Keep::Resampled(rate_hz), Some(times)) => stored.by_clock(&times, rate_hz)?,
                (Keep::Resampled(rate_hz), None) => {
                    stored.picked(frame.every.unwrap_or(1), |row| row as f64 / rate_hz)
                }
            };
            batch.episodes.push(Demonstration {
                instruction,
                recorded_in: frame.recorded_in.clone(),
                ..episode
            });
        }
        Ok(batch)
    }

    pub fn columns(&self) -> Vec<Column> {
        self.schema.iter().map(|field| field.column.clone()).collect()
    }

    /// `other` must have the same columns, in any order and in any known units.
    pub fn absorb(&mut self, mut other: Self) -> Result<()> {
        if self.schema.is_empty() {
            *self = other;
            return Ok(());
        }
        if other.schema.is_empty() {
            return Ok(());
        }
        ensure!(
            self.every == other.every,
            "its clock is of another kind than that of the episodes before it. Set demos.rate_hz"
        );
        if !self.schema.iter().map(|own| &own.column).eq(other.schema.iter().map(|own| &own.column)) {
            let order = self.order_in(&other.columns())?;
            other.schema = order.iter().map(|&column| other.schema[column].clone()).collect();
            for episode in &mut other.episodes {
                episode.values = episode.values.select(Axis(1), &order).as_standard_layout().into_owned();
            }
        }
        for (column, (own, theirs)) in self.schema.iter_mut().zip(&other.schema).enumerate() {
            let mut map = Affine::IDENTITY;
            if own.facts.unit != theirs.facts.unit {
                map = theirs.facts.to_standard().then(own.facts.to_standard().inverse());
                for episode in &mut other.episodes {
                    episode.values.column_mut(column).mapv_inplace(|value| map.of(value));
                }
            }
            let [low, high] =
                if theirs.range[0] <= theirs.range[1] { map.of_range(theirs.range) } else { theirs.range };
            own.range = [own.range[0].min(low), own.range[1].max(high)];
        }
        self.held_out.extend(other.held_out.iter().map(|episode| self.rows.len() + episode));
        self.episodes.extend(other.episodes);
        self.rows.extend(other.rows);
        self.instructions.extend(other.instructions);
        self.returns.extend(other.returns);
        self.ends.absorb(other.ends);
        self.steps.absorb(other.steps);
        Ok(())
    }

    fn order_in(&self, theirs: &[Column]) -> Result<Vec<usize>> {
        fn places(columns: &[Column]) -> HashMap<&str, usize> {
            columns.iter().enumerate().map(|(index, column)| (&*column.name, index)).collect()
        }
        let ours = self.columns();
        let [our_places, their_places] = [&ours, theirs].map(places);
        for (verb, columns, known) in [("lacks", &ours[..], &their_places), ("adds", theirs, &our_places)] {
            let odd: Vec<_> =
                columns.iter().map(|column| &*column.name).filter(|name| !known.contains_key(name)).collect();
            ensure!(
                odd.is_empty(),
                "beside the episodes before it, it {verb} {}. Keep one robot to a data set, or leave those \
                 columns out with demos.ignore",
                listed(odd)
            );
        }
        Ok(ours.iter().map(|column| their_places[&*column.name]).collect())
    }
}
