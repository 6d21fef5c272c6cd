//! A run's own `curve.png`.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::curves::smooth;
use crate::figure::style::{PRIOR_LABEL, SOFT_INK, curve_pen, prior_pen};
use crate::figure::{Axis, Figure, Look, Panel, Trace};
use crate::metrics::{METRICS_FILE, SavedRows, prior_level};
use crate::options::Smoothing;
use crate::output::{check_output, write_atomically};
use crate::scene::{Pen, raster};

/// Draws the task's score, or else the return, and success against environment steps, in training and on validation episodes.
pub fn draw_run_curve(run: &Path, out: &Path) -> Result<()> {
    check_output(out, &["png"])?;
    let path = run.join(METRICS_FILE);
    ensure!(path.is_file(), "cannot read {}", path.display());
    let read = |name: &str| -> Result<Vec<(f64, f64)>> {
        let mut saved = SavedRows::open(&path)?;
        let mut points = Vec::new();
        if let (Some(x), Some(y)) = (saved.column("env_steps"), saved.column(name)) {
            while let Some(row) = saved.next_row()? {
                points.extend(row[x].zip(row[y]));
            }
        }
        Ok(points)
    };
    let training = Look::line(curve_pen(0));
    let faint = Look::line(Pen::solid(training.pen.color.faded(0.25), 0.6));
    let validation = Look { markers: true, ..Look::line(curve_pen(1)) };
    let mut panels = Vec::new();
    let has_score = SavedRows::open(&path)?.column("val_score").is_some();
    let first = if has_score { ("score", "Score", vec![]) } else { ("return", "Return", vec![]) };
    for (name, label, includes) in [first, ("success", "Success rate", vec![0.0, 1.0])] {
        let sampled = read(name).with_context(|| format!("cannot read {}", path.display()))?;
        if name == "success" && sampled.is_empty() && read("val_success")?.is_empty() {
            continue;
        }
        let mut smoothed = sampled.clone();
        smooth(&mut smoothed, Smoothing::Window(sampled.len() / 50 * 2 + 1));
        let mut validated = read(&format!("val_{name}"))?;
        crate::metrics::add_last_validation(run, "steps", &format!("val_{name}"), &mut validated);
        let lines = [(sampled, faint), (smoothed, training), (validated, validation)];
        panels.push(Panel {
            x: Axis { label: "Environment steps".to_owned(), ..Axis::default() },
            y: Axis { label: label.to_owned(), includes, ..Axis::default() },
            traces: lines
                .into_iter()
                .map(|(line, look)| Trace { line: line.into(), band: Vec::new(), look })
                .collect(),
            levels: Vec::from_iter(prior_level(run, name).map(|level| (level, prior_pen(SOFT_INK)))),
            ..Panel::default()
        });
    }
    let mut legend =
        vec![("Training, sampled".to_owned(), training), ("Validation, greedy".to_owned(), validation)];
    if panels.iter().any(|panel| !panel.levels.is_empty()) {
        legend.push((PRIOR_LABEL.to_owned(), Look::line(prior_pen(SOFT_INK))));
    }
    let figure = Figure { title: None, panels, columns: 2, legend, size: None };
    write_atomically(out, &raster::png(&figure.scene()?, 216.0)?)
}
