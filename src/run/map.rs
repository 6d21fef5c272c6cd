//! Draws a map of landmarks, over the first two numbers of the goal.

use std::path::Path;

use anyhow::{Result, ensure};
use itertools::Itertools;
use zpolicy_downstream::Map;
use zpolicy_plots::{Mark, MarkStyle, Plot, write_plot};
use zpolicy_sim::{Placement, Split, Task};

/// It also shows the shortest path in the first `val` episode.
pub fn draw_map(map: &Map, task: &Task, path: &Path) -> Result<()> {
    ensure!(!map.landmarks.is_empty(), "the map has no landmarks yet. Train for longer");
    let mut environment = task.environment()?;
    let mut start = Vec::new();
    environment.reset(Placement { split: Split::Val, episode: 0 })?;
    environment.observe(&mut start);
    let place = |goal: &[f32]| (f64::from(goal[0]), goal.get(1).map_or(0.0, |&y| f64::from(y)));
    let at = |landmark: usize| place(&map.landmarks[landmark]);
    let edges = |links: &mut dyn Iterator<Item = [usize; 2]>| {
        Mark::Line(links.flat_map(|[from, to]| [at(from), at(to), (at(to).0, f64::NAN)]).collect())
    };
    let here = map.space.achieved(&start);
    let goal = map.space.desired(&start);
    let [from, to] = [here, goal].map(|goal| map.nearest(goal).map_or(0, |(landmark, _)| landmark));
    let routes = map.routes(to, &[]);
    let places = Vec::from_iter((0..map.landmarks.len()).map(at));
    let route = std::iter::successors(Some(from), |&landmark| routes.next[landmark]).map(at).collect();
    let span = |axis: fn(&(f64, f64)) -> f64| {
        places.iter().map(axis).minmax().into_option().map_or(0.0, |(low, high)| high - low)
    };
    let aspect = (span(|place| place.1) / span(|place| place.0).max(1e-9)).clamp(0.3, 1.5) as f32;
    let ring = |centre: &[f32]| {
        let (x, y) = place(centre);
        let radius = f64::from(map.space.test.within);
        let angles = (0..=32).map(|step| f64::from(step) * std::f64::consts::TAU / 32.0);
        Mark::Line(angles.map(|angle| (x + radius * angle.cos(), y + radius * angle.sin())).collect())
    };
    let layers = [
        ("Walked", edges(&mut map.walked()), MarkStyle::Series(10)),
        ("Shortcut", edges(&mut map.shortcuts()), MarkStyle::Series(2)),
        ("Dropped", edges(&mut map.dropped()), MarkStyle::Series(11)),
        ("Landmark", Mark::Dots(places), MarkStyle::Series(0)),
        ("Shortest path", Mark::Line(route), MarkStyle::Ramp(0)),
        ("Start", ring(here), MarkStyle::Series(14)),
        ("Goal", ring(goal), MarkStyle::Series(1)),
    ];
    let labels = layers.each_ref().map(|layer| layer.0);
    let gap = if map.space.meets(&map.landmarks[to], goal) { "" } else { ", none of them at the goal" };
    let mut names =
        map.space.achieved.clone().filter_map(|column| task.spec().observation_names().nth(column).cloned());
    let plot = Plot {
        title: format!("{} landmarks{gap}", map.landmarks.len()),
        x_label: names.next().unwrap_or_default(),
        y_label: names.next().unwrap_or_default(),
        least_span: 0.0,
        marks: layers.into_iter().map(|(_, mark, style)| (mark, style)).collect(),
    };
    write_plot(path, plot, &labels, aspect)
}
