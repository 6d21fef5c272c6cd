//! Lays out panels of curves, with one legend.
//!
//! Plotters draws each chart, but takes the room for its labels as given, so they are measured here.

use anyhow::{Result, ensure};
use itertools::Itertools;
use plotters::style::FontTransform;
use plotters::style::text_anchor::HPos;

use super::legend::Legend;
use super::panel::{self, TICK_LENGTH};
use super::scale::Scale;
use super::{Panel, TraceStyle};
use crate::render::style::{HEADING_SIZE, LABEL_SIZE, LINE_SPACING, TEXT_COLOR, TICK_SIZE, TITLE_SIZE};
use crate::render::{Canvas, Image, Rect, font};

pub const MARGIN: f32 = 5.0;
const COLUMN_GAP: f32 = 12.0;
const ROW_GAP: f32 = 10.0;
/// Plotters sets tick labels two tick lengths from their axis.
const TICK_LABELS_GAP: f32 = 2.0 * TICK_LENGTH + 2.5;
const TICK_LABELS_DEPTH: f32 = TICK_LABELS_GAP + TICK_SIZE;
const SMALLEST_PLOT: f32 = 30.0;

#[derive(Default)]
pub struct Figure {
    pub title: String,
    pub panels: Vec<Panel>,
    pub columns: usize,
    pub legend: Vec<(String, TraceStyle)>,
    /// Width and height in points. Without it, the figure grows with its panels and legend.
    pub size: Option<(f32, f32)>,
}

impl Figure {
    pub fn draw(&self) -> Result<Image> {
        let columns = self.columns.clamp(1, self.panels.len().max(1));
        let rows = self.panels.len().div_ceil(columns);
        let (cell_width, cell_height) = if columns == 1 { (340.0, 215.0) } else { (245.0, 185.0) };
        let width = self.size.map_or(cell_width * columns as f32 + 2.0 * MARGIN, |size| size.0);
        let room = width - 2.0 * MARGIN;

        let mut canvas = Canvas::default();
        centred_text(&mut canvas, &self.title, HEADING_SIZE, room, (width / 2.0, MARGIN));
        let top = MARGIN + text_height(&self.title, HEADING_SIZE, room);
        let legend = Legend::new(&self.legend, room);
        let below = legend.height() + MARGIN;
        let height = self.size.map_or(top + cell_height * rows as f32 + below, |size| size.1);

        let area = Rect { left: MARGIN, top, right: width - MARGIN, bottom: height - below };
        let plots = draw_panels(&mut canvas, &self.panels, area, columns)?;
        legend.draw(&mut canvas, plots.centre().0, area);
        Ok(canvas.finish(width, height))
    }
}

/// Gives every panel a plot of the same size, and returns the rectangle around those plots.
pub fn draw_panels(canvas: &mut Canvas, panels: &[Panel], area: Rect, columns: usize) -> Result<Rect> {
    let rows = panels.len().div_ceil(columns);
    let cell_width = (area.width() - COLUMN_GAP * (columns - 1) as f32) / columns as f32;
    let cell_height = (area.height() - ROW_GAP * (rows - 1) as f32) / rows as f32;
    let tallest = |height: &dyn Fn(&Panel) -> f32| panels.iter().map(height).fold(0.0, f32::max);

    let text_room = cell_width - 50.0;
    let above = 4.0 + tallest(&|panel| text_height(&panel.title, TITLE_SIZE, text_room));
    let below = TICK_LABELS_DEPTH + tallest(&|panel| text_height(&panel.x.label, LABEL_SIZE, text_room));
    let plot_height = cell_height - above - below;

    let y_scales = panels.iter().map(|panel| Scale::vertical(panel, plot_height)).collect_vec();
    let mut lefts = vec![0.0_f32; columns];
    for (index, (panel, scale)) in panels.iter().zip(&y_scales).enumerate() {
        let widest = scale.ticks.iter().map(|tick| font::width(&tick.label, TICK_SIZE)).fold(0.0, f32::max);
        let needed = text_height(&panel.y.label, LABEL_SIZE, plot_height) + (widest + TICK_LABELS_GAP);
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
    for (index, (panel, y)) in panels.iter().zip(&y_scales).enumerate() {
        let left = plot_left(index % columns);
        let top = area.top + (cell_height + ROW_GAP) * (index / columns) as f32 + above;
        let plot = Rect { left, top, right: left + plot_width, bottom: top + plot_height };
        panel::draw(canvas, panel, plot, &Scale::horizontal(panel, plot_width), y);
        draw_labels(canvas, panel, plot, left - lefts[index % columns], text_room);
    }
    Ok(Rect { left: plot_left(0), right: plot_left(columns - 1) + plot_width, ..area })
}

fn text_height(text: &str, size: f32, room: f32) -> f32 {
    font::wrap(text, size, room).len() as f32 * size * LINE_SPACING
}

/// Writes `text` downward from `top`, in lines no wider than `room`.
fn centred_text(canvas: &mut Canvas, text: &str, size: f32, room: f32, (centre, top): (f32, f32)) {
    for (index, line) in font::wrap(text, size, room).iter().enumerate() {
        let middle = top + size * (0.55 + LINE_SPACING * index as f32);
        canvas.text(line, (centre, middle), &font::style(size, TEXT_COLOR), HPos::Center);
    }
}

/// Plotters' captions and axis descriptions hold one line each, and users' names can be long.
fn draw_labels(canvas: &mut Canvas, panel: &Panel, plot: Rect, cell_left: f32, room: f32) {
    let (centre, middle) = plot.centre();
    let title_top = plot.top - 4.0 - text_height(&panel.title, TITLE_SIZE, room);
    centred_text(canvas, &panel.title, TITLE_SIZE, room, (centre, title_top));
    centred_text(canvas, &panel.x.label, LABEL_SIZE, room, (centre, plot.bottom + TICK_LABELS_DEPTH));

    let upward = font::style(LABEL_SIZE, TEXT_COLOR).transform(FontTransform::Rotate270);
    for (index, line) in font::wrap(&panel.y.label, LABEL_SIZE, plot.height()).iter().enumerate() {
        let across = cell_left + LABEL_SIZE * (0.45 + LINE_SPACING * index as f32);
        canvas.text(line, (across, middle), &upward, HPos::Center);
    }
}
