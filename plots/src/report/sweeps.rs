//! What a page says first of each sweep among its runs.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::html::Page;
use super::videos::picture;
use crate::output::Table;
use crate::render::Frame;
use crate::runs::{RunLocation, shorten_paths};
use crate::video::encode_gif;

/// A sweep as it stands now, in words for a reader.
pub struct SweepSummary {
    /// Its task and its size, each beside a label.
    pub facts: Vec<(&'static str, String)>,
    /// Names the winner, or says why there is none.
    pub verdict: String,
    /// What a reader must know before trusting the ranking.
    pub caveats: Vec<String>,
    pub ranking: Table,
    pub film: Option<WinnerFilm>,
    /// Whether the page holds every run that the sweep has begun.
    pub is_whole: bool,
    /// The ranking for programs, as an object.
    pub record: Value,
}

pub struct WinnerFilm {
    pub frames: Vec<Frame>,
    pub frames_per_second: f64,
    pub caption: String,
}

/// Sums up the sweep in a folder, given how many of its runs the page holds. It may add warnings.
pub type DescribeSweep<'a> = &'a dyn Fn(&Path, usize, &mut Vec<String>) -> Result<SweepSummary>;

/// What the rest of the page needs to know of the sweeps at its top.
#[derive(Default)]
pub struct Opening {
    /// Their names, if the page holds those sweeps whole and nothing else.
    pub title: Option<String>,
    pub records: Vec<Value>,
    pub films: usize,
    pub film_bytes: u64,
}

/// A run is at `SWEEP/runs/POINT/SEED`, by its path as given or with its links followed.
fn sweep_of(run: &Path) -> Option<PathBuf> {
    let above = |run: PathBuf| {
        let folder = run.ancestors().nth(3).filter(|above| above.join("sweep.json").is_file())?;
        folder.canonicalize().ok()
    };
    std::path::absolute(run).ok().and_then(above).or_else(|| run.canonicalize().ok().and_then(above))
}

/// Each sweep's folder, and how many of the locations are its runs.
fn find(locations: &[RunLocation]) -> Vec<(PathBuf, usize)> {
    let mut sweeps: Vec<(PathBuf, usize)> = Vec::new();
    for folder in locations.iter().filter_map(|location| sweep_of(&location.path)) {
        match sweeps.iter_mut().find(|(known, _)| *known == folder) {
            Some((_, count)) => *count += 1,
            None => sweeps.push((folder, 1)),
        }
    }
    sweeps
}

pub fn add_sweeps(
    page: &mut Page,
    locations: &[RunLocation],
    has_title: bool,
    describe: DescribeSweep,
    warnings: &mut Vec<String>,
) -> Opening {
    let sweeps = find(locations);
    let mut names = Vec::from_iter(sweeps.iter().map(|(folder, _)| folder.display().to_string()));
    shorten_paths(names.iter_mut().collect());
    let mut is_all = sweeps.iter().map(|(_, count)| count).sum::<usize>() == locations.len();
    let mut opening = Opening::default();
    for ((folder, count), name) in sweeps.iter().zip(&names) {
        let mut said = Vec::new();
        match describe(folder, *count, &mut said) {
            Ok(sweep) => {
                is_all &= sweep.is_whole;
                if has_title || !is_all || sweeps.len() > 1 {
                    page.add_text("h2", &format!("Sweep {name}"));
                }
                add_sweep(page, name, sweep, &mut opening, &mut said);
            }
            Err(error) => said.push(format!("its ranking is left out: {error:#}")),
        }
        let inside = format!("{}/", folder.display());
        warnings.extend(said.iter().map(|warning| format!("sweep {name}: {}", warning.replace(&inside, ""))));
    }
    opening.title = is_all.then(|| match &names[..] {
        [name] => format!("Sweep {name}"),
        [first, second] => format!("Sweeps {first} and {second}"),
        _ => format!("{} sweeps", names.len()),
    });
    opening
}

fn add_sweep(
    page: &mut Page,
    name: &str,
    sweep: SweepSummary,
    opening: &mut Opening,
    said: &mut Vec<String>,
) {
    page.add("<section class=\"opening\">\n<div>\n");
    page.add_text("p class=\"verdict\"", &sweep.verdict);
    page.add("<dl>\n");
    for (label, text) in &sweep.facts {
        page.add_text("dt", label);
        page.add_text("dd", text);
    }
    page.add("</dl>\n");
    page.add_list("caveats", &sweep.caveats);
    page.add("</div>\n");
    if let Some(film) = sweep.film {
        // Not every browser has a decoder for an MP4.
        match encode_gif(&film.frames, film.frames_per_second) {
            Ok(gif) if super::videos::fits(opening.film_bytes + gif.len() as u64) => {
                page.add(&picture(&gif, &film.caption));
                opening.films += 1;
                opening.film_bytes += gif.len() as u64;
            }
            Ok(_) => said.push("the page has no room for its film; report on fewer sweeps".to_owned()),
            Err(error) => said.push(format!("its film is left out: {error:#}")),
        }
    }
    page.add("</section>\n");
    if !sweep.ranking.rows.is_empty() {
        page.add_text("h3", &format!("Ranking of {name}"));
        page.add_table(&sweep.ranking);
    }
    let mut record = sweep.record;
    record["name"] = name.into();
    opening.records.push(record);
}
