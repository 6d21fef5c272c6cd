//! One panel as a plotters chart: its axes and grid, then bands, level lines, curves and markers.

use itertools::Itertools;
use plotters::prelude::*;

use super::scale::Scale;
use super::{Panel, Point};
use crate::render::style::{AXIS_LINE, DARK_GREY, GRID_LINE, LineStyle, TICK_SIZE};
use crate::render::{Canvas, Rect, font, pixel, units};

pub const TICK_LENGTH: f32 = 3.0;
/// The width of one dot at 300 to the inch.
const DOT: f32 = 0.24;

pub fn draw(canvas: &mut Canvas, panel: &Panel, plot: Rect, x: &Scale, y: &Scale) {
    let mut coordinates = None;
    canvas.draw(|page| {
        // Tick labels reach out of their areas, into room that the figure's layout has left for them.
        let ticks = 2.0 * TICK_LENGTH;
        let size = pixel((plot.width() + ticks, plot.height() + ticks));
        let area = page.into_drawing_area().shrink(pixel((plot.left - ticks, plot.top)), size);
        let mut chart = ChartBuilder::on(&area)
            .x_label_area_size(units(ticks))
            .y_label_area_size(units(ticks))
            .build_cartesian_2d(x.clone(), y.clone())?;
        coordinates = Some(chart.as_coord_spec().clone());
        let labels = font::style(TICK_SIZE, DARK_GREY);
        chart
            .configure_mesh()
            .bold_line_style(GRID_LINE)
            .axis_style(AXIS_LINE)
            .set_all_tick_mark_size(units(TICK_LENGTH))
            .y_label_offset(font::centring_shift(&labels))
            .label_style(labels)
            .draw()
    });
    // Plotters puts tick marks only at labels.
    let minor = 0.55 * TICK_LENGTH;
    for at in x.minor_ticks().map(|offset| plot.left + offset) {
        canvas.line(&[(at, plot.bottom), (at, plot.bottom + minor)], AXIS_LINE);
    }
    for at in y.minor_ticks().map(|offset| plot.bottom - offset) {
        canvas.line(&[(plot.left - minor, at), (plot.left, at)], AXIS_LINE);
    }
    let Some(coordinates) = coordinates else { return };
    if panel.x.range.is_some() || panel.y.range.is_some() {
        // A curve that lies on the edge keeps its full width.
        canvas.clipped(Rect { top: plot.top - 1.0, bottom: plot.bottom + 1.0, ..plot }, |canvas| {
            draw_data(canvas, panel, &coordinates)
        });
    } else {
        draw_data(canvas, panel, &coordinates);
    }
}

fn draw_data(canvas: &mut Canvas, panel: &Panel, coordinates: &Cartesian2d<Scale, Scale>) {
    let x = coordinates.x_spec();
    let y = coordinates.y_spec();
    let pixel = |point: Point| coordinates.translate(&point);
    let is_gap = |point: &Point| x.offset(point.0).is_nan() || y.offset(point.1).is_nan();

    for trace in &panel.traces {
        let Some(color) = trace.style.band else { continue };
        for piece in trace.band.split(|&(at, _, high)| is_gap(&(at, high))).filter(|piece| piece.len() > 1) {
            let lower = piece.iter().map(|&(at, low, _)| (at, low));
            let upper = piece.iter().rev().map(|&(at, _, high)| (at, high));
            canvas.polygon(lower.chain(upper).map(pixel).collect(), color);
        }
    }
    for &(level, style) in panel.levels.iter().filter(|level| !y.offset(level.0).is_nan()) {
        canvas.path([x.range().start, x.range().end].map(|end| pixel((end, level))).into(), style);
    }
    for &(at, style) in &panel.vertical_lines {
        canvas.path([y.range().start, y.range().end].map(|end| pixel((at, end))).into(), style);
    }
    // All curves thin together, so that none stands out. A faint one is a backdrop and does not count.
    let mut solid = panel.traces.iter().filter(|trace| trace.style.line.color.alpha() == 1.0);
    let place = |point: &Point| (x.offset(point.0), y.offset(point.1));
    let thinning = if solid.any(|trace| is_noisy(trace.line.iter().map(place))) { 0.6 } else { 1.0 };
    for trace in &panel.traces {
        let style = trace.style.line;
        for piece in trace.line.split(is_gap) {
            match *piece {
                [] => {}
                [alone] => canvas.disc(pixel(alone), 1.2 * style.width, style.color),
                _ => canvas.path(
                    downsample(piece, |at| (x.offset(at) / DOT).floor()).into_iter().map(pixel).collect(),
                    LineStyle { width: style.width * thinning, ..style },
                ),
            }
        }
        for &at in trace.line.iter().filter(|point| trace.style.markers && !is_gap(point)) {
            canvas.marker(pixel(at), style.color);
        }
    }
}

/// Whether a curve would print as a solid block at full width.
fn is_noisy(points: impl Iterator<Item = (f32, f32)>) -> bool {
    let points = points.filter(|point| !(point.0 + point.1).is_nan());
    let mut count = 1;
    let mut across = 0.0;
    let mut up_and_down = 0.0;
    for (from, to) in points.tuple_windows() {
        count += 1;
        across += to.0 - from.0;
        up_and_down += (to.1 - from.1).abs();
    }
    count > 50 && up_and_down > 6.0 * across
}

/// Keeps the first, lowest, highest and last point of each column of dots, which prints the same. Plotters
/// would write all of a run's millions of points into the file.
fn downsample(points: &[Point], column_of: impl Fn(f64) -> f32) -> Vec<Point> {
    let mut kept = Vec::new();
    for column in points.chunk_by(|a, b| column_of(a.0) == column_of(b.0)) {
        let heights = column.iter().map(|point| point.1);
        let (lowest, highest) = heights.position_minmax_by(f64::total_cmp).into_option().unwrap_or_default();
        let chosen = [0, lowest.min(highest), lowest.max(highest), column.len() - 1];
        kept.extend(chosen.into_iter().dedup().map(|index| column[index]));
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn downsampling_keeps_a_spike_and_both_ends() {
        let mut points: Vec<Point> = (0..100_000).map(|index| (f64::from(index) / 1000.0, 1.0)).collect();
        points[54_321].1 = 9.0;
        let kept = downsample(&points, |at| (at as f32 / DOT).floor());
        assert!(kept.len() < 2000);
        assert!([0, 54_321, 99_999].iter().all(|&index| kept.contains(&points[index])));
    }
}
