//! Demonstrations: episodes of named columns with times, and a schema that says what each column means.
//!
//! `discover` finds the files, a reader in `formats` turns each into frames, and `intake` checks and
//! resamples every frame as it comes, so that a data set is never in memory at its stored rate. No reader
//! reorders or rescales a column. An [`Adapter`] does that, for one task.

mod adapter;
mod budget;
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
mod names;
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
use itertools::Itertools;

pub use adapter::{Adapter, Reading, Wire};
pub use config::{DemosConfig, TimeUnit};
pub use data_set::{Demonstration, Demonstrations, LastRow};
pub use discover::is_named_as_data;
pub use footage::{Frame, FrameFile};
pub use formats::{HUMAN_LIFTS, env_args, is_builtin};
pub use intake::{Batch, NO_CLOCK, NO_POSES, Summary, Wanted, find_camera};
pub use names::{BAXTER, listed, listed_in_runs};
pub use observations::{match_columns, matching_advice, meaning, select};
pub use outcome::{End, Outcome};
pub use schema::{Affine, Basis, Column, Facts, Field, Role, Unit, measured_name};

// These are what every reader works with.
use budget::{Budget, MAX_COLUMNS, MAX_VALUES, extent};
use frame::{DataFrame, Series};
use intake::{Convention, Intake, Keep, OVERSHOOT, Sink, give_unit, uneven};
use names::{excerpt, is_among, matches, words};
use outcome::Outcomes;
use values::Values;

/// Reads a file, a folder or [`HUMAN_LIFTS`] at its own rate and in standard units, with the default settings.
/// Rows with no clock have their numbers as times.
pub fn read(path: &Path) -> Result<Demonstrations> {
    demonstrations(path, Intake::new(&DemosConfig::default(), Keep::Stored, None))?.into_motion()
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
    demonstrations(path, Intake::new(config, Keep::Resampled(rate_hz), wanted))
}

/// Checks every row and keeps none. A setting that `load` would ask for is a warning here.
pub fn inspect(paths: &[PathBuf], config: &DemosConfig) -> Result<Summary> {
    let mut summary = discover::gather(paths, Intake::new(config, Keep::Nothing, None))?;
    summary.warnings.append(&mut summary.questions);
    Ok(summary)
}

/// Writes the episodes of all `paths` to one archive, as stored or at `rate_hz`. The summary counts the rows that it has.
pub fn convert(
    paths: &[PathBuf],
    config: &DemosConfig,
    rate_hz: Option<f64>,
    credits: &[String],
    out: &Path,
) -> Result<Summary> {
    let keep = rate_hz.map_or(Keep::Stored, Keep::Resampled);
    let mut summary = discover::gather(paths, Intake::new(config, keep, None))?;
    if let Some(question) = summary.questions.first() {
        bail!("cannot convert {}: {question}", listed(paths.iter().map(|path| path.to_string_lossy())));
    }
    summary.credits = summary.credits.iter().chain(credits).unique().cloned().collect();
    summary.batch.rows = summary.batch.episodes.iter().map(Demonstration::stored_rows).collect();
    formats::write_archive(&summary, out)?;
    Ok(summary)
}

fn demonstrations(path: &Path, intake: Intake) -> Result<Demonstrations> {
    let summary = discover::gather(&[path.into()], intake)?;
    let credit = summary.credit();
    let Summary { format, batch, chosen, sources, warnings, questions, .. } = summary;
    Ok(Demonstrations {
        simulated_steps: 0,
        source: path.display().to_string(),
        format,
        is_from_robosuite: sources.iter().all(|origin| origin.format == "robosuite"),
        credit,
        columns: batch.columns(),
        schema: batch.schema,
        chosen,
        episodes: batch.episodes,
        held_out: batch.held_out,
        warnings,
        questions,
    })
}
