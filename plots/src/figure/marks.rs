//! The data inside a panel: bands, level lines, curves and markers.

use super::scale::Scale;
use super::{Look, Panel};
use crate::scene::{Color, Pen, Position, Rect, Shape};

/// The width of one dot at 300 to the inch.
const DOT: f32 = 0.24;

pub fn draw(shapes: &mut Vec<Shape>, panel: &Panel, plot: Rect, x: &Scale, y: &Scale) {
    let place = |at: f64, value: f64| (plot.left + x.offset(at), plot.bottom - y.offset(value));
    let is_gap = |point: &Position| point.0.is_nan() || point.1.is_nan();
    let mut marks = Vec::new();

    for trace in &panel.traces {
        let Some(color) = trace.look.band else { continue };
        // A band that reaches below a log axis runs off its bottom.
        let floor = |(x, y): Position| (x, if y.is_nan() { plot.bottom } else { y });
        let edges: Vec<_> =
            trace.band.iter().map(|&(at, low, high)| (floor(place(at, low)), place(at, high))).collect();
        for piece in edges.split(|edge| is_gap(&edge.1)).filter(|piece| piece.len() > 1) {
            let outline = piece.iter().map(|edge| edge.0).chain(piece.iter().rev().map(|edge| edge.1));
            marks.push(Shape::Polygon(outline.collect(), color));
        }
    }
    for &(value, pen) in &panel.levels {
        let level = plot.bottom - y.offset(value);
        if !level.is_nan() {
            marks.push(Shape::Line(vec![(plot.left, level), (plot.right, level)], pen));
        }
    }
    for &(value, pen) in &panel.uprights {
        let at = plot.left + x.offset(value);
        marks.push(Shape::Line(vec![(at, plot.top), (at, plot.bottom)], pen));
    }
    // All curves thin together, so that none stands out. A faint one is a backdrop and does not count.
    let mut solid = panel.traces.iter().filter(|trace| trace.look.pen.color.opacity == 1.0);
    let has_noise = solid.any(|trace| is_noisy(trace.line.iter().map(|&(at, value)| place(at, value))));
    for trace in &panel.traces {
        let points: Vec<Position> = trace.line.iter().map(|&(at, value)| place(at, value)).collect();
        let pen = Pen { width: trace.look.pen.width * if has_noise { 0.6 } else { 1.0 }, ..trace.look.pen };
        for piece in points.split(is_gap) {
            match piece {
                [] => {}
                [alone] => marks.push(Shape::disc(*alone, 1.2 * trace.look.pen.width, trace.look.pen.color)),
                _ => marks.push(Shape::Line(thin_out(piece), pen)),
            }
        }
        if trace.look.markers {
            marks
                .extend(points.iter().filter(|point| !is_gap(point)).flat_map(|&at| marker(at, &trace.look)));
        }
    }

    if panel.x.range.is_some() || panel.y.range.is_some() {
        // A curve that lies on the edge keeps its full width.
        shapes.push(Shape::Clipped(Rect { top: plot.top - 1.0, bottom: plot.bottom + 1.0, ..plot }, marks));
    } else {
        shapes.append(&mut marks);
    }
}

/// Whether a curve would print as a solid block at full width.
fn is_noisy(points: impl Iterator<Item = Position>) -> bool {
    let mut points = points.filter(|point| !(point.0 + point.1).is_nan());
    let Some(first) = points.next() else { return false };
    let (mut last, mut count, mut up_and_down) = (first, 1, 0.0);
    for point in points {
        up_and_down += (point.1 - last.1).abs();
        (last, count) = (point, count + 1);
    }
    count > 50 && up_and_down > 6.0 * (last.0 - first.0)
}

pub fn marker(at: Position, look: &Look) -> [Shape; 2] {
    [Shape::disc(at, 2.7, Color::WHITE), Shape::disc(at, 2.1, look.pen.color)]
}

/// Keeps the first, lowest, highest and last point of each column of dots, which prints the same.
fn thin_out(points: &[Position]) -> Vec<Position> {
    let mut kept = Vec::new();
    for column in points.chunk_by(|a, b| (a.0 / DOT).floor() == (b.0 / DOT).floor()) {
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
    fn thinning_keeps_a_spike_and_both_ends() {
        let mut points: Vec<Position> = (0..100_000).map(|index| (index as f32 / 1000.0, 1.0)).collect();
        points[54_321].1 = 9.0;
        let kept = thin_out(&points);
        assert!(kept.len() < 2000);
        assert!([0, 54_321, 99_999].iter().all(|&index| kept.contains(&points[index])));
    }
}
