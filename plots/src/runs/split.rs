//! Which run each row of a table belongs to.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;
use zpolicy_files::Cell;

/// Numbers the values of a column that names runs. Spellings of one value share a number.
#[derive(Default)]
pub struct Categorical {
    pub column: usize,
    /// The number of each row's value.
    pub rows: Vec<u32>,
    /// Each number's value, as it was first spelled.
    pub names: Vec<String>,
    by_spelling: HashMap<String, u32>,
    by_meaning: HashMap<String, u32>,
}

impl Categorical {
    pub fn new(column: usize) -> Self {
        Self { column, ..Self::default() }
    }

    pub fn name(&self, row: usize) -> &str {
        &self.names[self.rows[row] as usize]
    }

    pub fn add(&mut self, cell: &str) {
        let number = self.by_spelling.get(cell).copied().unwrap_or_else(|| {
            let mut name: String = cell.trim().nfc().collect();
            let mut meaning = name.to_lowercase();
            // A table that passed through pandas has its seeds as 0.0.
            if let Cell::Number(value, Some(_)) = Cell::parse(cell) {
                meaning = value.to_string();
                name = if value.fract() == 0.0 { meaning.clone() } else { name };
            }
            let number = *self.by_meaning.entry(meaning).or_insert_with(|| {
                self.names.push(name);
                self.names.len() as u32 - 1
            });
            self.by_spelling.insert(cell.to_owned(), number);
            number
        });
        self.rows.push(number);
    }
}

/// For each row, its run: the rows that agree in all of `keys`, numbered as they first appear.
pub fn owners(keys: &[Categorical], rows: usize) -> Vec<usize> {
    let mut runs = HashMap::new();
    let owner = |row: usize| {
        let next = runs.len();
        *runs.entry(keys.iter().map(|key| key.rows[row]).collect_vec()).or_insert(next)
    };
    (0..rows).map(owner).collect()
}

/// How many rows repeat an x of their run.
pub fn repeated(keys: &[Categorical], x: &[Option<f64>]) -> usize {
    let mut seen = HashSet::new();
    points(keys, x).filter(|&(owner, x)| !seen.insert((owner, x.to_bits()))).count()
}

/// Yields the run and the x of each row that has one.
fn points(keys: &[Categorical], x: &[Option<f64>]) -> impl Iterator<Item = (usize, f64)> {
    owners(keys, x.len()).into_iter().zip(x).filter_map(|(owner, x)| Some((owner, (*x)?)))
}

/// Adds to `keys` those of `others` that hold settings, such as a learning rate. They split the rows into curves
/// that all begin together and never repeat an x. A resumed run or a metric splits them otherwise.
pub fn add_settings(keys: &mut Vec<Categorical>, others: Vec<Categorical>, x: &[Option<f64>]) {
    let are_curves = |keys: &[Categorical]| {
        let spans = points(keys, x)
            .into_grouping_map()
            .fold([f64::MAX, f64::MIN], |[low, high], _, x| [low.min(x), high.max(x)]);
        let start = spans.values().map(|span| span[0]).fold(f64::INFINITY, f64::min);
        spans.values().all(|&[low, high]| high > low && low - start <= 0.1 * (high - start))
    };
    let known = keys.len();
    let mut repeats = repeated(keys, x);
    for other in others {
        keys.push(other);
        match repeated(keys, x) {
            fewer if fewer < repeats && are_curves(keys) => repeats = fewer,
            _ => drop(keys.pop()),
        }
    }
    if repeats > 0 {
        keys.truncate(known);
    }
}
