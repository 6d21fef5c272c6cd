//! What every reader yields: columns of equal length, with the episodes that they hold.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use itertools::{Itertools, chain};

use super::summary::Steps;
use super::{Basis, Facts, LastRow, Outcomes, Role, Unit, Values, excerpt, meaning};

/// Rows that are checked at once, so that the columns of one array share its place in the cache.
const BLOCK: usize = 1024;

pub struct Series {
    pub name: String,
    pub role: Role,
    pub facts: Facts,
    pub values: Values,
    /// The value after each row's action, if the data keeps those too.
    pub next: Option<Values>,
}

#[derive(Default)]
pub struct DataFrame {
    pub series: Vec<Series>,
    /// Each row's time in seconds.
    pub times: Option<Vec<f64>>,
    /// The rows in a control step, if there are no times and the format implies it.
    pub every: Option<usize>,
    /// For text, each row's line in the file.
    pub lines: Vec<usize>,
    /// Each episode's name and rows. The only episode of a file has no name.
    pub episodes: Vec<(String, Range<usize>)>,
    pub outcomes: Outcomes,
    /// Whether each episode's last row is the state after its last action.
    pub ends_in_state: bool,
    /// Each instruction holds from its row on. An episode takes that of its first row.
    pub instructions: Vec<(usize, String)>,
    /// This is as in [`super::Demonstration`].
    pub recorded_in: Option<(PathBuf, String)>,
    /// Whether the data set keeps these episodes for validation.
    pub is_held_out: bool,
}

impl Series {
    /// Makes a column whose role is a guess, and whose unit is unknown.
    pub fn new(name: impl Into<String>, role: Role, values: impl Into<Values>) -> Self {
        let facts = Facts { basis: Basis::Guess, ..Facts::default() };
        Self { name: name.into(), role, facts, values: values.into(), next: None }
    }

    /// Makes a column that its format defines, in the standard unit.
    pub fn with_unit(name: impl Into<String>, role: Role, values: impl Into<Values>) -> Self {
        let facts = Facts { unit: Some(Unit::Standard), ..Facts::default() };
        Self { facts, ..Self::new(name, role, values) }
    }

    pub fn rename(&mut self, name: String, role: Role) {
        self.facts.stored_as.get_or_insert(std::mem::replace(&mut self.name, name));
        self.role = role;
    }

    pub fn release_before(&mut self, row: usize) {
        chain([&mut self.values], &mut self.next).for_each(|values| values.release_before(row));
    }

    /// Takes a column that has one value more than the frame has rows, which is the value after the last.
    pub fn set_last_apart(&mut self) {
        let rows = self.values.len() - 1;
        self.next = Some(self.values.slice(1..rows + 1));
        self.values = self.values.slice(0..rows);
    }
}

impl DataFrame {
    /// Makes a frame of one episode with no times.
    pub fn new(name: &str, series: Vec<Series>) -> Self {
        let rows = series.first().map_or(0, |series| series.values.len());
        Self { series, episodes: vec![(name.to_owned(), 0..rows)], ..Self::default() }
    }

    pub fn rows(&self) -> usize {
        self.episodes.last().map_or(0, |(_, rows)| rows.end)
    }

    /// Lists the rows that have one before them in their episode.
    pub fn later_rows(&self) -> impl Iterator<Item = usize> {
        self.episodes.iter().flat_map(|(_, rows)| rows.clone().skip(1))
    }

    /// Returns each row's seconds into its episode, at a steady rate.
    pub fn times_at(&self, rate_hz: f64) -> Vec<f64> {
        self.episodes.iter().flat_map(|(_, rows)| 0..rows.len()).map(|row| row as f64 / rate_hz).collect()
    }

    /// `times` has one for each row.
    pub fn steps(&self, times: &[f64]) -> Steps {
        let mut steps = Steps::default();
        self.episodes.iter().for_each(|(_, rows)| steps.add(&times[rows.clone()]));
        steps
    }

    /// Ends an episode after each row for which `is_last` holds, and after the last of all.
    pub fn split(&mut self, is_last: impl Fn(usize) -> bool) {
        let rows = self.rows();
        let mut start = 0;
        let ends = (1..=rows).filter(|&end| end == rows || is_last(end - 1));
        let episode = |(index, end)| (format!("episode_{index}"), std::mem::replace(&mut start, end)..end);
        self.episodes = ends.enumerate().map(episode).collect();
    }

    /// Makes an episode of each run of equal `numbers`, named by its number.
    pub fn split_by(&mut self, numbers: &Series) -> Result<()> {
        self.ranges(std::slice::from_ref(numbers))?;
        let numbers = &numbers.values;
        self.split(|row| numbers.get(row) != numbers.get(row + 1));
        for (name, rows) in &mut self.episodes {
            *name = format!("episode_{}", numbers.get(rows.start));
        }
        Ok(())
    }

    /// Ends an episode wherever its clock stood for long, since resampling would invent the motion between.
    /// Returns the first such pause's row and seconds.
    pub fn split_at_pauses(&mut self, shortest: f64) -> Option<(usize, f64)> {
        let times = self.times.as_ref()?;
        let gap = |row: usize| times[row] - times[row - 1];
        let first = self.later_rows().find(|&row| gap(row) > shortest)?;
        for (name, rows) in std::mem::take(&mut self.episodes) {
            let pauses = rows.clone().skip(1).filter(|&row| gap(row) > shortest);
            for (part, (start, end)) in chain!([rows.start], pauses, [rows.end]).tuple_windows().enumerate() {
                let title = format!("{name}/part_{part}");
                let title = if rows == (start..end) { &name } else { title.trim_start_matches('/') };
                self.episodes.push((title.to_owned(), start..end));
            }
        }
        Some((first, gap(first)))
    }

    /// Removes the columns that `is_wanted`, and returns them.
    pub fn take(&mut self, is_wanted: impl Fn(&str) -> bool) -> Vec<Series> {
        self.series.extract_if(.., |series| is_wanted(&series.name)).collect()
    }

    /// Gives each column such as `next_obs.3` to the one that it follows.
    pub fn pair_next(&mut self) {
        let later = self.take(|name| name.starts_with("next_"));
        let mut later: HashMap<_, _> =
            later.into_iter().map(|next| (meaning(&next.name["next_".len()..]), next.values)).collect();
        for series in self.series.iter_mut().filter(|series| series.role != Role::Action) {
            series.next = series.next.take().or(later.remove(&meaning(&series.name)));
        }
    }

    /// Says what the last row of the episode of these rows will hold.
    pub fn last_row(&self, rows: &Range<usize>) -> LastRow {
        let is_known = |series: &Series| {
            series.next.as_ref().is_some_and(|next| (next.get(rows.end - 1) as f32).is_finite())
        };
        let are_known = |is_wanted: fn(Role) -> bool| {
            self.series.iter().filter(|series| is_wanted(series.role)).all(is_known)
        };
        // A clock of one row does not tell when the next would come.
        if rows.len() < 1 + usize::from(self.times.is_some()) {
            LastRow::Step
        } else if self.ends_in_state {
            LastRow::State
        } else if !self.series.iter().any(is_known) || !are_known(|role| role == Role::Observation) {
            LastRow::Step
        } else if are_known(Role::is_pose) {
            LastRow::AddedState
        } else {
            LastRow::AddedObservation
        }
    }

    /// Where a user finds this row. Lines and rows count from 1.
    pub fn place(&self, row: usize) -> String {
        if let Some(line) = self.lines.get(row) {
            return format!("line {line}");
        }
        let number = row + 1;
        match self.episodes.iter().find(|(_, rows)| rows.contains(&row)) {
            Some((name, rows)) if rows.start > 0 => {
                format!("{name}, row {} (row {number} of the file)", number - rows.start)
            }
            Some((name, _)) if !name.is_empty() => format!("{name}, row {number}"),
            _ => format!("row {number}"),
        }
    }

    pub fn check_times(&self) -> Result<()> {
        let Some(times) = &self.times else { return Ok(()) };
        for (row, time) in times.iter().enumerate() {
            ensure!(
                time.is_finite(),
                "{}: the time is {time}. Remove the row or the episode",
                self.place(row)
            );
        }
        for row in self.later_rows() {
            let before = times[row - 1];
            ensure!(
                before <= times[row],
                "{}: time runs back from {before} s to {} s. Sort the rows, or split the episode there",
                self.place(row),
                times[row]
            );
        }
        Ok(())
    }

    /// Returns each column's lowest and highest values, which must all be finite as `f32`.
    pub fn ranges(&self, all: &[Series]) -> Result<Vec<[f32; 2]>> {
        let mut ranges = vec![[f32::MAX, f32::MIN]; all.len()];
        for first in (0..self.rows()).step_by(BLOCK) {
            for (range, series) in ranges.iter_mut().zip(all) {
                let [mut low, mut high] = *range;
                for row in first..self.rows().min(first + BLOCK) {
                    let stored = series.values.get(row);
                    let value = stored as f32;
                    ensure!(
                        value.is_finite(),
                        "{}: {} is {stored:e}. Remove the row or the episode, or leave the column out with demos.ignore",
                        self.place(row),
                        excerpt(&series.name)
                    );
                    low = if value < low { value } else { low };
                    high = if value > high { value } else { high };
                }
                *range = [low, high];
            }
        }
        Ok(ranges)
    }
}
