//! Demonstrations: episodes of named columns with times, and a schema that says what each column means.
//!
//! `discover` finds the files, a reader in `formats` turns each into frames, and `intake` checks and
//! resamples every frame as it comes, so that a data set is never in memory at its stored rate. No reader
//! reorders or rescales a column. An [`Adapter`] does that, for one task.

mod adapter;
mod choose;
mod config;
mod data_set;
mod discover;
mod footage;
mod formats;
mod frame;
mod grippers;
mod hands;
mod intake;
mod labels;
mod observations;
mod outcome;
mod resample;
mod schema;
mod summary;
#[cfg(test)]
mod tests;
mod values;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

pub use adapter::{Adapter, Reading, Wire};
pub use choose::{listed, listed_in_runs};
pub use config::{DemosConfig, TimeUnit};
pub use data_set::{Demonstration, Demonstrations, LastRow};
pub use footage::{Frame, FrameFile};
pub use formats::{HUMAN_LIFTS, env_args};
pub use intake::Wanted;
use intake::{Intake, Keep};
pub use labels::BAXTER;
pub use observations::{Matching, array_width, meaning, select};
pub use outcome::{End, Outcome};
pub use schema::{Affine, Basis, Column, Facts, Field, Role, Unit};
pub use summary::Summary;

/// How a warning begins that no longer holds once a task has worked the poses out.
pub const NO_POSES: &str = "it has no poses";
pub const NO_CLOCK: &str = "it has no clock";
/// Values in one array or episode, as stored or resampled: 4 GiB of them.
const MAX_VALUES: usize = 1 << 30;

/// Reads a file, a folder or [`HUMAN_LIFTS`] at its own rate and in standard units, with the default settings.
/// Rows with no clock have their numbers as times.
pub fn read(path: &Path) -> Result<Demonstrations> {
    let config = DemosConfig::default();
    discover::gather(&[path.into()], &config, Keep::Stored, None)?.into_demonstrations(path).into_motion()
}

/// Reads a robot's motion in standard units, at `rate_hz`.
pub fn load(path: &Path, config: &DemosConfig, rate_hz: f64) -> Result<Demonstrations> {
    load_as_recorded(path, config, rate_hz, None)?.into_motion()
}

/// Reads demonstrations in their own units, at `rate_hz` from each episode's first time, with any pictures that
/// are `wanted`. Grippers and actions hold their last value, and other columns are interpolated.
pub fn load_as_recorded(
    path: &Path,
    config: &DemosConfig,
    rate_hz: f64,
    wanted: Option<&Wanted>,
) -> Result<Demonstrations> {
    Ok(discover::gather(&[path.into()], config, Keep::Resampled(rate_hz), wanted)?.into_demonstrations(path))
}

/// Checks every row and keeps none. A setting that `load` would ask for is a warning here.
pub fn inspect(paths: &[PathBuf], config: &DemosConfig) -> Result<Summary> {
    let intake = discover::gather(paths, config, Keep::Nothing, None)?;
    let mut summary = intake.summary();
    summary.warnings.extend(intake.questions);
    Ok(summary)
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
    if let Some(question) = intake.questions.first() {
        bail!("cannot convert {}: {question}", listed(paths.iter().map(|path| path.to_string_lossy())));
    }
    credits.iter().for_each(|credit| intake.credit(credit));
    formats::write_archive(&intake, out)?;
    let mut summary = intake.summary();
    summary.rows = intake.batch.episodes.iter().map(Demonstration::stored_rows).collect();
    summary.rate_hz = rate_hz.or(summary.rate_hz);
    Ok(summary)
}

pub fn is_builtin(path: &Path) -> bool {
    path.to_string_lossy().starts_with("builtin:")
}

impl Intake<'_> {
    fn into_demonstrations(self, path: &Path) -> Demonstrations {
        let Summary { format, credit, held_out, warnings, sources, .. } = self.summary();
        Demonstrations {
            source: path.display().to_string(),
            format,
            is_from_robosuite: sources.iter().all(|origin| origin.format == "robosuite"),
            credit,
            columns: self.batch.columns(),
            schema: self.batch.schema,
            chosen: self.chosen,
            episodes: self.batch.episodes,
            held_out,
            warnings,
            questions: self.questions,
        }
    }
}
