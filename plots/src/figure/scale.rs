//! An axis for plotters that fits itself to its data, and is linear or logarithmic as the user asks.

use std::ops::Range;

use itertools::Itertools;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use super::ticks::{self, Tick};
use super::{Axis, Panel, ends};
use crate::render::font;
use crate::render::style::TICK_SIZE;

/// Beyond this, the length of an axis would overflow.
const LARGEST: f64 = 1e300;

#[derive(Clone)]
pub struct Scale {
    /// The ends, as logarithms on a log axis.
    low: f64,
    high: f64,
    log: bool,
    length: f32,
    pub ticks: Vec<Tick>,
}

impl Scale {
    pub fn horizontal(panel: &Panel, length: f32) -> Self {
        let mut scale = Self::fit(&panel.x, panel.points().map(|point| point.0), length, 0.0);
        if panel.x.is_bare {
            return scale;
        }
        if panel.x.range.is_none() && !scale.log {
            // Training starts at zero, and an axis that just misses a round end reads badly.
            if (0.0..0.2 * scale.high).contains(&scale.low) {
                scale.low = 0.0;
            }
            let stretched = ticks::linear(scale.low, scale.high + 0.03 * (scale.high - scale.low), 8);
            scale.high = stretched.last().map_or(scale.high, |tick| tick.value.max(scale.high));
        }
        for most in (2..=((length / 38.0) as usize).clamp(3, 8)).rev() {
            scale.place_ticks(most);
            if scale.labels_are_apart() {
                break;
            }
        }
        scale
    }

    pub fn vertical(panel: &Panel, length: f32) -> Self {
        let lines = panel.points().map(|point| point.1);
        let bands = panel.traces.iter().flat_map(|trace| &trace.band).flat_map(|point| [point.1, point.2]);
        let levels = panel.levels.iter().map(|level| level.0);
        let mut scale = Self::fit(&panel.y, lines.chain(bands).chain(levels), length, 0.04);
        scale.place_ticks(((length / 21.0) as usize).clamp(3, 7));
        scale
    }

    fn fit(axis: &Axis, values: impl Iterator<Item = f64>, length: f32, padding: f64) -> Self {
        let warp = |value: f64| if axis.log { value.log10() } else { value };
        let (low, high) = match axis.range {
            Some((low, high)) => (warp(low), warp(high)),
            None => {
                let shown =
                    values.chain(axis.includes.iter().copied()).map(warp).filter(|value| value.is_finite());
                let (low, high) =
                    ends(shown.map(|value| value.clamp(-LARGEST, LARGEST))).unwrap_or((0.0, 1.0));
                let room = match high - low {
                    span if span > 1e-9 * high.abs() && span > 1.0 / LARGEST => padding * span,
                    _ if axis.log || high.abs() < 1.0 / LARGEST => 0.5,
                    _ => 0.1 * high.abs(),
                };
                (low - room, high + room)
            }
        };
        Self { low, high, log: axis.log, length, ticks: Vec::new() }
    }

    fn place_ticks(&mut self, most: usize) {
        self.ticks = if self.log {
            ticks::logarithmic(self.range().start, self.range().end, most)
        } else {
            ticks::linear(self.low, self.high, most)
        };
    }

    /// The offsets of the ticks that have no label.
    pub fn minor_ticks(&self) -> impl Iterator<Item = f32> {
        self.ticks.iter().filter(|tick| tick.label.is_empty()).map(|tick| self.offset(tick.value))
    }

    fn labelled(&self) -> impl Iterator<Item = &Tick> {
        self.ticks.iter().filter(|tick| !tick.label.is_empty())
    }

    fn labels_are_apart(&self) -> bool {
        self.labelled().tuple_windows().all(|(left, right)| {
            let halves = font::width(&left.label, TICK_SIZE).midpoint(font::width(&right.label, TICK_SIZE));
            self.offset(right.value) - self.offset(left.value) >= halves + TICK_SIZE
        })
    }

    /// The distance of `value` from the low end; NaN if the axis has no place for it.
    pub fn offset(&self, value: f64) -> f32 {
        let warped = if self.log { value.log10() } else { value };
        if !warped.is_finite() {
            return f32::NAN;
        }
        // Viewers misdraw coordinates that lie very far outside the page.
        ((warped - self.low) / (self.high - self.low)).clamp(-20.0, 20.0) as f32 * self.length
    }
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    /// A value with no place goes to the low end, where a band that reaches below a log axis then stops.
    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        let share = self.offset(*value) / self.length;
        if share.is_nan() { start } else { start + (share * (end - start) as f32).round() as i32 }
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() {
            return Vec::new();
        }
        self.labelled().map(|tick| tick.value).collect()
    }

    fn range(&self) -> Range<f64> {
        let unwarp = |end: f64| if self.log { 10_f64.powf(end.clamp(-305.0, 305.0)) } else { end };
        unwarp(self.low)..unwarp(self.high)
    }
}

impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks.iter().find(|tick| tick.value == *value).map(|tick| tick.label.clone()).unwrap_or_default()
    }
}
