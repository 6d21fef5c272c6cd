//! Takes frames from the readers: applies the settings, checks every row, and keeps what is wanted.

mod batch;
mod warnings;

use anyhow::{Result, bail, ensure};

use super::choose::{self, excerpt, matches};
use super::frame::{Frame, Series};
use super::survey::{Origin, Summary};
use super::{Column, DemosConfig, NO_POSES, Role, labels};
use batch::Batch;
use warnings::Warnings;

/// Radians: a whole turn, and a little more for joints that stop just past it.
const MAX_ANGLE: f32 = 7.0;
/// Radians from one row to the next. The published work drops MIME demonstrations at this size.
const JUMP: f64 = 1.0;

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
    warnings: Warnings,
}

impl<'a> Intake<'a> {
    pub fn new(config: &'a DemosConfig, keep: Keep) -> Self {
        Self {
            config,
            keep,
            format: "",
            batch: Batch::default(),
            chosen: Vec::new(),
            sources: Vec::new(),
            credits: Vec::new(),
            promised_episodes: None,
            warnings: Warnings::default(),
        }
    }

    pub fn warn(&mut self, text: impl Into<String>) {
        self.warnings.add(text.into());
    }

    /// For what only a setting can settle. It stops all but an inspection.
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
        (self.batch, self.warnings) = Default::default();
    }

    pub fn ignores(&self, name: &str) -> bool {
        self.config.ignore.iter().any(|pattern| matches(pattern, name))
    }

    pub fn add(&mut self, mut frame: Frame) -> Result<()> {
        frame.series.retain(|series| !self.ignores(&series.name));
        ensure!(
            !frame.series.is_empty(),
            "it has no columns of numbers but times and counters. Check the file and demos.ignore"
        );
        frame.series.sort_by_key(|series| (series.role as u8, labels::published_place(&series.name)));
        if self.config.degrees == Some(true) {
            let angles =
                frame.series.iter_mut().filter(|series| series.role == Role::Joint && !series.has_unit);
            angles.flat_map(|series| &mut series.values).for_each(|angle| *angle = angle.to_radians());
        }
        let ranges = frame.series.iter().map(|series| frame.range(series)).collect::<Result<Vec<_>>>()?;
        frame.check_times()?;
        self.check_angles(&frame, &ranges)?;
        if frame.times.is_none() {
            self.supply_clock(&mut frame)?;
        } else if self.config.rate_hz.is_some() || self.config.every.is_some() {
            self.warn("it has a clock of its own, so demos.rate_hz and demos.every are not used");
        }
        self.batch.absorb(Batch::new(frame, ranges, self.keep)?)
    }

    fn check_angles(&mut self, frame: &Frame, ranges: &[[f32; 2]]) -> Result<()> {
        let joints = || frame.series.iter().zip(ranges).filter(|(series, _)| series.role == Role::Joint);
        let is_wide =
            |&(series, &[low, high]): &(&Series, &[f32; 2])| !series.has_unit && high.max(-low) > MAX_ANGLE;
        if let Some((series, _)) = joints().find(is_wide) {
            if self.config.degrees.is_some() {
                return Ok(());
            }
            let row = series.values.iter().position(|angle| (*angle as f32).abs() > MAX_ANGLE).unwrap_or(0);
            return self.ask(format!(
                "{}: {} is {:.1}, which looks like degrees where radians are expected. Set demos.degrees=true \
                 to convert the joints, or demos.degrees=false to keep them",
                frame.place(row),
                excerpt(&series.name),
                series.values[row]
            ));
        }
        let jump =
            joints().filter(|(_, [low, high])| f64::from(high - low) > JUMP).find_map(|(series, _)| {
                let mut later_rows = frame.episodes.iter().flat_map(|(_, rows)| rows.clone().skip(1));
                Some((
                    series,
                    later_rows.find(|&row| (series.values[row] - series.values[row - 1]).abs() > JUMP)?,
                ))
            });
        if let Some((series, row)) = jump {
            let (place, name) = (frame.place(row), excerpt(&series.name));
            self.warnings.add_at(format!("{name} jumps by over {JUMP} rad from one row to the next"), place);
        }
        Ok(())
    }

    fn supply_clock(&mut self, frame: &mut Frame) -> Result<()> {
        if let Some(rate_hz) = self.config.rate_hz {
            let times =
                frame.episodes.iter().flat_map(|(_, rows)| 0..rows.len()).map(|row| row as f64 / rate_hz);
            frame.times = Some(times.collect());
            return Ok(());
        }
        frame.every = self.config.every.or(frame.every);
        let rows = match frame.every {
            None => {
                return self.ask(
                    "it has no column of times, so its rate is unknown. Set demos.rate_hz to its rows a second".into(),
                );
            }
            Some(_) if self.config.every.is_some() => return Ok(()),
            Some(1) => "each row counts".to_owned(),
            Some(every) => format!("one row in {every} counts"),
        };
        self.warn(format!("it has no clock, so {rows} as one control step. To resample, set demos.rate_hz"));
        Ok(())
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
        other.credits.iter().for_each(|credit| self.credit(credit));
        self.promised_episodes = self.promised_episodes.or(other.promised_episodes);
        self.warnings.absorb(other.warnings, name);
        Ok(())
    }

    /// The checks and warnings that need every episode.
    pub fn finish(&mut self) -> Result<()> {
        let Batch { columns, rows, ranges, steps, .. } = &self.batch;
        if rows.iter().all(|&rows| rows == 0) {
            bail!("it holds no episode with any rows");
        }
        if !self.config.columns.is_empty() {
            self.chosen = choose::resolve(&self.config.columns, columns)?;
        }
        let (learned, mut notes) = (choose::learned(columns, &self.chosen), Vec::from_iter(steps.warnings()));
        if self.chosen.is_empty() && !learned.iter().any(|column| column.role.is_pose()) {
            let outcome =
                if learned.is_empty() { "there is nothing to learn" } else { "its actions are learned" };
            notes.push(format!("{NO_POSES}, so {outcome}. To choose, set demos.columns"));
        }
        let is_odd_gripper = |&(column, &[low, high]): &(&Column, &[f32; 2])| {
            column.role == Role::Gripper && (low < -0.05 || high > 1.05)
        };
        notes.extend(columns.iter().zip(ranges).filter(is_odd_gripper).map(|(column, [low, high])| {
            let name = excerpt(&column.name);
            format!("{name} runs from {low} to {high}, not from 0 closed to 1 open. To drive a robot, rescale it in skills.map")
        }));
        let tiny = rows.iter().filter(|&&rows| rows < 2).count();
        notes.extend(
            (tiny > 0).then(|| format!("{tiny} of {} episodes have fewer than two rows", rows.len())),
        );
        notes.into_iter().for_each(|note| self.warn(note));
        Ok(())
    }

    pub fn summary(&self) -> Summary {
        let Batch { columns, rows, ranges, steps, .. } = &self.batch;
        Summary {
            format: self.format,
            rows: rows.clone(),
            columns: columns.clone(),
            ranges: ranges.clone(),
            learned: choose::learned(columns, &self.chosen),
            rate_hz: steps.rate_hz(),
            returns: self.batch.returns.clone(),
            terminal_episodes: self.batch.terminal_episodes,
            sources: self.sources.clone(),
            credit: (!self.credits.is_empty()).then(|| self.credits.join("; ")),
            warnings: self.warnings.lines(),
        }
    }
}
