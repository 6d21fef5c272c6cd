//! Which run each row of a table belongs to.

use std::collections::{HashMap, HashSet};

use unicode_normalization::UnicodeNormalization;
use zpolicy_files::Cell;

/// Numbers the values of a column that names runs. Spellings of one value share a number.
#[derive(Default)]
pub struct Categorical {
    /// The number of each row's value.
    pub rows: Vec<u32>,
    /// Each number's value, as it was first spelled.
    pub names: Vec<String>,
    by_spelling: HashMap<String, u32>,
    by_meaning: HashMap<String, u32>,
}

impl Categorical {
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
pub fn owners(keys: &[&Categorical], rows: usize) -> Vec<usize> {
    let mut runs = HashMap::new();
    let owner = |row: usize| {
        let next = runs.len();
        *runs.entry(Vec::from_iter(keys.iter().map(|key| key.rows[row]))).or_insert(next)
    };
    (0..rows).map(owner).collect()
}

/// How many rows repeat an x of their run.
pub fn repeated(owners: &[usize], x: &[Option<f64>]) -> usize {
    let mut seen = HashSet::new();
    owners.iter().zip(x).filter(|(owner, x)| x.is_some_and(|x| !seen.insert((**owner, x.to_bits())))).count()
}

/// Of `others`, those that hold settings, such as a learning rate. They split the rows into curves that
/// all begin together and never repeat an x. A resumed run or a metric splits them otherwise.
pub fn settings(known: &[&Categorical], others: &[&Categorical], x: &[Option<f64>]) -> Vec<usize> {
    let split = |chosen: &[usize]| {
        owners(&[known, &Vec::from_iter(chosen.iter().map(|&at| others[at]))].concat(), x.len())
    };
    let are_curves = |owners: &[usize]| {
        let mut spans: HashMap<usize, [f64; 2]> = HashMap::new();
        for (&owner, x) in owners.iter().zip(x).filter_map(|(owner, x)| Some((owner, (*x)?))) {
            spans
                .entry(owner)
                .and_modify(|[low, high]| (*low, *high) = (low.min(x), high.max(x)))
                .or_insert([x; 2]);
        }
        let start = spans.values().map(|span| span[0]).fold(f64::INFINITY, f64::min);
        spans.values().all(|&[low, high]| high > low && low - start <= 0.1 * (high - start))
    };
    let mut chosen = Vec::new();
    let mut repeats = repeated(&split(&[]), x);
    for column in 0..others.len() {
        let owners = split(&[&chosen[..], &[column]].concat());
        if repeated(&owners, x) < repeats && are_curves(&owners) {
            (repeats, chosen) = (repeated(&owners, x), [chosen, vec![column]].concat());
        }
    }
    if repeats == 0 { chosen } else { Vec::new() }
}
