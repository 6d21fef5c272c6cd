//! One HTML page about some runs, which needs no other file and runs no script.

mod html;
mod sweeps;
mod tables;
mod videos;

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value;
use zpolicy_files::write_atomically;

use crate::curves::Curves;
use crate::curves::options::{CurveOptions, FigureOptions, Smoothing};
use crate::output::{Table, check_not_input, check_output};
use crate::runs::{self, names, progress};
use html::Page;
pub use sweeps::{DescribeSweep, SweepSummary};

const USUAL_METRICS: [&str; 6] =
    ["score", "val_score", names::RETURN, "success", "val_return", "val_success"];

/// Writes the runs' sweeps, curves, scores, settings and videos to `out`, and returns a summary of them.
///
/// Without metrics in `options`, it shows any score, return and success, in training and in validation.
pub fn report(
    options: &CurveOptions,
    title: Option<&str>,
    out: &Path,
    describe_sweep: DescribeSweep,
    warnings: &mut Vec<String>,
) -> Result<Value> {
    check_output(out, &["html"])?;
    let locations = runs::discover(&options.paths, warnings)?;
    check_not_input(out, locations.iter().flat_map(|location| &location.files))?;
    // An offline run of an earlier release keeps its curve only against episodes.
    let has_episodes =
        options.metrics.is_empty() && locations.iter().all(|location| progress::is_ours(&location.path));
    let request = options.request(
        &locations,
        if has_episodes { names::EPISODES } else { names::STEPS },
        &USUAL_METRICS,
    );
    let curves = Curves::read(&locations, request, options, warnings)?;
    let figures = figures(&curves, warnings)?;

    let mut page = Page::default();
    let (sweeps, their_title) =
        sweeps::add_sweeps(&mut page, &locations, title.is_some(), describe_sweep, warnings);
    page.add_text("h2", "Curves");
    page.add(&figures);
    page.add_text("p class=\"note\"", &caption(&curves));
    let (differing, shared) = tables::settings(&curves.runs);
    page.add_section(
        "h2",
        if curves.count_unfinished() == 0 { "Final scores" } else { "Scores so far" },
        &scores(&curves),
    );
    page.add_section("h2", "Runs", &tables::summaries(&curves.runs, warnings));
    page.add_section("h2", "Evaluations", &tables::evaluations(&curves.runs, warnings));
    page.add_section("h2", "Settings that differ", &differing);
    if !shared.rows.is_empty() {
        page.add("<details><summary>Settings that all runs share</summary>\n");
        page.add_table(&shared);
        page.add("</details>\n");
    }
    videos::add_gallery(&mut page, &curves.runs, warnings);
    if !warnings.is_empty() {
        // The page is for sharing, so it does not say where the runs are kept.
        let above =
            options.paths.iter().filter_map(|path| path.parent()?.to_str().filter(|above| above.len() > 1));
        let hidden = |warning: &String| {
            above.clone().fold(warning.clone(), |text, above| text.replace(&format!("{above}/"), ""))
        };
        page.add_text("h2", "Warnings");
        page.add_list("warnings", &warnings.iter().map(hidden).collect_vec());
    }

    let mut summary = curves.summary();
    summary["videos"] = page.videos.len().into();
    summary["sweeps"] = sweeps.into();
    let title = title.or(their_title.as_deref()).unwrap_or(&curves.runs[0].name[0]);
    write_atomically(out, page.finish(title))?;
    Ok(summary)
}

/// Panels side by side would be too small to read in a narrow window, which gets them in one column.
fn figures(curves: &Curves, warnings: &mut Vec<String>) -> Result<String> {
    let mut figure = curves.figure(&FigureOptions::default(), warnings)?;
    let layouts = match figure.panels.len() {
        1 => vec![("curves", 1)],
        _ => vec![("curves wide", figure.columns), ("curves narrow", 1)],
    };
    let mut html = String::new();
    for (class, columns) in layouts {
        figure.columns = columns;
        let image = figure.draw()?;
        html += &format!(
            "<figure class=\"{class}\" style=\"max-width: {:.0}px\">{}</figure>\n",
            1.8 * image.width,
            image.svg()?
        );
    }
    Ok(html)
}

/// Says why these validation scores are not those of the other tables.
fn scores(curves: &Curves) -> Table {
    let mut table = curves.scores();
    let has_validation = curves.metrics.iter().any(|metric| metric.starts_with("val_"));
    if let Some(each) = tables::counts(&curves.runs, "train.validation_episodes").filter(|_| has_validation) {
        table.note += &format!(
            " Validation here is that of the curves, with {each} episodes to a point. Any ranking and the table \
             of runs have the validation that ends each run, and may differ."
        );
    }
    table
}

fn caption(curves: &Curves) -> String {
    let options = &curves.options;
    let smoothing = match options.smoothing {
        None => "Nothing is smoothed".to_owned(),
        Some(Smoothing::Window(points)) => format!("Each run is smoothed over up to {points} points"),
        Some(Smoothing::Exponential(weight)) => {
            format!("Each run is smoothed with a weight of up to {weight}")
        }
    };
    let lines = match curves.describe_intervals() {
        Some(band) => {
            format!("A line is the {} of a group's runs, and its band {band}", options.statistic.name())
        }
        None => "A line is one run, so there is no interval".to_owned(),
    };
    let [each, last] =
        ["train.validation_episodes", "eval.episodes"].map(|key| tables::counts(&curves.runs, key));
    let episodes = each.zip(last).map_or(String::new(), |(each, last)| {
        format!(
            " A point of validation has {each} episodes. The prior's level has {last}, and so has the last \
             point of a run that ended between validations."
        )
    });
    format!("{lines}. {smoothing}.{episodes}")
}
