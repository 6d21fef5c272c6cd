//! A run's own `curve.png`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use plotters::style::Color;
use zpolicy_files::cannot_read;

use crate::curves::options::Smoothing;
use crate::curves::smooth;
use crate::figure::layout::Figure;
use crate::figure::{Axis, Panel, Trace, TraceStyle};
use crate::output::METRICS_FILE;
use crate::render::style::{DARK_GREY, LineStyle, PRIOR_LABEL, curve_line, prior_line};
use crate::runs::names;
use crate::runs::progress::{self, add_last_validation, prior_level};
use crate::runs::saved::{MetricsReader, STEP_COLUMN, cells};

/// Draws the task's score, or else the return, and success against environment steps, in training and on
/// validation episodes.
pub fn draw_run_curve(run: &Path, out: &Path) -> Result<()> {
    let path = run.join(METRICS_FILE);
    ensure!(path.is_file(), cannot_read(&path));
    let mut saved = MetricsReader::open(&path)?;
    saved.try_for_each(|row| row.map(drop)).with_context(|| cannot_read(&path))?;
    let read =
        |x, name: &str| cells(run, [x, name]).filter_map(|[x, y]| Some((x.unwrap_or(0.0), y?))).collect_vec();
    // Earlier releases counted offline training in episodes, which took no steps.
    let has_offline_episodes =
        read(names::EPISODES, STEP_COLUMN).iter().any(|&(episodes, steps)| episodes > 0.0 && steps == 0.0);
    let axis = progress::axis(run);
    let (x, x_label) = match axis {
        names::OFFLINE_STEPS => (axis, "Offline gradient steps"),
        names::EPISODES => (axis, "Offline training, in episodes"),
        _ if has_offline_episodes => (names::EPISODES, "Episodes, offline and then online"),
        _ => (STEP_COLUMN, "Environment steps"),
    };
    let training = curve_line(0);
    let faint = LineStyle::solid(training.color.mix(0.25), 0.6);
    let validation = TraceStyle { markers: true, ..curve_line(1).into() };
    let mut panels = Vec::new();
    let mut was_validated = false;
    let first = if saved.column("val_score").is_some() { "score" } else { "return" };
    for (name, includes) in [(first, vec![]), ("success", vec![0.0, 1.0])] {
        let validated_name = format!("val_{name}");
        let sampled = read(x, name);
        let mut validated = read(x, &validated_name);
        if name == "success" && sampled.is_empty() && validated.is_empty() {
            continue;
        }
        let mut smoothed = sampled.clone();
        smooth(Smoothing::Window(sampled.len() / 50 * 2 + 1), &mut smoothed);
        add_last_validation(run, x, &validated_name, &mut validated);
        was_validated |= !validated.is_empty();
        panels.push(Panel {
            x: Axis { label: x_label.to_owned(), ..Axis::default() },
            y: Axis { label: names::label(name), includes, ..Axis::default() },
            traces: vec![
                Trace::new(sampled, faint.into()),
                Trace::new(smoothed, training.into()),
                Trace::new(validated, validation),
            ],
            levels: Vec::from_iter(prior_level(run, name).map(|level| (level, prior_line(DARK_GREY)))),
            ..Panel::default()
        });
    }
    let mut legend =
        Vec::from_iter((axis == names::STEPS).then(|| ("Training, sampled".to_owned(), training.into())));
    legend.extend(was_validated.then(|| ("Validation, greedy".to_owned(), validation)));
    if panels.iter().any(|panel| !panel.levels.is_empty()) {
        legend.push((PRIOR_LABEL.to_owned(), prior_line(DARK_GREY).into()));
    }
    Figure { panels, columns: 2, legend, ..Figure::default() }.draw()?.write(out)
}
