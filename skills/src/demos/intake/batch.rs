//! Checked episodes that share their columns.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Result, bail, ensure};
use ndarray::{Array2, Axis};

use super::Keep;
use crate::demos::choose::{excerpt, listed};
use crate::demos::frame::DataFrame;
use crate::demos::summary::Steps;
use crate::demos::{Column, Demonstration, Frame, Role, resample};

#[derive(Default)]
pub struct Batch {
    pub columns: Vec<Column>,
    /// Empty if nothing is kept.
    pub episodes: Vec<Demonstration>,
    /// The rows in a control step, if the kept episodes have no clock.
    pub every: Option<usize>,
    /// Each episode's row count. Like the ranges and the steps, it describes the data as stored.
    pub rows: Vec<usize>,
    pub ranges: Vec<[f32; 2]>,
    pub steps: Steps,
    /// The return of each episode that has rewards.
    pub returns: Vec<f32>,
    pub terminal_episodes: usize,
    pub instructions: BTreeSet<String>,
    /// The numbers of the episodes that the data set keeps for validation.
    pub held_out: Vec<usize>,
    /// The grippers whose range neither the format nor a setting has defined.
    pub unscaled: HashSet<String>,
}

impl Batch {
    /// `pictures` has one for each row, or none.
    pub fn new(frame: DataFrame, pictures: &[Frame], ranges: Vec<[f32; 2]>, keep: Keep) -> Result<Self> {
        let mut names = HashSet::new();
        if let Some(twin) = frame.series.iter().find(|series| !names.insert(&series.name)) {
            bail!("two columns are named {}. Rename one", excerpt(&twin.name));
        }
        let columns =
            frame.series.iter().map(|series| Column { name: series.name.clone(), role: series.role });
        let every = frame.every.filter(|_| frame.times.is_none() && keep == Keep::Stored);
        let mut batch = Self { columns: columns.collect(), ranges, every, ..Self::default() };
        let unscaled = frame.series.iter().filter(|series| series.role == Role::Gripper && !series.has_unit);
        batch.unscaled = unscaled.map(|series| series.name.clone()).collect();
        batch.held_out = (0..frame.episodes.len()).filter(|_| frame.is_held_out).collect();
        for (name, rows) in frame.episodes {
            let value = |row: usize, column: usize| frame.series[column].values[rows.start + row] as f32;
            let picture = |row: usize| pictures.get(rows.start + row).cloned();
            let outcome = frame.outcomes.of_rows(&rows);
            batch.returns.extend((!outcome.rewards.is_empty()).then(|| outcome.rewards.iter().sum::<f32>()));
            batch.terminal_episodes += usize::from(outcome.is_terminal);
            let picked = |name, times: Vec<f64>, every: usize| {
                let shape = (times.len(), frame.series.len());
                Demonstration {
                    name,
                    frames: (0..times.len()).map_while(|row| picture(every * row)).collect(),
                    times,
                    values: Array2::from_shape_fn(shape, |(row, column)| value(every * row, column)),
                    outcome: outcome.clone().regrouped(|row| row / every),
                    instruction: None,
                }
            };
            let counted = |count: usize, rate_hz: f64| (0..count).map(|row| row as f64 / rate_hz).collect();
            let times = frame.times.as_ref().map(|times| &times[rows.clone()]);
            batch.rows.push(rows.len());
            batch.steps.add(times.unwrap_or_default());
            let begun = frame.instructions.partition_point(|(first, _)| *first <= rows.start);
            let instruction = frame.instructions[..begun].last().map(|(_, text)| text.clone());
            batch.instructions.extend(instruction.clone());
            let episode = match (keep, times, frame.every.unwrap_or(1)) {
                (Keep::Nothing, ..) => continue,
                (Keep::Stored, Some(times), _) => picked(name, times.to_vec(), 1),
                (Keep::Stored, None, _) => picked(name, counted(rows.len(), 1.0), 1),
                (Keep::Resampled(rate_hz), Some(times), _) => {
                    resample::by_clock(name, times, rate_hz, &batch.columns, value, picture, outcome)?
                }
                (Keep::Resampled(rate_hz), None, every) => {
                    picked(name, counted(rows.len().div_ceil(every), rate_hz), every)
                }
            };
            batch.episodes.push(Demonstration { instruction, ..episode });
        }
        Ok(batch)
    }

    /// `other` must have the same columns, in any order.
    pub fn absorb(&mut self, mut other: Self) -> Result<()> {
        if self.columns.is_empty() {
            *self = other;
            return Ok(());
        }
        if other.columns.is_empty() {
            return Ok(());
        }
        ensure!(
            self.every == other.every,
            "its clock is of another kind than that of the episodes before it. Set demos.rate_hz"
        );
        if other.columns != self.columns {
            let order = self.order_in(&other.columns)?;
            other.ranges = order.iter().map(|&column| other.ranges[column]).collect();
            for episode in &mut other.episodes {
                episode.values = episode.values.select(Axis(1), &order).as_standard_layout().into_owned();
            }
        }
        for (range, [low, high]) in self.ranges.iter_mut().zip(other.ranges) {
            *range = [range[0].min(low), range[1].max(high)];
        }
        self.held_out.extend(other.held_out.iter().map(|episode| self.rows.len() + episode));
        self.unscaled.extend(other.unscaled);
        self.episodes.extend(other.episodes);
        self.rows.extend(other.rows);
        self.instructions.extend(other.instructions);
        self.returns.extend(other.returns);
        self.terminal_episodes += other.terminal_episodes;
        self.steps.absorb(other.steps);
        Ok(())
    }

    fn order_in(&self, theirs: &[Column]) -> Result<Vec<usize>> {
        fn places(columns: &[Column]) -> HashMap<&str, usize> {
            columns.iter().enumerate().map(|(index, column)| (&*column.name, index)).collect()
        }
        let (our_places, their_places) = (places(&self.columns), places(theirs));
        for (verb, columns, known) in
            [("lacks", &self.columns[..], &their_places), ("adds", theirs, &our_places)]
        {
            let odd: Vec<_> =
                columns.iter().map(|column| &*column.name).filter(|name| !known.contains_key(name)).collect();
            ensure!(
                odd.is_empty(),
                "beside the episodes before it, it {verb} {}. Keep one robot to a data set, or leave those \
                 columns out with demos.ignore",
                listed(odd)
            );
        }
        Ok(self.columns.iter().map(|column| their_places[&*column.name]).collect())
    }
}
