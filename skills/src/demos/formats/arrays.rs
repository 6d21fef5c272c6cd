//! Named arrays, from HDF5, Zarr, NumPy or Parquet, as the columns of a frame.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use zpolicy_files::picture::shape_of;
use zpolicy_files::plain;

use crate::demos::choose::{excerpt, listed};
use crate::demos::frame::Series;
use crate::demos::intake::Intake;
use crate::demos::outcome::Outcomes;
use crate::demos::values::Values;
use crate::demos::{Basis, MAX_VALUES, Role, labels};

/// A wider array is a picture or a point cloud.
pub const MAX_COLUMNS: usize = 4096;
/// Values for each byte of a file. Deflate packs at most 1,032 bytes into one.
const MAX_PACKING: u64 = 1100;
/// What the columns of an array with no name are called.
pub const BARE: &str = "column";

#[derive(Clone)]
pub struct Array {
    pub name: String,
    pub shape: Vec<usize>,
    /// The values in row-major order.
    pub values: Values,
}

/// How many values a file may still declare.
#[derive(Clone)]
pub struct Budget(u64);

impl Budget {
    pub fn of_file(bytes: u64) -> Self {
        Self(bytes.saturating_mul(MAX_PACKING))
    }

    /// Call it before taking memory. Returns the number of values.
    pub fn spend(&mut self, name: &str, shape: &[u64]) -> Result<usize> {
        let extent = shape.iter().fold(1_u64, |count, &size| count.saturating_mul(size.max(1)));
        let name = excerpt(name);
        ensure!(
            extent <= MAX_VALUES as u64,
            "{name} declares the shape {shape:?}, over the limit of {MAX_VALUES} values. If that is real, split the file"
        );
        self.0 = self.0.checked_sub(extent).with_context(|| {
            format!("{name} declares the shape {shape:?}, far more than the file can hold. Copy it again from its source")
        })?;
        Ok(shape.iter().product::<u64>() as usize)
    }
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
    pub fn into_series(self, role: impl Fn(&str) -> Role) -> Vec<Series> {
        let series = |index| {
            let name = if self.width() == 1 { self.name.clone() } else { format!("{}.{index}", self.name) };
            Series::new(&name, role(&name), self.column(index))
        };
        (0..self.width()).map(series).collect()
    }

    pub fn is_actions(&self) -> bool {
        labels::role(&self.name, Role::State) == Role::Action
    }
}

/// Returns the axes of each picture, if an array of this shape holds one in each row.
pub fn picture_axes(shape: &[u64]) -> Option<Vec<usize>> {
    Some(Vec::from_iter(shape.iter().skip(1).map(|&size| size as usize)))
        .filter(|axes| shape_of(axes).is_some())
}

/// Counts the rows that pictures beside these arrays must have.
pub fn most_rows(arrays: &[Array]) -> usize {
    let rows = arrays.iter().find(|array| array.is_actions()).map(Array::rows);
    let all = arrays.iter().map(Array::rows);
    all.filter(|own| rows.is_none_or(|rows| *own <= rows + 1)).max().unwrap_or(0)
}

/// The arrays that have `rows` rows. Actions may lack the last, which then repeats the one before.
pub fn aligned(arrays: Vec<Array>, rows: usize, intake: &mut Intake) -> Result<Vec<Array>> {
    let mut kept = Vec::new();
    let mut others = Vec::new();
    for mut array in arrays {
        if array.is_actions() && array.rows() + 1 == rows && rows > 1 {
            array.shape[0] = rows;
        }
        if array.rows() == rows
            && array.shape.len() <= 2
            && (1..=MAX_COLUMNS).contains(&array.width())
            && !array.shape.is_empty()
        {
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
    if !others.is_empty() {
        intake.warn(format!("arrays that are not one vector a row are left out: {}", listed(others)));
    }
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
        (series.name, series.role) = (plain(name), labels::role(name, Role::Joint));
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
pub fn are_numbered<'a>(names: impl IntoIterator<Item = &'a str>) -> bool {
    let stem = |name: &'a str| {
        Some(name.trim_end_matches(|letter: char| letter.is_ascii_digit())).filter(|stem| *stem != name)
    };
    let stems: Vec<_> = names.into_iter().map(stem).collect();
    stems.first().is_some_and(|first| first.is_some() && stems.iter().all(|stem| stem == first))
}
