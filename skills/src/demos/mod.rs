//! Demonstrations: episodes of named, tagged columns with times.
//!
//! `discover` finds the files, a reader in `formats` turns each into frames, and `intake` checks and
//! resamples every frame as it comes, so that a data set is never in memory at its stored rate.

mod choose;
mod config;
mod discover;
mod footage;
mod formats;
mod frame;
mod grippers;
mod intake;
mod labels;
mod observations;
mod outcome;
mod resample;
mod summary;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use anyhow::Result;
use ndarray::{Array2, ArrayView1, s};
use serde::{Deserialize, Serialize};

pub use choose::listed;
pub use config::{DemosConfig, TimeUnit};
pub use footage::{Frame, FrameFile};
pub use formats::{HUMAN_LIFTS, env_args};
pub use intake::Wanted;
use intake::{Intake, Keep};
pub use labels::BAXTER;
pub use observations::{Matching, array_width, select};
pub use outcome::Outcome;
pub use summary::Summary;

/// How a warning begins that no longer holds once a task has worked the poses out.
pub const NO_POSES: &str = "it has no poses";
pub const NO_CLOCK: &str = "it has no clock";
/// Values in one array or episode, as stored or resampled: 1 GiB of them.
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

impl Column {
    /// Returns the column of the measured pose, given this column of commanded targets.
    pub fn measured(&self) -> Self {
        Self { name: format!("measured/{}", self.name), role: Role::State }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Demonstration {
    pub name: String,
    /// Each row's time. Times never decrease, but may repeat or step unevenly.
    pub times: Vec<f64>,
    /// [rows, columns]
    pub values: Array2<f32>,
    pub outcome: Outcome,
    /// Each row has one, if the data's pictures were read.
    pub frames: Vec<Frame>,
    /// What the demonstrator was asked to do, if the data says.
    pub instruction: Option<String>,
}

/// The episodes of one source, which share their columns.
#[derive(Clone, Debug, Default)]
pub struct Demonstrations {
    pub source: String,
    pub format: &'static str,
    /// Whether all were first stored as robosuite and our recordings of a model are, with actions within ±1.
    pub is_from_robosuite: bool,
    /// Who made the data and under which licence, where that is known.
    pub credit: Option<String>,
    pub columns: Vec<Column>,
    /// The names of the columns to learn, if the user chose any.
    pub chosen: Vec<String>,
    pub episodes: Vec<Demonstration>,
    /// The numbers of those that the data set itself keeps for validation.
    pub held_out: Vec<usize>,
    pub warnings: Vec<String>,
}

/// Reads a file, a folder or [`HUMAN_LIFTS`] as stored, with the default settings. Rows with no
/// clock have their numbers as times.
pub fn read(path: &Path) -> Result<Demonstrations> {
    Ok(discover::gather(&[path.into()], &DemosConfig::default(), Keep::Stored, None)?
        .into_demonstrations(path))
}

/// Reads demonstrations to learn from, at `rate_hz` from each episode's first time. Grippers and actions
/// hold their last value, and other columns are interpolated.
pub fn load(path: &Path, config: &DemosConfig, rate_hz: f64) -> Result<Demonstrations> {
    load_with_pictures(path, config, rate_hz, None)
}

/// Also reads the pictures that are `wanted`, if the data has any.
pub fn load_with_pictures(
    path: &Path,
    config: &DemosConfig,
    rate_hz: f64,
    wanted: Option<&Wanted>,
) -> Result<Demonstrations> {
    Ok(discover::gather(&[path.into()], config, Keep::Resampled(rate_hz), wanted)?.into_demonstrations(path))
}

/// Checks every row and keeps none. A setting that `load` would ask for is a warning here.
pub fn inspect(paths: &[PathBuf], config: &DemosConfig) -> Result<Summary> {
    Ok(discover::gather(paths, config, Keep::Nothing, None)?.summary())
}

/// Writes the episodes of all `paths` to one archive, as stored or at `rate_hz`.
pub fn convert(
    paths: &[PathBuf],
    config: &DemosConfig,
    rate_hz: Option<f64>,
    credits: &[String],
    out: &Path,
) -> Result<Summary> {
    let mut intake = discover::gather(paths, config, rate_hz.map_or(Keep::Stored, Keep::Resampled), None)?;
    credits.iter().for_each(|credit| intake.credit(credit));
    formats::write_archive(&intake, out)?;
    let mut summary = intake.summary();
    summary.rows = intake.batch.episodes.iter().map(Demonstration::rows).collect();
    summary.rate_hz = rate_hz.or(summary.rate_hz);
    Ok(summary)
}

pub fn is_builtin(path: &Path) -> bool {
    path.to_string_lossy().starts_with("builtin:")
}

impl Intake<'_> {
    fn into_demonstrations(self, path: &Path) -> Demonstrations {
        let Summary { format, credit, held_out, warnings, sources, .. } = self.summary();
        let is_from_robosuite = sources.iter().all(|origin| origin.format == "robosuite");
        let (columns, episodes) = (self.batch.columns, self.batch.episodes);
        let source = path.display().to_string();
        Demonstrations {
            source,
            format,
            is_from_robosuite,
            credit,
            columns,
            chosen: self.chosen,
            episodes,
            held_out,
            warnings,
        }
    }
}

impl Demonstrations {
    /// The columns that skills are made of: the chosen ones, or else the poses, or else the actions.
    pub fn learned_columns(&self) -> Vec<Column> {
        choose::learned(&self.columns, &self.chosen)
    }

    /// Keeps the episodes that are flagged.
    pub fn retain(&mut self, flags: &[bool]) {
        let kept_before =
            |&number: &usize| flags[number].then(|| flags[..number].iter().filter(|&&flag| flag).count());
        self.held_out = self.held_out.iter().filter_map(kept_before).collect();
        let mut flags = flags.iter();
        self.episodes.retain(|_| flags.next() == Some(&true));
    }

    pub fn has_poses(&self) -> bool {
        self.columns.iter().any(|column| column.role.is_pose())
    }

    pub fn column_index(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    /// The reciprocal of the usual time step. `None` if no episode has two distinct times.
    pub fn rate_hz(&self) -> Option<f64> {
        let mut steps = summary::Steps::default();
        self.episodes.iter().for_each(|episode| steps.add(&episode.times));
        steps.rate_hz()
    }
}

impl Demonstration {
    pub fn rows(&self) -> usize {
        self.times.len()
    }

    pub fn column(&self, index: usize) -> ArrayView1<'_, f32> {
        self.values.column(index)
    }

    pub fn truncate(&mut self, rows: usize) {
        self.outcome.is_terminal &= rows >= self.rows();
        self.outcome.rewards.truncate(rows);
        self.times.truncate(rows);
        self.frames.truncate(rows);
        self.values.slice_collapse(s![..self.times.len(), ..]);
    }
}
