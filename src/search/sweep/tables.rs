//! A ranking as tables, and the files of results in a sweep's folder.

use anyhow::Result;
use serde_json::Value;
use zpolicy_kernels::write_atomically;
use zpolicy_plots::{CurveOptions, Grouping, Table, decimals_apart, fixed};

use super::Sweep;
use super::ranking::{Quantity, Ranking, Row};
use crate::config::find_key;
use crate::process::console::note;
use crate::process::output::{Replacing, redrawable};

pub const RESULTS: [&str; 4] = ["results.md", "results.tex", "results.csv", "curves.png"];
/// More curves than this cannot be told apart.
const DRAWN: usize = 8;

/// Writes a setting's value with every digit.
pub(super) fn setting_text(key: &str, value: &Value) -> String {
    match value.as_str() {
        Some(text) => text.to_owned(),
        None => find_key(key).map_or_else(|_| value.to_string(), |key| key.show(value)),
    }
}

impl Sweep {
    /// Ranks the points, and writes the table in three formats and `curves.png`.
    pub fn write_results(&self, replacing: Replacing) -> Result<Ranking> {
        let ranking = self.ranking();
        let Some(first) = ranking.points.first() else { return Ok(ranking) };
        let file = |name: &str| self.folder.path.join(name);
        replacing.check_results(&self.folder.path, &RESULTS)?;
        let write =
            |name: &str, bytes: &[u8]| write_atomically(&file(name), bytes).map(|()| redrawable(&file(name)));
        write("results.md", ranking.markdown().as_bytes())?;
        write("results.tex", ranking.with_caveats().latex().as_bytes())?;
        write("results.csv", &ranking.numbers().csv()?)?;

        // Returns that do not compare are drawn only if there is nothing else.
        let deciding = ranking.deciding();
        let metrics = if deciding.is_empty() { ranking.quantities() } else { deciding }.into_iter().take(2);
        let keys = Vec::from_iter(first.settings.0.keys().copied()).join(",");
        let curves = CurveOptions {
            paths: ranking.points.iter().take(DRAWN).map(|row| file(&row.folder)).collect(),
            metrics: metrics.map(|quantity| format!("val_{}", quantity.name())).collect(),
            group_by: if keys.is_empty() { Grouping::Auto } else { keys.parse().unwrap_or_default() },
            panel_by: Some("none".to_owned()),
            ..CurveOptions::default()
        };
        match zpolicy_plots::plot(&curves, &Default::default(), &[file("curves.png")], &mut Vec::new()) {
            Ok(_) => redrawable(&file("curves.png")),
            Err(error) => note(&format!("warning: curves.png is not drawn: {error:#}")),
        }
        Ok(ranking)
    }
}

impl Ranking {
    /// A row for each point, with its rank, settings and seeds.
    fn labels(&self) -> Table {
        let keys =
            Vec::from_iter(self.points.first().into_iter().flat_map(|row| row.settings.0.keys().copied()));
        let line = |row: &Row| {
            let settings = row.settings.0.iter().map(|(key, value)| setting_text(key, value));
            [row.rank.to_string()].into_iter().chain(settings).chain([row.seeds.to_string()]).collect()
        };
        Table {
            header: [&["rank"][..], &keys, &["seeds"]].concat().into_iter().map(str::to_owned).collect(),
            rows: self.points.iter().map(line).collect(),
            name_columns: 1 + keys.len(),
            note: String::new(),
        }
    }

    fn add_column(&self, table: &mut Table, title: String, cell: impl Fn(&Row) -> Option<String>) {
        table.header.push(title);
        for (cells, row) in table.rows.iter_mut().zip(&self.points) {
            cells.push(cell(row).unwrap_or_default());
        }
    }

    /// Has the decimals that it takes to show why one point ranks above another.
    pub(super) fn for_reading(&self) -> Table {
        let mut table = self.labels();
        for quantity in self.quantities() {
            let decimals = self.decimals(quantity);
            let title = format!("val {}", quantity.name());
            self.add_column(&mut table, title, |row| Some(fixed(row.val(quantity)?, decimals)));
        }
        for quantity in self.quantities() {
            let decimals =
                decimals_apart(self.points.iter().filter_map(|row| Some(row.test(quantity)?.mean)));
            self.add_column(&mut table, format!("test {}", quantity.name()), |row| {
                let Some(test) = row.test(quantity) else {
                    return row.val(quantity).map(|_| "not tested".to_owned());
                };
                let ends = test.interval.map(|ends| ends.map(|end| fixed(end, decimals)));
                let interval =
                    ends.filter(|[low, high]| low != high).map(|[low, high]| format!(" ({low} to {high})"));
                Some(fixed(test.mean, decimals) + &interval.unwrap_or_default())
            });
        }
        let order = Vec::from_iter(self.deciding().into_iter().map(Quantity::name)).join(", then ");
        let order = if order.is_empty() { String::new() } else { format!(", ranked by validation {order}") };
        table.note = format!("Means over seeds{order}. Test is under exact physics, with 95% intervals.");
        table
    }

    pub(super) fn caveats(&self) -> Vec<String> {
        self.caveat.iter().chain(&self.notes).cloned().collect()
    }

    fn with_caveats(&self) -> Table {
        let mut table = self.for_reading();
        self.caveats().iter().for_each(|caveat| table.note += &format!(" {caveat}"));
        table
    }

    pub fn markdown(&self) -> String {
        self.with_caveats().markdown()
    }

    fn numbers(&self) -> Table {
        let mut table = self.labels();
        let mut sets = vec![&[Quantity::Success, Quantity::Return][..]];
        if self.quantities().contains(&Quantity::Score) {
            sets.push(&[Quantity::Score]);
        }
        for quantities in sets {
            for &quantity in quantities {
                let title = format!("val_{}", quantity.name());
                self.add_column(&mut table, title, |row| Some(row.val(quantity)?.to_string()));
            }
            for &quantity in quantities {
                let name = quantity.name();
                self.add_column(&mut table, name.to_owned(), |row| {
                    Some(row.test(quantity)?.mean.to_string())
                });
                for (end, side) in ["low", "high"].into_iter().enumerate() {
                    let cell = |row: &Row| Some(row.test(quantity)?.interval?[end].to_string());
                    self.add_column(&mut table, format!("{name}_{side}"), cell);
                }
            }
        }
        table
    }
}
