//! Figures: panels of curves, with one legend. This file says what a panel holds.

pub mod chart;
pub mod layout;
mod legend;
mod panel;
mod scale;
mod ticks;

use std::sync::Arc;

use plotters::style::RGBAColor;

use crate::render::style::LineStyle;

pub type Point = (f64, f64);

#[derive(Default)]
pub struct Panel {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    /// Later traces cover earlier ones.
    pub traces: Vec<Trace>,
    pub levels: Vec<(f64, LineStyle)>,
    pub vertical_lines: Vec<(f64, LineStyle)>,
}

#[derive(Default)]
pub struct Axis {
    pub label: String,
    pub log: bool,
    /// It has no ticks, since only the legend tells its places apart.
    pub is_bare: bool,
    /// The exact ends of the axis; otherwise it fits the data.
    pub range: Option<(f64, f64)>,
    /// Values that a fitted axis shows even if no data reaches them.
    pub includes: Vec<f64>,
}

#[derive(Clone, Copy)]
pub struct TraceStyle {
    pub line: LineStyle,
    pub band: Option<RGBAColor>,
    pub markers: bool,
}

impl From<LineStyle> for TraceStyle {
    fn from(line: LineStyle) -> Self {
        Self { line, band: None, markers: false }
    }
}

/// A curve. A value that is not finite leaves a gap.
pub struct Trace {
    pub line: Arc<Vec<Point>>,
    /// Each point is `(x, low, high)`.
    pub band: Vec<(f64, f64, f64)>,
    pub style: TraceStyle,
}

impl Trace {
    pub fn new(line: Vec<Point>, style: TraceStyle) -> Self {
        Self { line: line.into(), band: Vec::new(), style }
    }
}

impl Panel {
    fn points(&self) -> impl Iterator<Item = &Point> {
        self.traces.iter().flat_map(|trace| trace.line.iter())
    }
}

/// The least and the greatest value.
fn ends(values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}
