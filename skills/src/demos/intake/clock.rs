//! Gives a frame a clock that it can be resampled by, or says why it has none.

use anyhow::{Result, ensure};

use super::Intake;
use crate::demos::NO_CLOCK;
use crate::demos::frame::DataFrame;
use crate::demos::summary::Steps;

/// A gap is a pause if it is longer than this many seconds, and than this many usual steps.
const PAUSE_SECONDS: f64 = 2.0;
const PAUSE_STEPS: f64 = 20.0;

impl Intake<'_> {
    pub(super) fn settle_clock(&mut self, frame: &mut DataFrame) -> Result<()> {
        let Some(times) = &frame.times else { return self.supply_clock(frame) };
        let mut steps = Steps::default();
        frame.episodes.iter().for_each(|(_, rows)| steps.add(&times[rows.clone()]));
        if steps.mostly_repeat() {
            ensure!(
                self.config.rate_hz.is_some() || self.config.every.is_some(),
                "most of its rows repeat the time before them, as when dates are saved as 32-bit floats or in whole \
                 seconds. Set demos.rate_hz to its rows a second"
            );
            frame.times = None;
            return self.supply_clock(frame);
        }
        if self.config.rate_hz.is_some() || self.config.every.is_some() {
            self.warn("it has a clock of its own, so demos.rate_hz and demos.every are not used");
        }
        let shortest = PAUSE_SECONDS.max(PAUSE_STEPS * steps.usual().unwrap_or(0.0));
        if let Some((row, seconds)) = frame.split_at_pauses(shortest) {
            let place = format!("{}, after {seconds:.1} s", frame.place(row));
            self.warn_at(place, "the recording pauses, so a new episode begins");
        }
        Ok(())
    }

    fn supply_clock(&mut self, frame: &mut DataFrame) -> Result<()> {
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
        self.warn(format!("{NO_CLOCK}, so {rows} as one control step. To resample, set demos.rate_hz"));
        Ok(())
    }
}
