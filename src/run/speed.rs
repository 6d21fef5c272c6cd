//! Steps a second over the last 10 seconds, minute and five minutes.

use std::collections::VecDeque;

pub const COLUMNS: [&str; 3] = ["steps_per_second_10s", "steps_per_second_60s", "steps_per_second_300s"];
const WINDOWS: [f64; 3] = [10.0, 60.0, 300.0];
/// Seconds between the readings that are kept, which bounds their number.
const SPACING: f64 = 0.25;

/// Times in seconds, each with the steps taken by then.
pub struct Speedometer(VecDeque<(f64, u64)>);

impl Speedometer {
    pub fn new(seconds: f64, steps: u64) -> Self {
        Self(VecDeque::from([(seconds, steps)]))
    }

    /// Each window reaches back to the last reading at or before its start, or else to the first.
    pub fn read(&mut self, seconds: f64, steps: u64) -> [f64; 3] {
        let starts = WINDOWS
            .map(|window| self.0.partition_point(|(time, _)| *time <= seconds - window).saturating_sub(1));
        let rates =
            starts.map(|start| (steps - self.0[start].1) as f64 / (seconds - self.0[start].0).max(1e-9));
        self.0.drain(..starts[2]);
        if self.0.back().is_none_or(|(time, _)| seconds - time >= SPACING) {
            self.0.push_back((seconds, steps));
        }
        rates
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_window_sees_its_own_past_and_old_readings_go() {
        let mut speedometer = Speedometer::new(0.0, 0);
        let mut steps = 0;
        let mut rates = [0.0; 3];
        for second in 1..=1030 {
            steps += if second <= 1000 { 100 } else { 400 };
            rates = speedometer.read(second.into(), steps);
        }
        assert_eq!(rates, [400.0, 250.0, 130.0]);
        assert_eq!(speedometer.0.len(), 301);
    }
}
