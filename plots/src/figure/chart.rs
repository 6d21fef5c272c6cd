//! A page of small plots in rows, for data that is not a run's.

use std::path::Path;

use anyhow::{Context, Result};

use super::legend::Legend;
use super::style::{INK, LINE_SPACING, TITLE_SIZE, curve_pen, level_pen};
use super::{Axis, Figure, Look, MARGIN, Panel, Trace};
use crate::output::{check_output, write_atomically};
use crate::scene::{Anchor, Color, Pen, Rect, Scene, Shape, TextStyle, font, pdf, raster, svg};

const FORMATS: [&str; 3] = ["png", "svg", "pdf"];
/// In points. It prints across two columns at about four fifths of this.
const WIDTH: f32 = 620.0;
const PLOT_HEIGHT: f32 = 128.0;
const SECTION_GAP: f32 = 10.0;
const DOTS_PER_INCH: f32 = 216.0;
const BAR_WIDTH: f64 = 0.7;
/// Five steps of viridis, short of its yellow end.
const RAMP: [u32; 5] = [0x440154, 0x3e4a89, 0x26828e, 0x35b779, 0xb5de2b];

/// A heading, a grid of plots, and their legend.
pub struct Section {
    pub heading: String,
    pub plots: Vec<Plot>,
    pub columns: usize,
    pub legend: Vec<(String, Ink)>,
}

#[derive(Default)]
pub struct Plot {
    pub title: String,
    pub x_label: String,
    pub y_label: String,
    /// The least height of the y axis, in its units, so that noise is not blown up to fill it.
    pub least_span: f64,
    /// From back to front.
    pub marks: Vec<(Mark, Ink)>,
}

pub enum Mark {
    Line(Vec<(f64, f64)>),
    Dots(Vec<(f64, f64)>),
    /// From zero, at whole values of x.
    Bars(Vec<(f64, f64)>),
    /// A line across the plot's height.
    Upright(f64),
}

#[derive(Clone, Copy)]
pub enum Ink {
    /// One of the colours that tell things apart.
    Series(usize),
    /// The same colour, wide and pale, to lie behind it.
    Backdrop(usize),
    /// One of five ordered colours, from 0 to 4.
    Ramp(usize),
    /// Grey and dashed.
    Guide,
}

impl Ink {
    fn pen(self) -> Pen {
        match self {
            Self::Series(index) => Pen::solid(curve_pen(index).color, 1.0),
            Self::Backdrop(index) => Pen::solid(curve_pen(index).color.faded(0.28), 3.2),
            Self::Ramp(step) => Pen::solid(Color::hex(RAMP[step.min(RAMP.len() - 1)]), 1.2),
            Self::Guide => Pen { width: 0.5, ..level_pen(4) },
        }
    }
}

/// Refuses a path that [`write_chart`] would refuse.
pub fn check_chart_path(path: &Path) -> Result<()> {
    check_output(path, &FORMATS).map(drop)
}

/// Writes a PNG, an SVG or a PDF, by the path's extension.
pub fn write_chart(path: &Path, sections: Vec<Section>) -> Result<()> {
    let format = check_output(path, &FORMATS)?;
    let draw = |scene: Scene| match format {
        "png" => raster::png(&scene, DOTS_PER_INCH),
        "svg" => Ok(svg::svg(&scene).into_bytes()),
        _ => pdf::pdf(&scene),
    };
    let bytes = scene(sections).and_then(draw).with_context(|| format!("cannot write {}", path.display()))?;
    write_atomically(path, &bytes)
}

fn scene(sections: Vec<Section>) -> Result<Scene> {
    let (mut shapes, mut top, room) = (Vec::new(), MARGIN, WIDTH - 2.0 * MARGIN);
    for Section { heading, plots, columns, legend } in sections {
        let style = TextStyle::new(TITLE_SIZE + 1.0, INK, Anchor::Start);
        for line in font::wrap(&heading, style.size, room) {
            shapes.push(Shape::text(&line, (MARGIN, top + style.size), style));
            top += style.size * LINE_SPACING + 3.0;
        }
        let bottom = top + PLOT_HEIGHT * plots.len().div_ceil(columns) as f32;
        let area = Rect { left: MARGIN, top, right: WIDTH - MARGIN, bottom };
        let figure = Figure {
            title: None,
            panels: plots.into_iter().map(|plot| plot.panel(room / columns as f32)).collect(),
            columns,
            legend: legend.into_iter().map(|(label, ink)| (label, Look::line(ink.pen()))).collect(),
            size: None,
        };
        figure.draw_panels(&mut shapes, area, columns)?;
        let legend = Legend::new(&figure.legend, room);
        legend.draw(&mut shapes, WIDTH / 2.0, area);
        top = bottom + legend.height() + SECTION_GAP;
    }
    Ok(Scene { width: WIDTH, height: top - SECTION_GAP + MARGIN, shapes })
}

fn ends(values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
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
        for (mark, ink) in self.marks {
            let look = Look::line(ink.pen());
            let line = |points: Vec<_>| Trace { line: points.into(), band: Vec::new(), look };
            match mark {
                Mark::Line(points) => panel.traces.push(line(points)),
                // A point between gaps is drawn as a dot.
                Mark::Dots(points) => {
                    dots_across.extend(points.iter().map(|point| point.0));
                    panel.traces.push(line(
                        points.into_iter().flat_map(|point| [point, (point.0, f64::NAN)]).collect(),
                    ));
                }
                Mark::Bars(bars) => {
                    panel.x.range = ends(bars.iter().flat_map(|bar| [bar.0 - 0.6, bar.0 + 0.6]));
                    panel.traces.extend(bars.into_iter().map(|(x, y)| Trace {
                        line: Vec::new().into(),
                        band: vec![(x - BAR_WIDTH / 2.0, 0.0, y), (x + BAR_WIDTH / 2.0, 0.0, y)],
                        look: Look { band: Some(look.pen.color), ..look },
                    }));
                }
                Mark::Upright(x) => panel.uprights.push((x, look.pen)),
            }
        }
        let heights = panel.traces.iter().flat_map(|trace| trace.line.iter()).map(|point| point.1);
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
