//! Demonstrations: episodes of named, tagged columns with times.

mod builtin;
mod config;
mod mjcf;
mod robosuite;
#[cfg(test)]
mod tests;

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ndarray::{Array2, ArrayView1, s};
use serde::{Deserialize, Serialize};

pub use builtin::HUMAN_LIFTS;
pub use config::DemosConfig;

/// Values in one episode, as stored or resampled: 1 GiB of them.
const MAX_VALUES: usize = 1 << 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// A pose: the angle of a driven joint.
    Joint,
    /// A pose: 1 for an open gripper and 0 for a closed one.
    Gripper,
    /// A pose: part of a hand's position or of its quaternion.
    Hand,
    Action,
    Observation,
    /// Any other position of the simulator.
    State,
}

impl Role {
    pub fn is_pose(self) -> bool {
        matches!(self, Self::Joint | Self::Gripper | Self::Hand)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub role: Role,
}

#[derive(Clone, Debug)]
pub struct Episode {
    pub name: String,
    /// One for each row. They never fall, but may repeat or step unevenly.
    pub times: Vec<f64>,
    /// [rows, columns]
    pub values: Array2<f32>,
}

/// The episodes of one source, which share their columns.
#[derive(Clone, Debug)]
pub struct Demonstrations {
    pub source: String,
    pub format: &'static str,
    /// Who made the data and under which licence, where that is known.
    pub credit: Option<String>,
    pub columns: Vec<Column>,
    pub episodes: Vec<Episode>,
    pub warnings: Vec<String>,
}

/// Reads a file, a folder that holds `demo.hdf5`, or [`HUMAN_LIFTS`].
pub fn read(path: &Path) -> Result<Demonstrations> {
    let read = || {
        let mut found = if is_builtin(path) { builtin::read(path)? } else { read_file(path)? };
        found.check()?;
        anyhow::Ok(found)
    };
    read().with_context(|| format!("cannot read the demonstrations in {}", path.display()))
}

/// Reads demonstrations to learn from, at `rate_hz`.
pub fn load(path: &Path, _: &DemosConfig, rate_hz: f64) -> Result<Demonstrations> {
    read(path)?.resampled(rate_hz)
}

pub fn is_builtin(path: &Path) -> bool {
    path.to_string_lossy().starts_with("builtin:")
}

fn read_file(path: &Path) -> Result<Demonstrations> {
    ensure!(path.exists(), "there is no such file or folder. Check the path");
    let file = if path.is_dir() { path.join("demo.hdf5") } else { path.to_owned() };
    ensure!(file.is_file(), "it holds no demo.hdf5. Give the HDF5 file itself");
    let mut start = Vec::new();
    std::fs::File::open(&file)?.take(4096).read_to_end(&mut start)?;
    // HDF5 puts its signature at the start, or after a user block of 512 × 2ⁿ bytes.
    if let Some(at) =
        [0, 512, 1024, 2048].into_iter().find(|&at| start.get(at..at + 8) == Some(b"\x89HDF\r\n\x1a\n"))
    {
        let (found, whole) = (file.metadata()?.len(), stated_length(&start[at..]).unwrap_or(0));
        ensure!(
            found >= whole,
            "the file is cut off, at {found} of its {whole} bytes. Copy it again from its source"
        );
        return robosuite::read(&file);
    }
    if start.starts_with(b"version https://git-lfs") {
        bail!("it is a Git LFS pointer, not the data. Run `git lfs pull`");
    }
    bail!(
        "it is {}. Give a demo.hdf5 in robosuite's layout",
        if start.is_empty() { "empty" } else { "not HDF5" }
    )
}

/// The end of the file, which is the third address in an HDF5 superblock of any version.
fn stated_length(superblock: &[u8]) -> Option<u64> {
    let (size_at, first_address) = match superblock.get(8)? {
        0 => (13, 24),
        1 => (13, 28),
        _ => (9, 12),
    };
    let size = usize::from(*superblock.get(size_at)?).min(8);
    let bytes = superblock.get(first_address + 2 * size..)?.get(..size)?;
    Some(bytes.iter().rev().fold(0, |length, &byte| length << 8 | u64::from(byte)))
}

impl Demonstrations {
    /// The columns that skills are made of.
    pub fn learned_columns(&self) -> Vec<Column> {
        self.columns.iter().filter(|column| column.role.is_pose()).cloned().collect()
    }

    pub fn column_index(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    /// The reciprocal of the median time step. `None` if no episode has two distinct times.
    pub fn rate_hz(&self) -> Option<f64> {
        let mut steps: Vec<_> = self.time_steps().filter(|&step| step > 0.0).collect();
        steps.sort_by(f64::total_cmp);
        steps.get(steps.len() / 2).map(|step| (1e6 / step).round() / 1e6)
    }

    fn time_steps(&self) -> impl Iterator<Item = f64> {
        self.episodes.iter().flat_map(|episode| episode.times.windows(2).map(|pair| pair[1] - pair[0]))
    }

    /// Refuses what cannot be used, and warns of what is odd.
    fn check(&mut self) -> Result<()> {
        ensure!(
            self.episodes.iter().any(|episode| !episode.times.is_empty()),
            "it holds no episode with any rows"
        );
        for Episode { name, times, values } in &self.episodes {
            if let Some(row) = times.iter().position(|time| !time.is_finite()) {
                bail!("{name}, row {}: the time is {}. Remove the row or the episode", row + 1, times[row]);
            }
            if let Some(row) = times.windows(2).position(|pair| pair[1] < pair[0]) {
                let (from, to) = (times[row], times[row + 1]);
                bail!(
                    "{name}, row {}: time runs back from {from} s to {to} s. Split the episode there",
                    row + 2
                );
            }
            if let Some(((row, column), value)) = values.indexed_iter().find(|(_, value)| !value.is_finite())
            {
                let column = &self.columns[column].name;
                bail!("{name}, row {}: {column} is {value}. Remove the row or the episode", row + 1);
            }
        }
        let repeats = self.time_steps().filter(|&step| step == 0.0).count();
        if repeats > 0 {
            self.warnings
                .push(format!("{repeats} rows repeat the time before them; the last of each is used"));
        }
        let moving = || self.time_steps().filter(|&step| step > 0.0).map(|step| 1e3 * step);
        let (shortest, longest) = (moving().fold(f64::MAX, f64::min), moving().fold(0.0, f64::max));
        if longest > 1.05 * shortest {
            let range = format!("{shortest:.1} to {longest:.1} ms");
            self.warnings
                .push(format!("time steps are uneven, from {range}; rows are resampled by the clock"));
        }
        Ok(())
    }

    /// Rows at `rate_hz` from each episode's first time. Grippers and actions hold their last
    /// value, and other columns are interpolated.
    pub fn resampled(self, rate_hz: f64) -> Result<Self> {
        let holds: Vec<_> =
            self.columns.iter().map(|column| matches!(column.role, Role::Gripper | Role::Action)).collect();
        let episodes = self.episodes.into_iter().map(|episode| episode.resampled(rate_hz, &holds));
        let episodes =
            episodes.collect::<Result<_>>().with_context(|| format!("cannot resample {}", self.source))?;
        Ok(Self { episodes, ..self })
    }
}

impl Episode {
    pub fn rows(&self) -> usize {
        self.times.len()
    }

    pub fn column(&self, index: usize) -> ArrayView1<'_, f32> {
        self.values.column(index)
    }

    pub fn truncate(&mut self, rows: usize) {
        self.times.truncate(rows);
        self.values.slice_collapse(s![..self.times.len(), ..]);
    }

    fn resampled(self, rate_hz: f64, holds: &[bool]) -> Result<Self> {
        // Clocks that add up steps run a rounding error early or late.
        const SLACK: f64 = 1e-6;
        let (Some(first), Some(last)) = (self.times.first(), self.times.last()) else { return Ok(self) };
        let rows = ((last - first + SLACK) * rate_hz).floor() + 1.0;
        ensure!(
            rows * holds.len() as f64 <= MAX_VALUES as f64 && rows <= 1000.0 * self.rows() as f64,
            "{} spans {:.3e} s in {} rows. Check that its times are in seconds",
            self.name,
            last - first,
            self.rows()
        );
        let times: Vec<_> = (0..rows as usize).map(|row| row as f64 / rate_hz).collect();
        let mut values = Array2::zeros((times.len(), holds.len()));
        for (mut row, time) in values.rows_mut().into_iter().zip(&times) {
            let before = self.times.partition_point(|stored| stored - first <= time + SLACK) - 1;
            let after = (before + 1).min(self.rows() - 1);
            let span = self.times[after] - self.times[before];
            let share =
                if span > 0.0 { ((first + time - self.times[before]) / span).max(0.0) as f32 } else { 0.0 };
            for (column, value) in row.iter_mut().enumerate() {
                let (from, to) = (self.values[[before, column]], self.values[[after, column]]);
                *value = if holds[column] { from } else { from + share * (to - from) };
            }
        }
        Ok(Self { name: self.name, times, values })
    }
}
