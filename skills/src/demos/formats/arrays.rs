//! Named arrays, from HDF5, Zarr, NumPy or Parquet, as the columns of a frame.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use zpolicy_files::plain;

use crate::demos::{Basis, Intake, MAX_COLUMNS, Outcomes, Role, Series, Values, labels};

/// What the columns of an array with no name are called.
pub const BARE: &str = "column";

#[derive(Clone)]
pub struct Array {
    pub name: String,
    pub shape: Vec<usize>,
    /// The values in row-major order.
    pub values: Values,
}

impl Array {
    pub fn rows(&self) -> usize {
        self.shape.first().copied().unwrap_or(0)
    }

    pub fn width(&self) -> usize {
        self.shape.iter().skip(1).product()
    }

    pub fn column(&self, index: usize) -> Values {
        self.values.column(index, self.width()).padded(self.rows())
    }

    pub fn rows_in(&self, rows: Range<usize>) -> Self {
        let values = self.values.slice(rows.start * self.width()..rows.end * self.width());
        Self { name: self.name.clone(), shape: [&[rows.len()], &self.shape[1..]].concat(), values }
    }

    /// Returns one entry along the first axis.
    pub fn item(&self, index: usize) -> Self {
        Self { shape: self.shape[1..].to_vec(), ..self.rows_in(index..index + 1) }
    }

    /// The columns are `NAME.0`, `NAME.1` and so on, or `NAME` if there is one.
    pub fn into_series(self, basis: Basis, role: impl Fn(&str) -> Role) -> Vec<Series> {
        let series = |index| {
            let name = if self.width() == 1 { self.name.clone() } else { format!("{}.{index}", self.name) };
            let mut series = Series::new(&name, role(&name), self.column(index));
            series.facts.basis = basis;
            series
        };
        (0..self.width()).map(series).collect()
    }

    pub fn is_actions(&self) -> bool {
        labels::role(&self.name, Role::State) == Role::Action
    }
}

/// The arrays that have `rows` rows. Actions may lack the last, which then repeats the one before.
pub fn aligned(arrays: Vec<Array>, rows: usize, intake: &mut Intake) -> Result<Vec<Array>> {
    let mut kept = Vec::new();
    let mut others = Vec::new();
    for mut array in arrays {
        if array.is_actions() && array.rows() + 1 == rows && rows > 1 {
            array.shape[0] = rows;
        }
        if array.rows() == rows && matches!(array.shape[..], [_] | [_, 1..=MAX_COLUMNS]) {
            kept.push(array);
        } else if ["actions", "observations", "terminals", "timeouts"].contains(&&*array.name)
            && array.rows() != rows
        {
            bail!(
                "{} has {} rows where {rows} are expected. Save them with equal lengths, or leave it out with demos.ignore",
                array.name,
                array.rows()
            );
        } else if !array.values.is_empty() && !labels::is_bookkeeping(&array.name) {
            others.push(array.name);
        }
    }
    intake.leave_out("arrays that are not one vector a row", &others);
    Ok(kept)
}

pub fn outcomes_in(arrays: &[Array]) -> Outcomes {
    let flags = arrays.iter().filter(|array| array.width() == 1);
    Outcomes::among(flags.map(|array| (&*array.name, &array.values)))
}

/// Gives bare columns the names in `demos.names`, or else numbers.
pub fn name_bare(series: &mut [Series], intake: &mut Intake) -> Result<()> {
    let names = &intake.config.names;
    ensure!(
        names.is_empty() || names.len() == series.len(),
        "it has {} columns, and demos.names has {} names. Give one for each",
        series.len(),
        names.len()
    );
    for (series, name) in series.iter_mut().zip(names) {
        series.name = plain(name);
        series.role = labels::role(name, Role::Joint);
        series.facts.basis = Basis::User;
    }
    if names.is_empty() {
        intake.warn("its columns have no names, so all are taken as joints. To name them, set demos.names");
    }
    Ok(())
}

/// Returns evenly spaced times, or `None` if the rate is invalid.
pub fn steady_times(rows: usize, rate_hz: f64) -> Option<Vec<f64>> {
    (1e-3..=1e6).contains(&rate_hz).then(|| (0..rows).map(|row| row as f64 / rate_hz).collect())
}

/// Whether these are names such as `demo_0` and `demo_1`, one for each episode.
pub fn are_numbered<'a>(names: impl Iterator<Item = &'a String>) -> bool {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let stems = names.map(|name| name.strip_suffix(is_digit).map(|stem| stem.trim_end_matches(is_digit)));
    matches!(stems.dedup().exactly_one(), Ok(Some(_)))
}

pub fn find<'a>(arrays: &'a [Array], name: &str) -> Option<&'a Array> {
    arrays.iter().find(|array| array.name == name)
}

/// Removes the array of this name, and returns it.
pub fn remove(arrays: &mut Vec<Array>, name: &str) -> Option<Array> {
    arrays.extract_if(.., |array| array.name == name).last()
}
