//! A page of small plots in rows, for data that is not a run's.

use std::path::Path;

use anyhow::Result;
use plotters::style::Color;
use plotters::style::text_anchor::HPos;

use super::layout::{Figure, MARGIN, draw_panels};
use super::legend::Legend;
use super::{Axis, Panel, Point, Trace, TraceStyle, ends};
use crate::output::check_output;
use crate::render::style::{
    DASHES, HEADING_SIZE, LINE_SPACING, LineStyle, PALETTE, TEXT_COLOR, TITLE_SIZE, baseline_line, hex,
};
use crate::render::{Canvas, Image, Rect, font};

/// A page of this many points prints across two columns at about four fifths of its size.
const WIDTH: f32 = 620.0;
const PLOT_HEIGHT: f32 = 128.0;
const LARGE_PLOT: f32 = 380.0;
const SECTION_GAP: f32 = 10.0;
const BAR_WIDTH: f64 = 0.7;
/// These follow the palette, since dots and short lines are too small to be told apart by dashes.
const MORE_COLORS: [u32; 9] =
    [0x882255, 0x999933, 0x332288, 0x8c8c8c, 0xe6194b, 0x7ac70c, 0x8c510a, 0x9933ff, 0x00d5c8];
/// Five steps of viridis, short of its yellow end.
const RAMP: [u32; 5] = [0x440154, 0x3e4a89, 0x26828e, 0x35b779, 0xb5de2b];

/// A heading, a grid of plots, and their legend.
pub struct Section {
    pub heading: String,
    pub plots: Vec<Plot>,
    pub columns: usize,
    pub legend: Vec<(String, MarkStyle)>,
}

#[derive(Default)]
pub struct Plot {
    pub title: String,
    pub x_label: String,
    pub y_label: String,
    /// The least height of the y axis, in its units, so that noise is not blown up to fill it.
    pub least_span: f64,
    /// Later marks cover earlier ones.
    pub marks: Vec<(Mark, MarkStyle)>,
}

pub enum Mark {
    Line(Vec<Point>),
    Dots(Vec<Point>),
    /// Bars rise from zero, at whole values of x.
    Bars(Vec<Point>),
    VerticalLine(f64),
}

#[derive(Clone, Copy)]
pub enum MarkStyle {
    /// One of 16 colours that tell things apart, which then return with dashes.
    Series(usize),
    /// The same colour, wide and pale, to lie behind it.
    Backdrop(usize),
    /// One of five ordered colours, from 0 to 4.
    Ramp(usize),
    /// A thin grey line with dashes.
    Guide,
}

impl MarkStyle {
    fn line(self) -> LineStyle {
        let colors = [&PALETTE[..], &MORE_COLORS.map(hex)].concat();
        let color = |index: usize| colors[index % colors.len()];
        match self {
            Self::Series(index) => LineStyle {
                color: color(index),
                width: 1.0,
                dashes: DASHES[index / colors.len() % DASHES.len()],
            },
            Self::Backdrop(index) => LineStyle::solid(color(index).mix(0.28), 3.2),
            Self::Ramp(step) => LineStyle::solid(hex(RAMP[step.min(RAMP.len() - 1)]), 1.2),
            Self::Guide => LineStyle { width: 0.5, ..baseline_line(4) },
        }
    }
}

/// Refuses a path that [`write_chart`] would refuse.
pub fn check_chart_path(path: &Path) -> Result<()> {
    check_output(path, &Image::FORMATS).map(drop)
}

/// Writes one large plot, whose height is about `aspect` times its width. Each mark has a label.
pub fn write_plot(path: &Path, plot: Plot, labels: &[&str], aspect: f32) -> Result<()> {
    let size = Some((LARGE_PLOT + 45.0, LARGE_PLOT * aspect + 75.0));
    let legend = labels.iter().zip(&plot.marks).map(|(label, (mark, style))| {
        let line = style.line();
        let markers = matches!(mark, Mark::Dots(_));
        let line = LineStyle { width: if markers { 0.0 } else { line.width }, ..line };
        (label.to_string(), TraceStyle { line, band: None, markers })
    });
    let legend = legend.collect();
    Figure { panels: vec![plot.panel(LARGE_PLOT)], legend, size, ..Figure::default() }.draw()?.write(path)
}

/// Writes a PNG, an SVG or a PDF, by the path's extension.
pub fn write_chart(path: &Path, sections: Vec<Section>) -> Result<()> {
    let mut canvas = Canvas::default();
    let mut top = MARGIN;
    let room = WIDTH - 2.0 * MARGIN;
    for Section { heading, plots, columns, legend } in sections {
        for line in font::wrap(&heading, HEADING_SIZE, room) {
            canvas.text(
                &line,
                (MARGIN, top + 0.65 * HEADING_SIZE),
                &font::style(HEADING_SIZE, TEXT_COLOR),
                HPos::Left,
            );
            top += HEADING_SIZE * LINE_SPACING + 3.0;
        }
        let bottom = top + PLOT_HEIGHT * plots.len().div_ceil(columns) as f32;
        let area = Rect { left: MARGIN, top, right: WIDTH - MARGIN, bottom };
        let panels: Vec<_> = plots.into_iter().map(|plot| plot.panel(room / columns as f32)).collect();
        draw_panels(&mut canvas, &panels, area, columns)?;
        let entries = legend.into_iter().map(|(label, style)| (label, style.line().into()));
        let legend = Legend::new(&Vec::from_iter(entries), room);
        legend.draw(&mut canvas, WIDTH / 2.0, area);
        top = bottom + legend.height() + SECTION_GAP;
    }
    canvas.finish(WIDTH, top - SECTION_GAP + MARGIN).write(path)
}

impl Plot {
    fn panel(self, width: f32) -> Panel {
        // A long name is cut short, since the plots have a fixed size.
        let axis =
            |label: &str, room| Axis { label: font::shorten(label, TITLE_SIZE, room), ..Axis::default() };
        let mut panel = Panel {
            title: font::shorten(&self.title, TITLE_SIZE, width),
            x: axis(&self.x_label, width),
            y: axis(&self.y_label, PLOT_HEIGHT),
            ..Panel::default()
        };
        let mut dots_across = Vec::new();
        for (mark, style) in self.marks {
            let style = TraceStyle::from(style.line());
            match mark {
                Mark::Line(points) => panel.traces.push(Trace::new(points, style)),
                // A point between gaps is drawn as a dot.
                Mark::Dots(points) => {
                    dots_across.extend(points.iter().map(|point| point.0));
                    let apart = points.into_iter().flat_map(|point| [point, (point.0, f64::NAN)]);
                    panel.traces.push(Trace::new(apart.collect(), style));
                }
                Mark::Bars(bars) => {
                    panel.x.range = ends(bars.iter().flat_map(|bar| [bar.0 - 0.6, bar.0 + 0.6]));
                    panel.traces.extend(bars.into_iter().map(|(x, y)| Trace {
                        line: Vec::new().into(),
                        band: vec![(x - BAR_WIDTH / 2.0, 0.0, y), (x + BAR_WIDTH / 2.0, 0.0, y)],
                        style: TraceStyle { band: Some(style.line.color), ..style },
                    }));
                }
                Mark::VerticalLine(x) => panel.vertical_lines.push((x, style.line)),
            }
        }
        let heights = panel.points().map(|point| point.1);
        if let Some((low, high)) = ends(heights).filter(|(low, high)| high - low < self.least_span) {
            panel.y.includes =
                vec![(low + high - self.least_span) / 2.0, (low + high + self.least_span) / 2.0];
        }
        // No dot may sit on the axis.
        if let Some((low, high)) = ends(dots_across.into_iter()) {
            panel.x.includes = vec![low - 0.04 * (high - low), high + 0.04 * (high - low)];
        }
        panel
    }
}
