//! Lays out panels of curves, with one legend, as a scene.

pub mod chart;
mod legend;
mod marks;
mod scale;
pub mod style;
pub mod ticks;

use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::scene::font::{self, DIGIT_HEIGHT};
use crate::scene::{Anchor, Color, Pen, Rect, Scene, Shape, TextStyle};
use legend::Legend;
use scale::Scale;
use style::{AXIS_PEN, GRID_PEN, INK, LABEL_SIZE, LINE_SPACING, SOFT_INK, TICK_SIZE, TITLE_SIZE};

const MARGIN: f32 = 5.0;
const COLUMN_GAP: f32 = 12.0;
const ROW_GAP: f32 = 10.0;
const TICK_LENGTH: f32 = 3.0;
const TICK_LABEL_GAP: f32 = 2.5;
const SMALLEST_PLOT: f32 = 30.0;

pub struct Figure {
    pub title: Option<String>,
    pub panels: Vec<Panel>,
    pub columns: usize,
    pub legend: Vec<(String, Look)>,
    /// Width and height in points. Without it, the figure grows with its panels and legend.
    pub size: Option<(f32, f32)>,
}

#[derive(Default)]
pub struct Panel {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    /// From back to front.
    pub traces: Vec<Trace>,
    pub levels: Vec<(f64, Pen)>,
    /// Lines across the plot's height, at these values of x.
    pub uprights: Vec<(f64, Pen)>,
}

#[derive(Default)]
pub struct Axis {
    pub label: String,
    pub log: bool,
    /// The exact ends of the axis; otherwise it fits the data.
    pub range: Option<(f64, f64)>,
    /// Values that a fitted axis shows even if no data reaches them.
    pub includes: Vec<f64>,
}

#[derive(Clone, Copy)]
pub struct Look {
    pub pen: Pen,
    pub band: Option<Color>,
    pub markers: bool,
}

impl Look {
    pub fn line(pen: Pen) -> Self {
        Self { pen, band: None, markers: false }
    }
}

/// A curve. A value that is not finite leaves a gap.
pub struct Trace {
    pub line: Arc<Vec<(f64, f64)>>,
    /// `(x, low, high)`.
    pub band: Vec<(f64, f64, f64)>,
    pub look: Look,
}

impl Figure {
    pub fn scene(&self) -> Result<Scene> {
        let columns = self.columns.clamp(1, self.panels.len().max(1));
        let rows = self.panels.len().div_ceil(columns);
        let (cell_width, cell_height) = if columns == 1 { (340.0, 215.0) } else { (245.0, 185.0) };
        let width = self.size.map_or(cell_width * columns as f32 + 2.0 * MARGIN, |size| size.0);
        let room = width - 2.0 * MARGIN;

        let mut shapes = Vec::new();
        let title = font::wrap(self.title.as_deref().unwrap_or_default(), TITLE_SIZE + 1.0, room);
        let top = MARGIN + centred_lines(&mut shapes, &title, TITLE_SIZE + 1.0, width / 2.0, MARGIN);
        let legend = Legend::new(&self.legend, room);
        let below = legend.height() + MARGIN;
        let height = self.size.map_or(top + cell_height * rows as f32 + below, |size| size.1);

        let area = Rect { left: MARGIN, top, right: width - MARGIN, bottom: height - below };
        let plots = self.draw_panels(&mut shapes, area, columns)?;
        legend.draw(&mut shapes, (plots.left + plots.right) / 2.0, area);
        Ok(Scene { width, height, shapes })
    }

    /// Gives every panel a plot of the same size, and returns the rectangle around those plots.
    fn draw_panels(&self, shapes: &mut Vec<Shape>, area: Rect, columns: usize) -> Result<Rect> {
        let rows = self.panels.len().div_ceil(columns);
        let cell_width = (area.width() - COLUMN_GAP * (columns - 1) as f32) / columns as f32;
        let cell_height = (area.height() - ROW_GAP * (rows - 1) as f32) / rows as f32;
        let tallest = |height: &dyn Fn(&Panel) -> f32| self.panels.iter().map(height).fold(0.0, f32::max);

        let text_room = cell_width - 50.0;
        let above = 4.0 + tallest(&|panel| text_height(&panel.title, TITLE_SIZE, text_room));
        let below =
            tick_labels_depth() + tallest(&|panel| text_height(&panel.x.label, LABEL_SIZE, text_room));
        let plot_height = cell_height - above - below;

        let y_scales: Vec<Scale> =
            self.panels.iter().map(|panel| Scale::vertical(panel, plot_height)).collect();
        let mut lefts = vec![0.0_f32; columns];
        for (index, (panel, scale)) in self.panels.iter().zip(&y_scales).enumerate() {
            let needed = text_height(&panel.y.label, LABEL_SIZE, plot_height) + tick_labels_width(scale);
            lefts[index % columns] = lefts[index % columns].max(needed);
        }
        // Half of the last tick's label may hang past the plot.
        let overhang = 10.0;
        let plot_width = cell_width - lefts.iter().sum::<f32>() / columns as f32 - overhang;
        ensure!(
            plot_width >= SMALLEST_PLOT && plot_height >= SMALLEST_PLOT,
            "the labels and the legend leave no room for the curves; give a larger --size"
        );

        let plot_left = |column: usize| {
            area.left
                + lefts[..=column].iter().sum::<f32>()
                + (plot_width + overhang + COLUMN_GAP) * column as f32
        };
        for (index, (panel, y)) in self.panels.iter().zip(&y_scales).enumerate() {
            let left = plot_left(index % columns);
            let top = area.top + (cell_height + ROW_GAP) * (index / columns) as f32 + above;
            let plot = Rect { left, top, right: left + plot_width, bottom: top + plot_height };
            let x = Scale::horizontal(panel, plot_width);
            draw_axes(shapes, plot, &x, y);
            marks::draw(shapes, panel, plot, &x, y);
            draw_labels(shapes, panel, plot, left - lefts[index % columns], text_room);
        }
        Ok(Rect { left: plot_left(0), right: plot_left(columns - 1) + plot_width, ..area })
    }
}

fn tick_labels_depth() -> f32 {
    TICK_LENGTH + TICK_LABEL_GAP + TICK_SIZE + 3.0
}

fn tick_labels_width(scale: &Scale) -> f32 {
    let widest = scale.ticks.iter().map(|tick| font::width(&tick.label, TICK_SIZE)).fold(0.0, f32::max);
    widest + TICK_LENGTH + TICK_LABEL_GAP + 3.0
}

fn text_height(text: &str, size: f32, room: f32) -> f32 {
    font::wrap(text, size, room).len() as f32 * size * LINE_SPACING
}

/// Writes `lines` downward from `top` and returns their height.
fn centred_lines(shapes: &mut Vec<Shape>, lines: &[String], size: f32, centre: f32, top: f32) -> f32 {
    for (index, line) in lines.iter().enumerate() {
        let baseline = top + size * (0.9 + LINE_SPACING * index as f32);
        shapes.push(Shape::text(line, (centre, baseline), TextStyle::new(size, INK, Anchor::Middle)));
    }
    lines.len() as f32 * size * LINE_SPACING
}

fn draw_axes(shapes: &mut Vec<Shape>, plot: Rect, x: &Scale, y: &Scale) {
    let mut front = Vec::new();
    let tick_length = |label: &str| if label.is_empty() { 0.55 * TICK_LENGTH } else { TICK_LENGTH };
    for tick in &x.ticks {
        let at = plot.left + x.offset(tick.value);
        front.push(Shape::Line(
            vec![(at, plot.bottom), (at, plot.bottom + tick_length(&tick.label))],
            AXIS_PEN,
        ));
        if !tick.label.is_empty() {
            shapes.push(Shape::Line(vec![(at, plot.top), (at, plot.bottom)], GRID_PEN));
            let baseline = plot.bottom + TICK_LENGTH + TICK_LABEL_GAP + 1.0 + DIGIT_HEIGHT * TICK_SIZE;
            let style = TextStyle::new(TICK_SIZE, SOFT_INK, Anchor::Middle);
            front.push(Shape::text(&tick.label, (at, baseline), style));
        }
    }
    for tick in &y.ticks {
        let at = plot.bottom - y.offset(tick.value);
        front.push(Shape::Line(vec![(plot.left - tick_length(&tick.label), at), (plot.left, at)], AXIS_PEN));
        if !tick.label.is_empty() {
            shapes.push(Shape::Line(vec![(plot.left, at), (plot.right, at)], GRID_PEN));
            let end = (plot.left - TICK_LENGTH - TICK_LABEL_GAP, at + DIGIT_HEIGHT * TICK_SIZE / 2.0);
            front.push(Shape::text(&tick.label, end, TextStyle::new(TICK_SIZE, SOFT_INK, Anchor::End)));
        }
    }
    shapes.append(&mut front);
    let spines = vec![(plot.left, plot.top), (plot.left, plot.bottom), (plot.right, plot.bottom)];
    shapes.push(Shape::Line(spines, AXIS_PEN));
}

fn draw_labels(shapes: &mut Vec<Shape>, panel: &Panel, plot: Rect, cell_left: f32, room: f32) {
    let centre = (plot.left + plot.right) / 2.0;
    let title_top = plot.top - 4.0 - text_height(&panel.title, TITLE_SIZE, room);
    centred_lines(shapes, &font::wrap(&panel.title, TITLE_SIZE, room), TITLE_SIZE, centre, title_top);
    let x_label = font::wrap(&panel.x.label, LABEL_SIZE, room);
    centred_lines(shapes, &x_label, LABEL_SIZE, centre, plot.bottom + tick_labels_depth());

    let style = TextStyle { upward: true, ..TextStyle::new(LABEL_SIZE, INK, Anchor::Middle) };
    for (index, line) in font::wrap(&panel.y.label, LABEL_SIZE, plot.height()).iter().enumerate() {
        let baseline = cell_left + LABEL_SIZE * (0.8 + LINE_SPACING * index as f32);
        shapes.push(Shape::text(line, (baseline, (plot.top + plot.bottom) / 2.0), style));
    }
}
