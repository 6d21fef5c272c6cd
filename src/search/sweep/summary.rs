//! A sweep as a report opens with it: its task, its winner with a film, and its ranking.

use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;
use zpolicy_downstream::{Draws, PolicyAgent, Rollouts};
use zpolicy_files::counted;
use zpolicy_kernels::Device;
use zpolicy_plots::{SweepSummary, Table, encode_gif, short_name};
use zpolicy_sim::{Placement, Split};

use super::ranking::{Ranking, Row};
use super::tables::setting_text;
use super::{FORMAT, Sweep};
use crate::config::{Config, lay_over};
use crate::run::{DEFAULT_SIZE, Film, Trained, last_on_exact};
use crate::search::paths::without_folders;
use crate::search::plan_folder::PlanFolder;

/// Sums up the sweep in `folder` for a page that holds `shown` of its runs. It writes nothing there.
pub fn summarise(
    folder: &Path,
    shown: usize,
    films: bool,
    warnings: &mut Vec<String>,
) -> Result<SweepSummary> {
    let folder = PlanFolder::new(folder, FORMAT)?;
    let sweep = Sweep { plan: folder.read()?.context("there is no plan")?, folder };
    let ranking = sweep.ranking();
    let table = with_plain_titles(&ranking);

    let mut caveats = ranking.caveats();
    if leads_within_noise(&ranking) {
        caveats.push(
            "On test, the intervals of the first two points overlap, so the lead may be chance.".to_owned(),
        );
    }
    let begun = (0..ranking.runs).filter(|&job| sweep.run_folder(job).file("metrics.csv").is_file()).count();
    let is_whole = shown >= begun;
    if !is_whole {
        caveats.push(format!(
            "The ranking is of the whole sweep. The rest of the page has {shown} of its runs."
        ));
    }

    let mut facts = vec![("Task", sweep.tasks())];
    if leaders(&ranking).len() == 1 {
        facts.push(("Validation", first_results(&table, "Validation ")));
        facts.push(("Test", first_results(&table, "Test ")));
    }
    let size =
        format!("{} × {}", counted(sweep.plan.points.len(), "point"), counted(sweep.plan.seeds, "seed"));
    facts.push(("Runs", format!("{} of {} finished ({size})", ranking.finished, ranking.runs)));

    let film = ranking.points.first().filter(|_| films && is_whole).and_then(|winner| {
        let film = sweep.film(winner);
        film.map_err(|error| warnings.push(format!("its film is left out: {error:#}"))).ok()?
    });
    Ok(SweepSummary {
        facts,
        verdict: verdict(&ranking),
        caveats,
        ranking: table,
        film,
        is_whole,
        record: serde_json::to_value(&ranking)?,
    })
}

fn words(row: &Row) -> String {
    row.settings.0.iter().map(|(key, value)| format!("{key}={}", setting_text(key, value))).join(", ")
}

fn leaders(ranking: &Ranking) -> &[Row] {
    &ranking.points[..ranking.points.partition_point(|row| row.rank == 1)]
}

fn verdict(ranking: &Ranking) -> String {
    let is_over = ranking.finished == ranking.runs;
    match leaders(ranking) {
        [] => "No winner yet: no run has finished".to_owned(),
        [only] if only.settings.0.is_empty() => "One point, so nothing is compared".to_owned(),
        [winner] if is_over => format!("Winner: {}", words(winner)),
        [leader] => format!("Leading so far: {}", words(leader)),
        tied if is_over => format!("No single winner: {} points share first place", tied.len()),
        tied => format!("No winner yet: {} points share first place so far", tied.len()),
    }
}

/// Looks at the first quantity that tells the first two points apart on `val`.
fn leads_within_noise(ranking: &Ranking) -> bool {
    let [first, second, ..] = &ranking.points[..] else { return false };
    let overlap = || {
        let quantity =
            ranking.deciding().into_iter().find(|&quantity| first.val(quantity) != second.val(quantity))?;
        let [low, _] = first.test(quantity)?.interval?;
        let [_, high] = second.test(quantity)?.interval?;
        Some(low <= high)
    };
    second.rank > 1 && overlap().unwrap_or(false)
}

fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// Turns `learner.learning_rate` into "Learning rate", and `learner.name` into "Learner".
fn with_plain_titles(ranking: &Ranking) -> Table {
    let mut table = ranking.for_reading();
    let titles = table.header.clone();
    for title in &mut table.header {
        let is_clear = titles.iter().filter(|other| short_name(other) == short_name(title)).count() == 1;
        let words = if is_clear { short_name(title) } else { &**title };
        *title = capitalised(&words.replace("val ", "validation ").replace(['.', '_'], " "));
    }
    let numbers = table.rows.iter_mut().flat_map(|row| &mut row[table.name_columns..]);
    numbers.for_each(|cell| *cell = cell.replace('-', "−"));
    table
}

/// The first row's results whose titles begin with `start`, as in `success 0.90, return 2.51`.
fn first_results(table: &Table, start: &str) -> String {
    let cells =
        table.header.iter().zip(&table.rows[0]).skip(table.name_columns).filter(|(_, cell)| !cell.is_empty());
    let mut named = cells.filter_map(|(title, cell)| Some(format!("{} {cell}", title.strip_prefix(start)?)));
    // An interval must not break over two lines.
    named.join(", ").replace(" to ", "\u{a0}to\u{a0}")
}

impl Sweep {
    /// The different tasks of its points.
    fn tasks(&self) -> String {
        let only_task = |point| lay_over(self.plan.base.clone(), point).only(|key| key.name == "task.name");
        let usual = Config::default().task.name;
        let points = without_folders(self.plan.points.iter().map(only_task).collect());
        points
            .iter()
            .map(|point| point.0.get("task.name").and_then(|name| name.as_str()).unwrap_or(&usual))
            .unique()
            .join(", ")
    }

    /// Films the first test episode of the point's first finished seed, so that nothing is picked for its looks.
    /// `None` if the task cannot be drawn, and otherwise a GIF and its caption.
    fn film(&self, row: &Row) -> Result<Option<(Vec<u8>, String)>> {
        let job = row.jobs[0].0;
        let Trained { task, hierarchy, .. } = &last_on_exact(&self.run_folder(job).0, &Device::Cpu)?;
        if !task.can().render {
            return Ok(None);
        }

        let placement = Placement { split: Split::Test, episode: 0 };
        let episodes =
            Rollouts::traced(task).run(&mut PolicyAgent::new(hierarchy, Draws::Greedy), &[placement])?;
        let episode = &episodes[0];
        let ending = match (episode.is_unjudged, episode.success) {
            (true, _) => "",
            (false, true) => ", a success",
            (false, false) => ", a failure",
        };
        let point = if row.settings.0.is_empty() { String::new() } else { format!(" of {}", words(row)) };
        let caption = format!("Seed {}{point} in its first test episode{ending}.", self.plan.seed(job));
        let frames = Film::of_episode(task, episode, DEFAULT_SIZE)?.render(task)?;
        Ok(Some((encode_gif(&frames, task.spec().rate_hz)?, caption)))
    }
}
