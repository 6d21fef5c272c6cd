//! One legend under all panels, where it can cover no data. Plotters' own lies inside one chart, in a single
//! column.

use plotters::style::text_anchor::HPos;

use super::TraceStyle;
use crate::render::style::{LEGEND_SIZE, LINE_SPACING, TEXT_COLOR};
use crate::render::{Canvas, Rect, font, pixel};

const SAMPLE_WIDTH: f32 = 18.0;
const TEXT_INDENT: f32 = SAMPLE_WIDTH + 5.0;
const COLUMN_GAP: f32 = 14.0;
const ROW_GAP: f32 = 2.5;
const TOP_GAP: f32 = 6.0;
const LINE_HEIGHT: f32 = LEGEND_SIZE * LINE_SPACING;

/// Entries in reading order, in as few rows as fit. Each has the lines of its label.
pub struct Legend {
    entries: Vec<(Vec<String>, TraceStyle)>,
    column_widths: Vec<f32>,
}

impl Legend {
    pub fn new(entries: &[(String, TraceStyle)], room: f32) -> Self {
        let entries =
            entries.iter().map(|(label, style)| (font::wrap(label, LEGEND_SIZE, room - TEXT_INDENT), *style));
        let mut legend = Self { entries: entries.collect(), column_widths: vec![0.0] };
        for rows in 1..=legend.entries.len() {
            let columns = legend.entries.len().div_ceil(rows);
            let width = |column| {
                let lines = legend.entries[column..].iter().step_by(columns).flat_map(|(lines, _)| lines);
                TEXT_INDENT + lines.map(|line| font::width(line, LEGEND_SIZE)).fold(0.0, f32::max)
            };
            legend.column_widths = (0..columns).map(width).collect();
            if legend.width() <= room {
                break;
            }
        }
        legend
    }

    fn width(&self) -> f32 {
        self.column_widths.iter().map(|width| width + COLUMN_GAP).sum::<f32>() - COLUMN_GAP
    }

    pub fn height(&self) -> f32 {
        let rows: f32 = self.entries.chunks(self.column_widths.len()).map(row_height).sum();
        if self.entries.is_empty() { 0.0 } else { TOP_GAP + rows - ROW_GAP }
    }

    /// Draws the legend under `panels`, as near to centred on `centre` as their width allows.
    pub fn draw(&self, canvas: &mut Canvas, centre: f32, panels: Rect) {
        let start = (centre - self.width() / 2.0).min(panels.right - self.width()).max(panels.left);
        let mut top = panels.bottom + TOP_GAP;
        for row in self.entries.chunks(self.column_widths.len()) {
            let middle = top + LINE_HEIGHT / 2.0;
            let mut left = start;
            for ((lines, style), width) in row.iter().zip(&self.column_widths) {
                let right = left + SAMPLE_WIDTH;
                if let Some(color) = style.band {
                    canvas.fill(Rect { left, top: middle - 3.5, right, bottom: middle + 3.5 }, color);
                }
                canvas.line(&[(left, middle), (right, middle)], style.line);
                if style.markers {
                    canvas.marker(pixel((left.midpoint(right), middle)), style.line.color);
                }
                for (index, line) in lines.iter().enumerate() {
                    let at = (left + TEXT_INDENT, middle + LINE_HEIGHT * index as f32);
                    canvas.text(line, at, &font::style(LEGEND_SIZE, TEXT_COLOR), HPos::Left);
                }
                left += width + COLUMN_GAP;
            }
            top += row_height(row);
        }
    }
}

fn row_height(row: &[(Vec<String>, TraceStyle)]) -> f32 {
    row.iter().map(|(lines, _)| lines.len()).fold(1, usize::max) as f32 * LINE_HEIGHT + ROW_GAP
}
