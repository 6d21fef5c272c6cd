//! Views of stored numbers, so that a column or an episode of an array is no copy of it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

/// Numbers lie in blocks of this many, each of which is freed once no view holds it. So a data set's arrays and the
/// episodes that are made of them are never in memory both at once.
pub const BLOCK: usize = 1 << 16;

/// Times and counters need double precision. Measured values do not, and are most of a data set.
pub enum Block {
    Single(Vec<f32>),
    Double(Vec<f64>),
}

impl Block {
    pub fn len(&self) -> usize {
        match self {
            Self::Single(values) => values.len(),
            Self::Double(values) => values.len(),
        }
    }
}

/// Evenly spaced numbers of an array. Past those that are stored, the last one repeats.
#[derive(Clone, Default)]
pub struct Values {
    blocks: VecDeque<Arc<Block>>,
    /// This many of the array's blocks come before those.
    skipped: usize,
    first: usize,
    stride: usize,
    stored: usize,
    len: usize,
}

impl From<Vec<f64>> for Values {
    fn from(values: Vec<f64>) -> Self {
        Self::of_blocks(match values.len() {
            ..=BLOCK => vec![Block::Double(values)],
            _ => values.chunks(BLOCK).map(|block| Block::Double(block.to_vec())).collect(),
        })
    }
}

impl FromIterator<f64> for Values {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}

impl Values {
    /// All but the last block must be full.
    pub fn of_blocks(blocks: Vec<Block>) -> Self {
        let len = blocks.iter().map(Block::len).sum();
        Self {
            blocks: blocks.into_iter().map(Arc::new).collect(),
            skipped: 0,
            first: 0,
            stride: 1,
            stored: len,
            len,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn place(&self, index: usize) -> usize {
        self.first + index.min(self.stored.saturating_sub(1)) * self.stride
    }

    pub fn get(&self, index: usize) -> f64 {
        let place = self.place(index);
        match &*self.blocks[place / BLOCK - self.skipped] {
            Block::Single(values) => values[place % BLOCK].into(),
            Block::Double(values) => values[place % BLOCK],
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
        if len == 0 {
            return Self::default();
        }
        let [first, last] = [range.start, range.start + len - 1].map(|index| self.place(index));
        let blocks =
            self.blocks.range(first / BLOCK - self.skipped..=last / BLOCK - self.skipped).cloned().collect();
        Self { blocks, skipped: first / BLOCK, first, stride: self.stride, stored: len, len }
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

    /// Lets go of the numbers before this one, which must not be read again.
    pub fn release_before(&mut self, index: usize) {
        while self.skipped < self.place(index) / BLOCK && self.blocks.pop_front().is_some() {
            self.skipped += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_reads_across_blocks_and_holds_only_those_that_it_needs() {
        let matrix = Values::from_iter((0..7 * 40_000).map(f64::from));
        let mut column = matrix.slice(7 * 10_000..7 * 30_000).column(3, 7).padded(20_001);
        assert_eq!([0, 19_999, 20_000].map(|row| column.get(row)), [70_003.0, 209_996.0, 209_996.0]);
        assert_eq!((matrix.blocks.len(), column.blocks.len()), (5, 3));
        column.release_before(19_000);
        assert_eq!(
            (column.blocks.len(), column.slice(19_000..19_002).to_vec()),
            (1, vec![203_003.0, 203_010.0])
        );
    }
}
