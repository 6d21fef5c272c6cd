//! A matrix over borrowed numbers.

use std::ops::Range;

/// A view whose cell (row, column) is `values[row × down + column × across]`.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub values: &'a [f32],
    pub rows: usize,
    pub columns: usize,
    pub down: usize,
    pub across: usize,
}

impl<'a> Matrix<'a> {
    /// `values` is [rows × columns].
    pub fn new(values: &'a [f32], columns: usize) -> Self {
        Self { values, rows: values.len() / columns, columns, down: columns, across: 1 }
    }

    #[inline(always)]
    pub fn t(self) -> Self {
        Self { rows: self.columns, columns: self.rows, down: self.across, across: self.down, ..self }
    }

    /// `range` is not empty.
    #[inline(always)]
    pub fn rows(self, range: Range<usize>) -> Self {
        assert!(range.end <= self.rows);
        Self { values: &self.values[range.start * self.down..], rows: range.len(), ..self }
    }

    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> f32 {
        self.values[row * self.down + column * self.across]
    }
}
