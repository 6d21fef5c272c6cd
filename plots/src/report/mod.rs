//! One HTML page about some runs, which needs no other file and runs no script.

mod tables;
mod videos;

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use crate::curves::options::{CurveOptions, FigureOptions, Smoothing};
use crate::curves::{Curves, has_values};
use crate::output::escape::markup;
use crate::output::{check_not_input, check_output, write_atomically};
use crate::runs::{self, Request, RunLocation, names};

const USUAL_METRICS: [&str; 6] =
    ["score", "val_score", names::RETURN, "success", "val_return", "val_success"];

/// Writes the runs' curves, scores, settings and videos to `out`, and returns a summary of them.
///
/// Without metrics in `options`, it shows any score, return and success, in training and in validation.
pub fn report(
    options: &CurveOptions,
    title: Option<&str>,
    out: &Path,
    warnings: &mut Vec<String>,
) -> Result<Value> {
    check_output(out, &["html"])?;
    let locations = runs::discover(&options.paths, warnings)?;
    check_not_input(out, locations.iter().flat_map(RunLocation::files))?;
    let curves = read_curves(&locations, options, warnings)?;
    let figure = curves.figure(&FigureOptions::default(), warnings)?.draw()?;
    let (gallery, video_count) = videos::gallery(&curves.runs, warnings);

    let mut body = format!(
        "<h2>Curves</h2>\n<figure class=\"curves\" style=\"max-width: {:.0}px\">{}</figure>\n\
         <p class=\"note\">{}</p>\n<h2>Final scores</h2>\n{}",
        1.8 * figure.width,
        figure.svg()?,
        caption(&curves),
        curves.scores().html()
    );
    let (differing, shared) = tables::settings(&curves.runs);
    for (heading, table) in [
        ("Test scores of the sweep", tables::sweep(&curves.runs, warnings)),
        ("Runs", tables::summaries(&curves.runs, warnings)),
        ("Evaluations", tables::evaluations(&curves.runs, warnings)),
        ("Settings that differ", differing),
    ] {
        if !table.rows.is_empty() {
            body += &format!("<h2>{heading}</h2>\n{}", table.html());
        }
    }
    if !shared.rows.is_empty() {
        body += &format!(
            "<details><summary>Settings that all runs share</summary>\n{}</details>\n",
            shared.html()
        );
    }
    if video_count > 0 {
        body += &format!("<h2>Videos</h2>\n{gallery}");
    }
    if !warnings.is_empty() {
        // The page is for sharing, so it does not say where the runs are kept.
        let above =
            options.paths.iter().filter_map(|path| path.parent()?.to_str().filter(|above| above.len() > 1));
        let hidden = |warning: &String| {
            above.clone().fold(warning.clone(), |text, above| text.replace(&format!("{above}/"), ""))
        };
        let items: String =
            warnings.iter().map(|warning| format!("<li>{}</li>\n", markup(&hidden(warning)))).collect();
        body += &format!("<h2>Warnings</h2>\n<ul>\n{items}</ul>\n");
    }

    let title = markup(title.unwrap_or(&curves.runs[0].0.name[0]));
    let page = format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>{title}</title>\n\
         <style>\n{}</style>\n</head>\n<body>\n<h1>{title}</h1>\n{body}</body>\n</html>\n",
        include_str!("page.css")
    );
    write_atomically(out, page.as_bytes())?;
    let mut summary = curves.summary();
    summary["videos"] = video_count.into();
    Ok(summary)
}

fn read_curves(
    locations: &[RunLocation],
    options: &CurveOptions,
    warnings: &mut Vec<String>,
) -> Result<Curves> {
    if options.metrics.is_empty() {
        let x = options.x.as_deref().unwrap_or(names::STEPS);
        let (mut metrics, mut said) = (USUAL_METRICS.map(str::to_owned).to_vec(), Vec::new());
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
