//! One HTML page about some runs, which needs no other file and runs no script.

mod html;
mod sweeps;
mod tables;
mod videos;

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use crate::curves::options::{CurveOptions, FigureOptions, Smoothing};
use crate::curves::{Curves, has_values};
use crate::output::{Table, check_not_input, check_output, write_atomically};
use crate::runs::{self, Request, RunLocation, names, progress};
use html::Page;
pub use sweeps::{DescribeSweep, SweepSummary, WinnerFilm};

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
    check_not_input(out, locations.iter().flat_map(RunLocation::files))?;
    let curves = read_curves(&locations, options, warnings)?;
    let figures = figures(&curves, warnings)?;

    let mut page = Page::default();
    let opening = sweeps::add_sweeps(&mut page, &locations, title.is_some(), describe_sweep, warnings);
    page.add_text("h2", "Curves");
    page.add(&figures);
    page.add_text("p class=\"note\"", &caption(&curves));
    let (differing, shared) = tables::settings(&curves.runs);
    for (heading, table) in [
        (if curves.count_unfinished() == 0 { "Final scores" } else { "Scores so far" }, scores(&curves)),
        ("Runs", tables::summaries(&curves.runs, warnings)),
        ("Evaluations", tables::evaluations(&curves.runs, warnings)),
        ("Settings that differ", differing),
    ] {
        if !table.rows.is_empty() {
            page.add_text("h2", heading);
            page.add_table(&table);
        }
    }
    if !shared.rows.is_empty() {
        page.add("<details><summary>Settings that all runs share</summary>\n");
        page.add_table(&shared);
        page.add("</details>\n");
    }
    let (gallery, video_count) = videos::gallery(&curves.runs, opening.film_bytes, warnings);
    if video_count > 0 {
        page.add_text("h2", "Videos");
        page.add(&gallery);
    }
    if !warnings.is_empty() {
        // The page is for sharing, so it does not say where the runs are kept.
        let above =
            options.paths.iter().filter_map(|path| path.parent()?.to_str().filter(|above| above.len() > 1));
        let hidden = |warning: &String| {
            above.clone().fold(warning.clone(), |text, above| text.replace(&format!("{above}/"), ""))
        };
        page.add_text("h2", "Warnings");
        page.add_list("warnings", &Vec::from_iter(warnings.iter().map(hidden)));
    }

    let title = title.or(opening.title.as_deref()).unwrap_or(&curves.runs[0].0.name[0]);
    write_atomically(out, page.finish(title).as_bytes())?;
    let mut summary = curves.summary();
    summary["videos"] = (video_count + opening.films).into();
    summary["sweeps"] = opening.records.into();
    Ok(summary)
}

/// Panels side by side would be too small to read in a narrow window, which gets them in one column.
fn figures(curves: &Curves, warnings: &mut Vec<String>) -> Result<String> {
    let mut figure = curves.figure(&FigureOptions::default(), warnings)?;
    let layouts = if figure.panels.len() > 1 {
        vec![("curves wide", figure.columns), ("curves narrow", 1)]
    } else {
        vec![("curves", 1)]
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

fn read_curves(
    locations: &[RunLocation],
    options: &CurveOptions,
    warnings: &mut Vec<String>,
) -> Result<Curves> {
    if options.metrics.is_empty() {
        // Against steps, an offline run would be one point: the mean of all its validations.
        let paths = || locations.iter().map(|location| &*location.path);
        let by_episodes = paths().all(progress::is_ours) && paths().any(progress::is_offline);
        let x = options.x.as_deref().unwrap_or(if by_episodes { names::EPISODES } else { names::STEPS });
        let mut metrics = USUAL_METRICS.map(str::to_owned).to_vec();
        let mut said = Vec::new();
        let mut runs = runs::load(locations, Request { x, metrics: &metrics }, &mut said)?;
        for index in (0..metrics.len()).rev() {
            if !runs.iter().any(|run| has_values(&run.series[index])) {
                metrics.remove(index);
                runs.iter_mut().for_each(|run| drop(run.series.remove(index)));
            }
        }
        if !metrics.is_empty() {
            warnings.append(&mut said);
            return Curves::combine(runs, x.to_owned(), metrics, options, warnings);
        }
    }
    Curves::read(locations, options, warnings)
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
