//! Checked episodes that share their columns.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use ndarray::Axis;

use crate::demos::resample::Stored;
use crate::demos::summary::{Ends, Steps};
use crate::demos::{
    Affine, Column, DataFrame, Demonstration, Field, Frame, LastRow, Series, excerpt, listed,
};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Keep {
    #[default]
    Nothing,
    Stored,
    Resampled(f64),
}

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
        if let Some(twin) = frame.series.iter().map(|series| &series.name).duplicates().next() {
            bail!("two columns are named {}. Rename one", excerpt(twin));
        }
        let field = |(series, range): (&Series, _)| Field {
            name: series.name.clone(),
            role: series.role,
            facts: series.facts.clone(),
            range,
        };
        let mut batch = Self {
            schema: frame.series.iter().zip(ranges).map(field).collect(),
            every: frame.every.filter(|_| frame.times.is_none() && keep == Keep::Stored),
            held_out: (0..frame.episodes.len()).filter(|_| frame.is_held_out).collect(),
            ..Self::default()
        };

        for (name, rows) in std::mem::take(&mut frame.episodes) {
            frame.series.iter_mut().for_each(|series| series.release_before(rows.start));
            let last_row = frame.last_row(&rows);
            let outcome =
                frame.outcomes.of_episode(&rows, rows.len() - usize::from(last_row == LastRow::State));
            if !outcome.rewards.is_empty() {
                batch.returns.push(outcome.rewards.iter().sum());
            }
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
            let stored = Stored { series: &frame.series, pictures, rows };
            let recorded_in = frame.recorded_in.clone();
            let mut episode =
                Demonstration { name, last_row, outcome, instruction, recorded_in, ..Default::default() };
            match (keep, times) {
                (Keep::Nothing, _) => continue,
                (Keep::Stored, Some(times)) => stored.pick(&mut episode, 1, |row| times[row]),
                (Keep::Stored, None) => stored.pick(&mut episode, 1, |row| row as f64),
                (Keep::Resampled(rate_hz), Some(times)) => stored.resample(&mut episode, &times, rate_hz)?,
                (Keep::Resampled(rate_hz), None) => {
                    stored.pick(&mut episode, frame.every.unwrap_or(1), |row| row as f64 / rate_hz)
                }
            }
            batch.episodes.push(episode);
        }
        Ok(batch)
    }

    pub fn columns(&self) -> Vec<Column> {
        self.schema.iter().map(|field| Column::new(&field.name, field.role)).collect()
    }

    fn names(&self) -> impl Iterator<Item = &String> + Clone {
        self.schema.iter().map(|field| &field.name)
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
        if !self.names().eq(other.names()) {
            let order = self.order_in(&other)?;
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

    /// Returns where `other` has each of these columns.
    fn order_in(&self, other: &Self) -> Result<Vec<usize>> {
        let [ours, theirs] = [self, other].map(Self::names);
        let [our_places, their_places] =
            [&ours, &theirs].map(|names| HashMap::<_, _>::from_iter(names.clone().zip(0..)));
        for (verb, names, known) in [("lacks", ours.clone(), &their_places), ("adds", theirs, &our_places)] {
            let odd = names.filter(|name| !known.contains_key(name)).collect_vec();
            ensure!(
                odd.is_empty(),
                "beside the episodes before it, it {verb} {}. Keep one robot to a data set, or leave those \
                 columns out with demos.ignore",
                listed(odd)
            );
        }
        Ok(ours.map(|name| their_places[name]).collect())
    }
}
