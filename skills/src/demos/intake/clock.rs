//! Gives a frame a clock that it can be resampled by, or says why it has none.

use anyhow::{Result, ensure};

use super::warnings::Warnings;
use crate::demos::{DataFrame, DemosConfig};

/// A gap is a pause if it is longer than this many seconds, and than this many usual steps.
const PAUSE_SECONDS: f64 = 2.0;
const PAUSE_STEPS: f64 = 20.0;

/// How a warning begins that no longer holds once a task is known to have the data's rate.
pub const NO_CLOCK: &str = "it has no clock";

/// Returns whether the frame has a rate in the end.
pub fn settle(frame: &mut DataFrame, config: &DemosConfig, warnings: &mut Warnings) -> Result<bool> {
    let is_given = config.rate_hz.is_some() || config.every.is_some();
    if let Some(steps) = frame.times.as_ref().map(|times| frame.steps(times)) {
        if !steps.mostly_repeat() {
            if is_given {
                warnings.add("it has a clock of its own, so demos.rate_hz and demos.every are not used");
            }
            let shortest = PAUSE_SECONDS.max(PAUSE_STEPS * steps.usual().unwrap_or(0.0));
            if let Some((row, seconds)) = frame.split_at_pauses(shortest) {
                let place = format!("{}, after {seconds:.1} s", frame.place(row));
                warnings.add_at(place, "the recording pauses, so a new episode begins");
            }
            return Ok(true);
        }
        ensure!(
            is_given,
            "most of its rows repeat the time before them, as when dates are saved as 32-bit floats or in whole \
             seconds. Set demos.rate_hz to its rows a second"
        );
    }
    frame.times = config.rate_hz.map(|rate_hz| frame.times_at(rate_hz));
    frame.every = config.every.or(frame.every);
    if !is_given && let Some(every) = frame.every {
        let rows = if every == 1 { "each row".into() } else { format!("one row in {every}") };
        warnings
            .add(format!("{NO_CLOCK}, so {rows} counts as one control step. To resample, set demos.rate_hz"));
    }
    Ok(is_given || frame.every.is_some())
}
