//! A ranking as tables.

use itertools::{Itertools, iproduct};
use serde_json::Value;
use zpolicy_plots::{CurveOptions, FigureOptions, Table, decimals_apart, fixed};

use super::ranking::{EARLIER, Ranking, Row};
use crate::config::find_key;

/// Results in each of their forms.
pub struct Written {
    /// It is empty until a run has finished.
    pub markdown: String,
    pub(super) latex: String,
    pub(super) csv: Vec<u8>,
    pub(super) curves: CurveOptions,
    pub(super) figure: FigureOptions,
    pub record: serde_json::Value,
}

/// Writes a setting's value with every digit.
pub fn setting_text(key: &str, value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) if !items.is_empty() => {
            items.iter().map(|item| setting_text(key, item)).join(", ")
        }
        _ => find_key(key).map_or_else(|_| value.to_string(), |key| key.show(value)),
    }
}

impl Ranking {
    /// A row for each point, with its rank, settings and seeds.
    fn labels(&self) -> Table {
        let mut table = Table::default();
        table.add_names("rank", self.points.iter().map(|row| row.rank.to_string()));
        for key in self.keys() {
            table.add_names(key, self.cells(|row| Some(setting_text(key, row.settings.0.get(key)?))));
        }
        table.add_numbers("seeds", self.points.iter().map(|row| row.jobs.len().to_string()));
        table
    }

    fn cells<T: ToString>(&self, cell: impl Fn(&Row) -> Option<T>) -> impl ExactSizeIterator<Item = String> {
        self.points.iter().map(move |row| cell(row).map_or(String::new(), |cell| cell.to_string()))
    }

    /// Has the decimals that it takes to show why one point ranks above another.
    pub fn for_reading(&self) -> Table {
        let mut table = self.labels();
        for (quantity, when) in iproduct!(self.quantities().into_iter().take(1), EARLIER) {
            if self.points.iter().any(|row| row.earlier(quantity, when).is_some()) {
                let decimals = self.decimals(quantity);
                let cells = self.cells(|row| Some(fixed(row.earlier(quantity, when)?, decimals)));
                table.add_numbers(&format!("{quantity} {when}"), cells);
            }
        }
        for quantity in self.quantities() {
            let decimals = self.decimals(quantity);
            table.add_numbers(
                &format!("val {quantity}"),
                self.cells(|row| Some(fixed(row.val(quantity)?, decimals))),
            );
        }
        for quantity in self.quantities() {
            let decimals =
                decimals_apart(self.points.iter().filter_map(|row| Some(row.test(quantity)?.mean)));
            let cells = self.cells(|row| {
                let Some(test) = row.test(quantity) else {
                    return row.val(quantity).map(|_| "not tested".to_owned());
                };
                let mean = fixed(test.mean, decimals);
                Some(match test.interval.unwrap_or_default().map(|end| fixed(end, decimals)) {
                    [low, high] if low != high => format!("{mean} ({low} to {high})"),
                    _ => mean,
                })
            });
            table.add_numbers(&format!("test {quantity}"), cells);
        }
        let order = self.deciding().join(", then ");
        let order = if order.is_empty() { order } else { format!(", ranked by validation {order}") };
        table.note = format!(
            "Means over seeds{order}. Prior and before are on val. Test is under exact physics, with 95% intervals."
        );
        table
    }

    pub fn caveats(&self) -> Vec<String> {
        self.caveat.iter().chain(&self.notes).cloned().collect()
    }

    pub fn with_caveats(&self) -> Table {
        let mut table = self.for_reading();
        self.caveats().iter().for_each(|caveat| table.note += &format!(" {caveat}"));
        table
    }

    pub fn numbers(&self) -> Table {
        let mut table = self.labels();
        let score = self.quantities().into_iter().filter(|quantity| *quantity == "score").collect();
        for quantities in [vec!["success", "return"], score] {
            for quantity in &quantities {
                table.add_numbers(&format!("val_{quantity}"), self.cells(|row| row.val(quantity)));
            }
            for quantity in quantities {
                table.add_numbers(quantity, self.cells(|row| Some(row.test(quantity)?.mean)));
                for (end, side) in ["low", "high"].iter().enumerate() {
                    table.add_numbers(
                        &format!("{quantity}_{side}"),
                        self.cells(|row| Some(row.test(quantity)?.interval?[end])),
                    );
                }
            }
        }
        for (quantity, when) in iproduct!(self.quantities(), EARLIER) {
            table.add_numbers(&format!("{quantity}_{when}"), self.cells(|row| row.earlier(quantity, when)));
        }
        table
    }
}
