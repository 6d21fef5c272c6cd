//! What every reader yields: columns of equal length, with the episodes that they hold.

use std::ops::Range;

use anyhow::{Result, bail};

use super::Role;
use super::choose::excerpt;
use super::outcome::Outcomes;

pub struct Series {
    pub name: String,
    pub role: Role,
    pub values: Vec<f64>,
    /// Whether the format or the header has settled the unit, so that no setting has a say.
    pub has_unit: bool,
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
    /// Each instruction holds from its row on. An episode takes that of its first row.
    pub instructions: Vec<(usize, String)>,
    /// Whether the data set keeps these episodes for validation.
    pub is_held_out: bool,
    /// The unit other than radians that the format allows for joints.
    pub other_unit: Option<&'static str>,
}

impl Series {
    pub fn new(name: impl Into<String>, role: Role, values: Vec<f64>) -> Self {
        Self { name: name.into(), role, values, has_unit: false }
    }

    pub fn with_unit(name: impl Into<String>, role: Role, values: Vec<f64>) -> Self {
        Self { has_unit: true, ..Self::new(name, role, values) }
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

    /// Ends an episode after each row for which `is_last` holds, and after the last of all.
    pub fn split(&mut self, is_last: impl Fn(usize) -> bool) {
        let (rows, mut start) = (self.rows(), 0);
        let ends = (1..=rows).filter(|&end| end == rows || is_last(end - 1));
        let episode = |(index, end)| (format!("episode_{index}"), std::mem::replace(&mut start, end)..end);
        self.episodes = ends.enumerate().map(episode).collect();
    }

    /// Makes an episode of each run of equal `numbers`, named by its number.
    pub fn split_by(&mut self, numbers: &[f64]) {
        self.split(|row| numbers[row] != numbers[row + 1]);
        for (name, rows) in &mut self.episodes {
            *name = format!("episode_{}", numbers[rows.start]);
        }
    }

    /// Ends an episode wherever its clock stood for long, since resampling would invent the motion between.
    /// Returns the first such pause's row and seconds.
    pub fn split_at_pauses(&mut self, shortest: f64) -> Option<(usize, f64)> {
        let (times, mut first) = (self.times.as_ref()?, None);
        for (name, rows) in std::mem::take(&mut self.episodes) {
            let pauses: Vec<_> =
                rows.clone().skip(1).filter(|&row| times[row] - times[row - 1] > shortest).collect();
            first = first.or(pauses.first().map(|&row| (row, times[row] - times[row - 1])));
            let edges = [&[rows.start][..], &pauses, &[rows.end]].concat();
            let title = |part: usize| {
                if pauses.is_empty() {
                    name.clone()
                } else {
                    format!("{name}/part_{part}").trim_start_matches('/').to_owned()
                }
            };
            self.episodes
                .extend(edges.windows(2).enumerate().map(|(part, ends)| (title(part), ends[0]..ends[1])));
        }
        first
    }

    /// Removes the columns that `is_wanted`, and returns them.
    pub fn take(&mut self, is_wanted: impl Fn(&str) -> bool) -> Vec<Series> {
        self.series.extract_if(.., |series| is_wanted(&series.name)).collect()
    }

    /// Where a user finds this row. Lines and rows count from 1.
    pub fn place(&self, row: usize) -> String {
        match (self.lines.get(row), self.episodes.iter().find(|(_, rows)| rows.contains(&row))) {
            (Some(line), _) => format!("line {line}"),
            (None, Some((name, rows))) if rows.start > 0 => {
                format!("{name}, row {} (row {} of the file)", row - rows.start + 1, row + 1)
            }
            (None, Some((name, _))) if !name.is_empty() => format!("{name}, row {}", row + 1),
            _ => format!("row {}", row + 1),
        }
    }

    pub fn check_times(&self) -> Result<()> {
        let Some(times) = &self.times else { return Ok(()) };
        if let Some(row) = times.iter().position(|time| !time.is_finite()) {
            bail!("{}: the time is {}. Remove the row or the episode", self.place(row), times[row]);
        }
        let mut later_rows = self.episodes.iter().flat_map(|(_, rows)| rows.clone().skip(1));
        if let Some(row) = later_rows.find(|&row| times[row] < times[row - 1]) {
            bail!(
                "{}: time runs back from {} s to {} s. Sort the rows, or split the episode there",
                self.place(row),
                times[row - 1],
                times[row]
            );
        }
        Ok(())
    }

    /// A column's lowest and highest values, which must all be finite as `f32`.
    pub fn range(&self, series: &Series) -> Result<[f32; 2]> {
        let (mut low, mut high) = (f32::MAX, f32::MIN);
        for (row, &stored) in series.values.iter().enumerate() {
            let value = stored as f32;
            if !value.is_finite() {
                bail!(
                    "{}: {} is {stored:e}. Remove the row or the episode, or leave the column out with demos.ignore",
                    self.place(row),
                    excerpt(&series.name)
                );
            }
            low = if value < low { value } else { low };
            high = if value > high { value } else { high };
        }
        Ok([low, high])
    }
}
