//! Takes frames from the readers: applies the settings, checks every row, and keeps what is wanted.

mod batch;
mod clock;
mod levels;
mod pictures;
mod units;
mod warnings;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::summary::Origin;
use super::{Budget, Column, DataFrame, Demonstration, DemosConfig, Frame, choose, listed, matches};
pub use batch::{Batch, Keep};
pub use clock::NO_CLOCK;
pub use pictures::{Convention, Sink, Wanted, find_camera, uneven};
use units::Angles;
pub use units::{OVERSHOOT, give_unit};
use warnings::Warnings;

/// How a warning begins that no longer holds once a task has worked the poses out.
pub const NO_POSES: &str = "it has no poses";

#[derive(Default)]
pub struct Intake<'a> {
    pub config: DemosConfig,
    keep: Keep,
    pub wanted: Option<&'a Wanted>,
    /// This is of the file that is being read.
    pub budget: Budget,
    pub format: &'static str,
    pub batch: Batch,
    /// The columns to learn, as `demos.columns` or an archive chose them.
    pub chosen: Vec<String>,
    pub sources: Vec<Origin>,
    pub credits: Vec<String>,
    /// How many episodes the data set says that it has.
    pub promised_episodes: Option<u64>,
    /// The names of the data's pictures, wanted or not.
    pictures: BTreeSet<String>,
    pub angles: Angles,
    pub convention: Convention,
    next_frames: Vec<Frame>,
    /// The words of `demos.ignore` that have matched, in any part.
    ignored: Arc<Mutex<BTreeSet<String>>>,
    pub warnings: Warnings,
}

/// All that was read of a data set.
pub struct Summary {
    pub format: &'static str,
    pub batch: Batch,
    pub chosen: Vec<String>,
    pub learned: Vec<Column>,
    pub pictures: BTreeSet<String>,
    pub sources: Vec<Origin>,
    pub credits: Vec<String>,
    pub warnings: Vec<String>,
    /// What only a setting can settle before the poses have standard units.
    pub questions: Vec<String>,
}

impl Summary {
    pub fn credit(&self) -> Option<String> {
        (!self.credits.is_empty()).then(|| self.credits.join("; "))
    }
}

impl<'a> Intake<'a> {
    pub fn new(config: &DemosConfig, keep: Keep, wanted: Option<&'a Wanted>) -> Self {
        Self { config: config.clone(), keep, wanted, ..Self::default() }
    }

    /// Returns an empty one with the same settings, for one of several files or paths.
    pub fn part(&self) -> Self {
        Self { ignored: self.ignored.clone(), ..Self::new(&self.config, self.keep, self.wanted) }
    }

    pub fn warn(&mut self, text: impl Into<String>) {
        self.warnings.add(text);
    }

    /// Warns that what has these names is left out, if there is any.
    pub fn leave_out(&mut self, what: &str, names: &[impl AsRef<str>]) {
        if !names.is_empty() {
            self.warn(format!("{what} are left out: {}", listed(names)));
        }
    }

    /// Reports an ambiguity that only a setting can settle: a warning in an inspection, else an error.
    pub fn ask(&mut self, question: String) -> Result<()> {
        ensure!(self.keep == Keep::Nothing, question);
        self.warn(question);
        Ok(())
    }

    /// Forgets what was read of a file, but for its pictures' names and their convention.
    pub fn start_again(&mut self) {
        *self =
            Self { convention: self.convention, pictures: std::mem::take(&mut self.pictures), ..self.part() };
    }

    pub fn ignores(&self, name: &str) -> bool {
        let matched =
            self.config.ignore.iter().filter(|pattern| matches(pattern, name)).cloned().collect_vec();
        let is_ignored = !matched.is_empty();
        if is_ignored {
            self.ignored.lock().unwrap_or_else(PoisonError::into_inner).extend(matched);
        }
        is_ignored
    }

    /// Takes the pictures of the next frame that is added, which has up to `rows` rows. `read` gets the number of each
    /// of `found` that is wanted.
    pub fn add_pictures(
        &mut self,
        found: &[String],
        rows: usize,
        read: impl FnMut(usize, &mut Sink) -> Result<()>,
    ) -> Result<()> {
        self.pictures.extend(found.iter().cloned());
        if let Some(wanted) = self.wanted
            && !found.is_empty()
            && rows > 0
        {
            self.next_frames = wanted.read(found, rows, &self.config.cameras, self.convention, read)?;
        }
        Ok(())
    }

    pub fn add(&mut self, mut frame: DataFrame) -> Result<()> {
        frame.series.retain(|series| !self.ignores(&series.name));
        ensure!(
            !frame.series.is_empty(),
            "it has no columns of numbers but times and counters. Check the file and demos.ignore"
        );
        units::apply_settings(&mut frame.series, &self.config)?;
        let ranges = frame.ranges(&frame.series)?;
        frame.check_times()?;
        self.angles.check(&frame, &ranges, &mut self.warnings);
        if !clock::settle(&mut frame, &self.config, &mut self.warnings)? {
            self.ask(
                "it has no column of times, so its rate is unknown. Set demos.rate_hz to its rows a second"
                    .into(),
            )?;
        }
        self.batch.absorb(Batch::new(frame, &std::mem::take(&mut self.next_frames), ranges, self.keep)?)
    }

    /// Adds what was read from one of several files or paths.
    pub fn absorb(&mut self, mut other: Self, name: &str) -> Result<()> {
        for Demonstration { name: own, .. } in &mut other.batch.episodes {
            *own = if own.is_empty() { name.to_owned() } else { format!("{name}/{own}") };
        }
        self.batch.absorb(other.batch)?;
        self.format = if ["", other.format].contains(&self.format) { other.format } else { "mixed" };
        if self.chosen.is_empty() {
            self.chosen = other.chosen;
        }
        self.sources.extend(other.sources);
        self.pictures.extend(other.pictures);
        self.credits.extend(other.credits);
        self.promised_episodes = self.promised_episodes.or(other.promised_episodes);
        self.angles.other_unit = self.angles.other_unit.or(other.angles.other_unit);
        self.angles.wide =
            self.angles.wide.take().or(other.angles.wide.map(|wide| format!("{name}, {wide}")));
        self.warnings.absorb(other.warnings, name);
        Ok(())
    }

    /// Makes the checks and gives the warnings that need every episode.
    pub fn finish(self) -> Result<Summary> {
        let Self { config, format, mut batch, mut chosen, sources, credits, pictures, mut warnings, .. } =
            self;
        let columns = &batch.columns();
        ensure!(batch.rows.iter().any(|&rows| rows > 0), "it holds no episode with any rows");
        if !config.columns.is_empty() {
            chosen = choose::resolve(&config.columns, columns)?;
        }
        let learned = choose::learned(columns, &chosen);
        batch.steps.warnings().for_each(|warning| warnings.add(warning));
        if chosen.is_empty() && !choose::has_poses(columns) {
            let outcome =
                if learned.is_empty() { "there is nothing to learn" } else { "its actions are learned" };
            warnings.add(format!("{NO_POSES}, so {outcome}. To choose, set demos.columns"));
        }
        if self.keep == Keep::Stored && !pictures.is_empty() {
            warnings
                .add(format!("an archive holds no pictures, so these are left out: {}", listed(&pictures)));
        }
        let ignored = self.ignored.lock().unwrap_or_else(PoisonError::into_inner);
        for word in config.ignore.iter().filter(|word| !ignored.contains(*word)) {
            warnings.add(format!(
                "`{word}` in demos.ignore matches nothing. `zpolicy demos inspect` lists the columns"
            ));
        }
        let tiny = batch.rows.iter().filter(|&&rows| rows < 2).count();
        if tiny > 0 {
            warnings.add(format!("{tiny} of {} episodes have fewer than two rows", batch.rows.len()));
        }
        let questions = self.angles.settle(&mut batch.schema, &learned, &config, &mut warnings);
        let credits = credits.into_iter().unique().collect();
        Ok(Summary {
            format,
            batch,
            chosen,
            learned,
            pictures,
            sources,
            credits,
            warnings: warnings.lines(),
            questions,
        })
    }
}
