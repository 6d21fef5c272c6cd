//! Takes frames from the readers: applies the settings, checks every row, and keeps what is wanted.

mod batch;
mod clock;
mod levels;
mod pictures;
mod units;
mod warnings;

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::choose::{self, matches};
use super::frame::DataFrame;
use super::summary::{Origin, Summary};
use super::{DemosConfig, Frame, NO_POSES};
use batch::Batch;
pub use pictures::{Convention, Sink, Wanted, check_rows};
use units::WideAngle;
pub use units::give_unit;
use warnings::Warnings;

#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    Nothing,
    Stored,
    Resampled(f64),
}

pub struct Intake<'a> {
    pub config: &'a DemosConfig,
    pub keep: Keep,
    pub format: &'static str,
    pub batch: Batch,
    /// The columns to learn, as `demos.columns` or an archive chose them.
    pub chosen: Vec<String>,
    pub sources: Vec<Origin>,
    pub credits: Vec<String>,
    /// How many episodes the data set says that it has.
    pub promised_episodes: Option<usize>,
    pub wanted: Option<&'a Wanted>,
    /// The names of the data's pictures, wanted or not.
    pictures: BTreeSet<String>,
    /// Whether they are a task's own images, as in our recordings.
    pub are_cropped: bool,
    /// The unit other than radians that the format allows for joints.
    pub other_unit: Option<&'static str>,
    /// What only a setting can settle before the poses have standard units.
    pub questions: Vec<String>,
    wide_angle: Option<WideAngle>,
    pub convention: Convention,
    next_frames: Vec<Frame>,
    warnings: Warnings,
}

impl<'a> Intake<'a> {
    pub fn new(config: &'a DemosConfig, keep: Keep, wanted: Option<&'a Wanted>) -> Self {
        Self {
            config,
            keep,
            format: "",
            batch: Batch::default(),
            chosen: Vec::new(),
            sources: Vec::new(),
            credits: Vec::new(),
            promised_episodes: None,
            wanted,
            pictures: BTreeSet::new(),
            are_cropped: false,
            other_unit: None,
            questions: Vec::new(),
            wide_angle: None,
            convention: Convention::default(),
            next_frames: Vec::new(),
            warnings: Warnings::default(),
        }
    }

    pub fn warn(&mut self, text: impl Into<String>) {
        self.warnings.add(text.into());
    }

    /// Warns once of something that may be so in many places.
    pub fn warn_at(&mut self, place: String, text: impl Into<String>) {
        self.warnings.add_at(text.into(), place);
    }

    /// Reports an ambiguity that only a setting can settle: a warning in an inspection, else an error.
    pub fn ask(&mut self, question: String) -> Result<()> {
        ensure!(self.keep == Keep::Nothing, question);
        self.warn(question);
        Ok(())
    }

    pub fn credit(&mut self, credit: &str) {
        if !self.credits.iter().any(|known| known == credit) {
            self.credits.push(credit.to_owned());
        }
    }

    /// Forgets the episodes and the warnings.
    pub fn start_again(&mut self) {
        (self.batch, self.warnings, self.next_frames, self.wide_angle) = Default::default();
    }

    pub fn ignores(&self, name: &str) -> bool {
        self.config.ignore.iter().any(|pattern| matches(pattern, name))
    }

    pub fn add(&mut self, mut frame: DataFrame) -> Result<()> {
        frame.series.retain(|series| !self.ignores(&series.name));
        ensure!(
            !frame.series.is_empty(),
            "it has no columns of numbers but times and counters. Check the file and demos.ignore"
        );
        self.apply_unit_settings(&mut frame.series)?;
        let ranges = frame.ranges()?;
        frame.check_times()?;
        self.check_angles(&frame, &ranges);
        self.settle_clock(&mut frame)?;
        self.batch.absorb(Batch::new(frame, &std::mem::take(&mut self.next_frames), ranges, self.keep)?)
    }

    /// Adds what was read from one of several files or paths.
    pub fn absorb(&mut self, mut other: Self, name: &str) -> Result<()> {
        for episode in &mut other.batch.episodes {
            episode.name =
                if episode.name.is_empty() { name.to_owned() } else { format!("{name}/{}", episode.name) };
        }
        self.batch.absorb(other.batch)?;
        self.format = if ["", other.format].contains(&self.format) { other.format } else { "mixed" };
        if self.chosen.is_empty() {
            self.chosen = other.chosen;
        }
        self.sources.extend(other.sources);
        self.pictures.extend(other.pictures);
        other.credits.iter().for_each(|credit| self.credit(credit));
        self.promised_episodes = self.promised_episodes.or(other.promised_episodes);
        self.other_unit = self.other_unit.or(other.other_unit);
        self.wide_angle = self.wide_angle.take().or(other.wide_angle.map(|angle| angle.within(name)));
        self.warnings.absorb(other.warnings, name);
        Ok(())
    }

    /// The checks and warnings that need every episode.
    pub fn finish(&mut self) -> Result<()> {
        let Batch { rows, steps, .. } = &self.batch;
        let columns = &self.batch.columns();
        if rows.iter().all(|&rows| rows == 0) {
            bail!("it holds no episode with any rows");
        }
        if !self.config.columns.is_empty() {
            self.chosen = choose::resolve(&self.config.columns, columns)?;
        }
        let learned = choose::learned(columns, &self.chosen);
        let mut notes = Vec::from_iter(steps.warnings());
        if self.chosen.is_empty() && !learned.iter().any(|column| column.role.is_pose()) {
            let outcome =
                if learned.is_empty() { "there is nothing to learn" } else { "its actions are learned" };
            notes.push(format!("{NO_POSES}, so {outcome}. To choose, set demos.columns"));
        }
        if self.keep == Keep::Stored && !self.pictures.is_empty() {
            notes.push(format!(
                "an archive holds no pictures, so these are left out: {}",
                choose::listed(&self.pictures)
            ));
        }
        let tiny = rows.iter().filter(|&&rows| rows < 2).count();
        notes.extend(
            (tiny > 0).then(|| format!("{tiny} of {} episodes have fewer than two rows", rows.len())),
        );
        notes.into_iter().for_each(|note| self.warn(note));
        self.settle_units(&learned);
        Ok(())
    }

    pub fn summary(&self) -> Summary {
        let Batch { schema, rows, steps, .. } = &self.batch;
        Summary {
            format: self.format,
            rows: rows.clone(),
            schema: schema.clone(),
            learned: choose::learned(&self.batch.columns(), &self.chosen),
            pictures: self.pictures.iter().cloned().collect(),
            instructions: self.batch.instructions.iter().cloned().collect(),
            rate_hz: steps.rate_hz(),
            returns: self.batch.returns.clone(),
            ends: self.batch.ends,
            held_out: self.batch.held_out.clone(),
            sources: self.sources.clone(),
            credit: (!self.credits.is_empty()).then(|| self.credits.join("; ")),
            warnings: self.warnings.lines(),
        }
    }
}
