//! How a policy does on held-out demonstrations, in words and as a figure.

use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;
use zpolicy_files::counted;
use zpolicy_plots::{Mark, MarkStyle, Plot, Section, write_chart};
use zpolicy_skills::{Forecast, Skills};

pub const FIGURE: &str = "actions.png";
/// The figure shows this many actions at most: those that move the most.
const SHOWN_ACTIONS: usize = 12;
const COLUMNS: usize = 3;
/// The curve's axis goes on past the last step, or the mark of the last weights would lie on its border.
const ROOM: f64 = 1.03;
const RECORDED: MarkStyle = MarkStyle::Backdrop(0);
const FORETOLD: MarkStyle = MarkStyle::Series(1);

pub fn in_words(forecast: &Forecast, seconds: f64) -> String {
    format!(
        "off by {:.4}, and {:.4} by repeating the last action: root mean squares in the data's units, over {seconds:.1} s ahead in {}",
        forecast.error,
        forecast.hold_error,
        counted(forecast.episodes, "held-out episode")
    )
}

/// Draws the segments that are foretold along a held-out episode, over its recorded actions.
pub fn draw(skills: &Skills, forecast: &Forecast, path: &Path) -> Result<()> {
    let description = &skills.description;
    let width = description.columns.len();
    let length = description.architecture.length;
    let stretch = skills.held_out().into_iter().next().context("nothing is held out")?;
    let rows = stretch.poses.len() / width;
    let starts = (0..rows).step_by(description.architecture.stride()).collect_vec();
    let context = |&row: &usize| &stretch.before[row * description.context()..][..description.context()];
    let foretold = skills.forecast(&starts.iter().flat_map(context).copied().collect_vec())?;
    let line = |poses: &[f32], column: usize, first: usize| {
        let values = (first..rows).zip(poses.chunks(width));
        Mark::Line(
            values.map(|(row, pose)| (row as f64 / description.rate_hz, f64::from(pose[column]))).collect(),
        )
    };
    let plot = |column: usize| {
        let segments = starts.iter().zip(foretold.chunks(length * width));
        let segments = segments.map(|(&start, segment)| (line(segment, column, start), FORETOLD));
        Plot {
            title: description.recorded_name(&description.columns[column].name).to_owned(),
            x_label: "Seconds".into(),
            marks: [(line(&stretch.poses, column, 0), RECORDED)].into_iter().chain(segments).collect(),
            ..Plot::default()
        }
    };
    let moving = (0..width).sorted_by(|&a, &b| forecast.by_column[b][1].total_cmp(&forecast.by_column[a][1]));
    let which = if width > SHOWN_ACTIONS {
        format!("The {SHOWN_ACTIONS} actions that move the most")
    } else {
        "Actions".into()
    };
    let mut sections = vec![Section {
        heading: format!("{which} in a held-out episode, in the data's units"),
        plots: moving.take(SHOWN_ACTIONS).sorted().map(plot).collect(),
        columns: COLUMNS.min(width),
        legend: vec![("Recorded".into(), RECORDED), ("Predicted from each observation".into(), FORETOLD)],
    }];
    if let Some((kept, last)) = forecast.kept_step.zip(forecast.checks.last()) {
        let marks = vec![
            (
                Mark::Line(vec![(0.0, forecast.hold_error), (ROOM * last[0], forecast.hold_error)]),
                MarkStyle::Series(2),
            ),
            (Mark::Line(forecast.checks.iter().map(|&[step, error]| (step, error)).collect()), FORETOLD),
            (Mark::VerticalLine(kept as f64), MarkStyle::Guide),
        ];
        sections.push(Section {
            heading: "The error on all held-out episodes".into(),
            plots: vec![Plot { x_label: "Gradient steps".into(), marks, ..Plot::default() }],
            columns: 1,
            legend: vec![
                ("The policy".into(), FORETOLD),
                ("Repeating the last action".into(), MarkStyle::Series(2)),
                ("The weights that were kept".into(), MarkStyle::Guide),
            ],
        });
    }
    write_chart(path, sections)
}
