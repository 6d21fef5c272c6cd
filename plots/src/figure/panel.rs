//! One panel as a plotters chart: its axes and grid, then bands, level lines, curves and markers.

use plotters::coord::ranged1d::Ranged;
use plotters::prelude::*;

use super::scale::Scale;
use super::{Panel, TICK_LENGTH};
use crate::render::style::{AXIS_LINE, DARK_GREY, GRID_LINE, LineStyle, TICK_SIZE};
use crate::render::{Canvas, Rect, font, pixel, units};

/// The width of one dot at 300 to the inch.
const DOT: f32 = 0.24;

type Point = (f64, f64);

pub fn draw(canvas: &mut Canvas, panel: &Panel, plot: Rect, x: &Scale, y: &Scale) {
    let mut coordinates = None;
    canvas.draw(|page| {
        // Tick labels reach out of their areas, into room that the figure's layout has left for them.
        let ticks = 2.0 * TICK_LENGTH;
        let size = pixel((plot.width() + ticks, plot.height() + ticks));
        let area = page.clone().shrink(pixel((plot.left - ticks, plot.top)), size);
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
    let draw_data = |canvas: &mut Canvas| DataArea { canvas, coordinates }.draw(panel);
    if panel.x.range.is_some() || panel.y.range.is_some() {
        // A curve that lies on the edge keeps its full width.
        canvas.clipped(Rect { top: plot.top - 1.0, bottom: plot.bottom + 1.0, ..plot }, draw_data);
    } else {
        draw_data(canvas);
    }
}

/// The inside of a chart, addressed by values of the data.
struct DataArea<'a> {
    canvas: &'a mut Canvas,
    coordinates: Cartesian2d<Scale, Scale>,
}

impl DataArea<'_> {
    fn draw(mut self, panel: &Panel) {
        let (x, y) = (self.coordinates.x_spec().clone(), self.coordinates.y_spec().clone());
        let place = |point: &Point| (x.offset(point.0), y.offset(point.1));
        let is_gap = |point: &Point| x.offset(point.0).is_nan() || y.offset(point.1).is_nan();

        for trace in &panel.traces {
            let Some(color) = trace.style.band else { continue };
            for piece in
                trace.band.split(|&(at, _, high)| is_gap(&(at, high))).filter(|piece| piece.len() > 1)
            {
                let lower = piece.iter().map(|&(at, low, _)| (at, low));
                let upper = piece.iter().rev().map(|&(at, _, high)| (at, high));
                self.add(Polygon::new(Vec::from_iter(lower.chain(upper)), color));
            }
        }
        for &(level, style) in panel.levels.iter().filter(|level| !y.offset(level.0).is_nan()) {
            self.line(vec![(x.range().start, level), (x.range().end, level)], style);
        }
        for &(at, style) in &panel.vertical_lines {
            self.line(vec![(at, y.range().start), (at, y.range().end)], style);
        }
        // All curves thin together, so that none stands out. A faint one is a backdrop and does not count.
        let mut solid = panel.traces.iter().filter(|trace| trace.style.line.color.alpha() == 1.0);
        let thinning = if solid.any(|trace| is_noisy(trace.line.iter().map(place))) { 0.6 } else { 1.0 };
        for trace in &panel.traces {
            let style = trace.style.line;
            for piece in trace.line.split(is_gap) {
                match piece {
                    [] => {}
                    [alone] => self.add(Circle::new(*alone, units(1.2 * style.width), style.color.filled())),
                    _ => self.line(
                        downsample(piece, |at| (x.offset(at) / DOT).floor()),
                        LineStyle { width: style.width * thinning, ..style },
                    ),
                }
            }
            for &at in trace.line.iter().filter(|point| trace.style.markers && !is_gap(point)) {
                marker(at, style.color).into_iter().for_each(|disc| self.add(disc));
            }
        }
    }

    fn line(&mut self, points: Vec<Point>, style: LineStyle) {
        let coordinates = self.coordinates.clone();
        self.canvas.dashed(style.dashes, |canvas| {
            DataArea { canvas, coordinates }.add(PathElement::new(points, style))
        });
    }

    fn add<E>(&mut self, element: E)
    where
        E: for<'b> plotters::element::Drawable<SVGBackend<'b>>,
        for<'e> &'e E: plotters::element::PointCollection<'e, Point>,
    {
        // Plotters moves a point that lies outside its area onto the edge, which would bend a line that
        // leaves the axes' range. This area is so wide that no point does.
        const REACH: i32 = -(1 << 28);
        self.canvas.draw(|page| {
            page.margin(REACH, 0, REACH, 0).apply_coord_spec(self.coordinates.clone()).draw(&element)
        });
    }
}

/// A dot in a white ring, which sets it off from its line.
pub fn marker<At: Copy>(at: At, color: RGBAColor) -> [Circle<At, i32>; 2] {
    [Circle::new(at, units(2.7), WHITE.filled()), Circle::new(at, units(2.1), color.filled())]
}

/// Whether a curve would print as a solid block at full width.
fn is_noisy(points: impl Iterator<Item = (f32, f32)>) -> bool {
    let mut points = points.filter(|point| !(point.0 + point.1).is_nan());
    let Some(first) = points.next() else { return false };
    let mut last = first;
    let mut count = 1;
    let mut up_and_down = 0.0;
    for point in points {
        up_and_down += (point.1 - last.1).abs();
        (last, count) = (point, count + 1);
    }
    count > 50 && up_and_down > 6.0 * (last.0 - first.0)
}

/// Keeps the first, lowest, highest and last point of each column of dots, which prints the same. Plotters
/// would write all of a run's millions of points into the file.
fn downsample(points: &[Point], column_of: impl Fn(f64) -> f32) -> Vec<Point> {
    let mut kept = Vec::new();
    for column in points.chunk_by(|a, b| column_of(a.0) == column_of(b.0)) {
        let by_height = |a: &usize, b: &usize| column[*a].1.total_cmp(&column[*b].1);
        let extremes = [(0..column.len()).min_by(by_height), (0..column.len()).max_by(by_height)];
        let mut chosen: Vec<usize> = extremes.into_iter().flatten().chain([0, column.len() - 1]).collect();
        chosen.sort_unstable();
        chosen.dedup();
        kept.extend(chosen.into_iter().map(|index| column[index]));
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
