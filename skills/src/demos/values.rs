//! Views of stored numbers, so that a column or an episode of an array is no copy of it.

use std::ops::Range;
use std::sync::Arc;

/// Times and counters need double precision. Measured values do not, and are most of a data set.
pub enum Numbers {
    Single(Vec<f32>),
    Double(Vec<f64>),
}

/// Evenly spaced numbers of an array. Past those that are stored, the last one repeats.
#[derive(Clone)]
pub struct Values {
    numbers: Arc<Numbers>,
    first: usize,
    stride: usize,
    stored: usize,
    len: usize,
}

impl From<Numbers> for Values {
    fn from(numbers: Numbers) -> Self {
        let len = match &numbers {
            Numbers::Single(values) => values.len(),
            Numbers::Double(values) => values.len(),
        };
        Self { numbers: Arc::new(numbers), first: 0, stride: 1, stored: len, len }
    }
}

impl From<Vec<f64>> for Values {
    fn from(values: Vec<f64>) -> Self {
        Numbers::Double(values).into()
    }
}

impl FromIterator<f64> for Values {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}

impl Values {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn get(&self, index: usize) -> f64 {
        let place = self.first + index.min(self.stored - 1) * self.stride;
        match &*self.numbers {
            Numbers::Single(values) => values[place].into(),
            Numbers::Double(values) => values[place],
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = f64> + ExactSizeIterator + Clone {
        (0..self.len).map(|index| self.get(index))
    }

    pub fn to_vec(&self) -> Vec<f64> {
        self.iter().collect()
    }

    /// Returns as much of this range as is stored.
    pub fn slice(&self, range: Range<usize>) -> Self {
        let len = range.end.min(self.stored).saturating_sub(range.start);
        Self { first: self.first + range.start * self.stride, stored: len, len, ..self.clone() }
    }

    /// Returns one column, if these are the rows of a matrix of this width.
    pub fn column(&self, index: usize, width: usize) -> Self {
        let len = self.stored / width;
        let first = self.first + index * self.stride;
        Self { first, stride: self.stride * width, stored: len, len, ..self.clone() }
    }

    pub fn padded(self, len: usize) -> Self {
        Self { len: if self.stored == 0 { 0 } else { len }, ..self }
    }
}
