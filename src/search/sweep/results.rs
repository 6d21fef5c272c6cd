//! Ranks a sweep's runs as they stand now, and writes the files of results in its folder.

use anyhow::Result;
use zpolicy_files::write_atomically;
use zpolicy_plots::{CurveOptions, FigureOptions, Grouping};

use super::Sweep;
use super::ranking::{FailedRun, Ranking, Row};
use super::scores::Scores;
use super::tables::Written;
use crate::process::{Replacing, redrawable, warn};
use crate::search::paths::without_folders;

pub const RESULTS: [&str; 4] = ["results.md", "results.tex", "results.csv", "curves.png"];
/// More curves than this cannot be told apart.
const DRAWN: usize = 8;

impl Sweep {
    /// Lists the runs that failed when they last ran.
    pub fn failures(&self) -> Vec<FailedRun> {
        let failed = |job| Some(FailedRun { run: self.name(job), error: self.failure(job)? });
        self.unfinished().into_iter().filter_map(failed).collect()
    }

    pub fn ranking(&self) -> Ranking {
        let mut ranking = Ranking { runs: self.plan.jobs(), ..Ranking::default() };
        for (point, settings) in without_folders(self.plan.points.clone()).into_iter().enumerate() {
            let jobs = (point..ranking.runs).step_by(self.plan.points.len());
            let jobs: Vec<_> =
                jobs.filter_map(|job| Some((job, Scores::read(&self.run_folder(job))?))).collect();
            ranking.finished += jobs.len();
            if !jobs.is_empty() {
                ranking.points.push(Row {
                    rank: 0,
                    settings,
                    folder: format!("runs/{}", self.plan.title(point)),
                    jobs,
                });
            }
        }
        ranking.failures = self.failures();
        self.rank(&mut ranking);
        ranking
    }

    /// Writes the table in three formats and `curves.png`, unless no run has finished.
    pub fn write_results(&self, replacing: Replacing) -> Result<Written> {
        let ranking = self.ranking();
        let written = match &self.plan.benchmark {
            Some(benchmark) => self.benchmark_results(benchmark, &ranking.points, &ranking.notes)?,
            None => self.ranked_results(&ranking)?,
        };
        if ranking.points.is_empty() {
            return Ok(Written { markdown: String::new(), ..written });
        }
        replacing.check_results(&self.folder.path, &RESULTS)?;
        let [tables @ .., figure] = RESULTS.map(|name| self.folder.path.join(name));
        for (path, bytes) in
            tables.iter().zip([written.markdown.as_bytes(), written.latex.as_bytes(), &written.csv])
        {
            write_atomically(path, bytes)?;
            redrawable(path);
        }
        match zpolicy_plots::plot(
            &written.curves,
            &written.figure,
            std::slice::from_ref(&figure),
            &mut Vec::new(),
        ) {
            Ok(_) => redrawable(&figure),
            Err(error) => warn(error.context("curves.png is not drawn")),
        }
        Ok(written)
    }

    fn ranked_results(&self, ranking: &Ranking) -> Result<Written> {
        // Returns that do not compare are drawn only if there is nothing else.
        let deciding = ranking.deciding();
        let metrics = if deciding.is_empty() { ranking.quantities() } else { deciding };
        let keys = ranking.keys().join(",");
        let curves = CurveOptions {
            paths: ranking.points.iter().take(DRAWN).map(|row| self.folder.path.join(&row.folder)).collect(),
            metrics: metrics.iter().take(2).map(|quantity| format!("val_{quantity}")).collect(),
            group_by: if keys.is_empty() { Grouping::Auto } else { keys.parse()? },
            panel_by: Some("none".to_owned()),
            ..CurveOptions::default()
        };
        let table = ranking.with_caveats();
        Ok(Written {
            markdown: table.markdown(),
            latex: table.latex(),
            csv: ranking.numbers().csv()?,
            curves,
            figure: FigureOptions::default(),
            record: serde_json::to_value(ranking)?,
        })
    }
}
