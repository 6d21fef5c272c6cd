//! What a page says first of each sweep among its runs.

use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value;

use super::html::Page;
use crate::output::Table;
use crate::runs::{RunLocation, shorten_paths};

/// A sweep as it stands now, in words for a reader.
pub struct SweepSummary {
    /// Its task and its size, each beside a label.
    pub facts: Vec<(&'static str, String)>,
    /// Names the winner, or says why there is none.
    pub verdict: String,
    /// What a reader must know before trusting the ranking.
    pub caveats: Vec<String>,
    pub ranking: Table,
    /// A GIF of the winner, since not every browser has a decoder for an MP4, and its caption.
    pub film: Option<(Vec<u8>, String)>,
    /// Whether the page holds every run that the sweep has begun.
    pub is_whole: bool,
    /// The ranking for programs, as an object.
    pub record: Value,
}

/// Sums up the sweep in a folder, given how many of its runs the page holds. It may add warnings.
pub type DescribeSweep<'a> = &'a dyn Fn(&Path, usize, &mut Vec<String>) -> Result<SweepSummary>;

/// A run is at `SWEEP/runs/POINT/SEED`, by its path as given or with its links followed.
fn sweep_of(run: &Path) -> Option<PathBuf> {
    let above = |run: PathBuf| {
        let folder = run.ancestors().nth(3).filter(|above| above.join("sweep.json").is_file())?;
        folder.canonicalize().ok()
    };
    std::path::absolute(run).ok().and_then(above).or_else(|| run.canonicalize().ok().and_then(above))
}

/// Returns their records, and a title if the page holds those sweeps whole and nothing else.
pub fn add_sweeps(
    page: &mut Page,
    locations: &[RunLocation],
    has_title: bool,
    describe: DescribeSweep,
    warnings: &mut Vec<String>,
) -> (Vec<Value>, Option<String>) {
    let of_runs = locations.iter().filter_map(|location| sweep_of(&location.path)).collect_vec();
    let counts = of_runs.iter().counts();
    let sweeps = of_runs.iter().unique().collect_vec();
    let mut names = sweeps.iter().map(|folder| folder.display().to_string()).collect_vec();
    shorten_paths(names.iter_mut().collect());
    let mut is_all = of_runs.len() == locations.len();
    let mut records = Vec::new();
    for (folder, name) in sweeps.iter().zip(&names) {
        let mut said = Vec::new();
        match describe(folder, counts[folder], &mut said) {
            Ok(mut sweep) => {
                is_all &= sweep.is_whole;
                if has_title || !is_all || sweeps.len() > 1 {
                    page.add_text("h2", &format!("Sweep {name}"));
                }
                add_sweep(page, name, &sweep, &mut said);
                sweep.record["name"] = name.clone().into();
                records.push(sweep.record);
            }
            Err(error) => said.push(format!("its ranking is left out: {error:#}")),
        }
        let inside = format!("{}/", folder.display());
        warnings.extend(said.iter().map(|warning| format!("sweep {name}: {}", warning.replace(&inside, ""))));
    }
    let title = is_all.then(|| match &names[..] {
        [name] => format!("Sweep {name}"),
        [first, second] => format!("Sweeps {first} and {second}"),
        _ => format!("{} sweeps", names.len()),
    });
    (records, title)
}

fn add_sweep(page: &mut Page, name: &str, sweep: &SweepSummary, said: &mut Vec<String>) {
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
    if let Some((gif, caption)) = &sweep.film {
        if page.has_room_for(gif.len() as u64) {
            let figure = page.embed(gif, caption);
            page.add(&figure);
        } else {
            said.push("the page has no room for its film; report on fewer sweeps".to_owned());
        }
    }
    page.add("</section>\n");
    page.add_section("h3", &format!("Ranking of {name}"), &sweep.ranking);
}
