//! A run's own `curve.png`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use plotters::style::Color;

use crate::curves::options::Smoothing;
use crate::curves::smooth;
use crate::figure::{Axis, Figure, Panel, Trace, TraceStyle};
use crate::output::{METRICS_FILE, check_output, write_atomically};
use crate::render::style::{DARK_GREY, LineStyle, PRIOR_LABEL, curve_line, prior_line};
use crate::runs::metrics::{MetricsReader, add_last_validation, prior_level};

/// Draws the task's score, or else the return, and success against environment steps, in training and on
/// validation episodes.
pub fn draw_run_curve(run: &Path, out: &Path) -> Result<()> {
    check_output(out, &["png"])?;
    let path = run.join(METRICS_FILE);
    ensure!(path.is_file(), "cannot read {}", path.display());
    let read_against = |x: &str, name: &str| -> Result<Vec<(f64, f64)>> {
        let mut saved = MetricsReader::open(&path)?;
        let mut points = Vec::new();
        if let (Some(x), Some(y)) = (saved.column(x), saved.column(name)) {
            while let Some(row) = saved.next_row()? {
                points.extend(row[x].zip(row[y]));
            }
        }
        Ok(points)
    };
    // A run that learns offline takes no steps.
    let counts = read_against("episodes", "env_steps")?;
    let is_offline = |&(episodes, steps): &(f64, f64)| episodes > 0.0 && steps == 0.0;
    let is_all_offline = counts.last().is_some_and(is_offline);
    let (column, axis, x_label) = match counts.iter().any(is_offline) {
        true if is_all_offline => ("episodes", "episodes", "Offline training, in episodes"),
        true => ("episodes", "episodes", "Episodes, offline and then online"),
        _ => ("env_steps", "steps", "Environment steps"),
    };
    let read = |name: &str| read_against(column, name);
    let training = TraceStyle::line(curve_line(0));
    let faint = TraceStyle::line(LineStyle::solid(training.line.color.mix(0.25), 0.6));
    let validation = TraceStyle { markers: true, ..TraceStyle::line(curve_line(1)) };
    let mut panels = Vec::new();
    let has_score = MetricsReader::open(&path)?.column("val_score").is_some();
    let first = if has_score { ("score", "Score", vec![]) } else { ("return", "Return", vec![]) };
    for (name, label, includes) in [first, ("success", "Success rate", vec![0.0, 1.0])] {
        let sampled = read(name).with_context(|| format!("cannot read {}", path.display()))?;
        if name == "success" && sampled.is_empty() && read("val_success")?.is_empty() {
            continue;
        }
        let mut smoothed = sampled.clone();
        smooth(&mut smoothed, Smoothing::Window(sampled.len() / 50 * 2 + 1));
        let mut validated = read(&format!("val_{name}"))?;
        add_last_validation(run, axis, &format!("val_{name}"), &mut validated);
        let lines = [(sampled, faint), (smoothed, training), (validated, validation)];
        panels.push(Panel {
            x: Axis { label: x_label.to_owned(), ..Axis::default() },
            y: Axis { label: label.to_owned(), includes, ..Axis::default() },
            traces: lines
                .into_iter()
                .map(|(line, style)| Trace { line: line.into(), band: Vec::new(), style })
                .collect(),
            levels: Vec::from_iter(prior_level(run, name).map(|level| (level, prior_line(DARK_GREY)))),
            ..Panel::default()
        });
    }
    let mut legend = Vec::from_iter((!is_all_offline).then(|| ("Training, sampled".to_owned(), training)));
    legend.push(("Validation, greedy".to_owned(), validation));
    if panels.iter().any(|panel| !panel.levels.is_empty()) {
        legend.push((PRIOR_LABEL.to_owned(), TraceStyle::line(prior_line(DARK_GREY))));
    }
    let figure = Figure { title: None, panels, columns: 2, legend, size: None };
    write_atomically(out, &figure.draw()?.png(216.0)?)
}
