//! Rows of one width, which are added at the end and dropped from the front.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::Result;
use candle_core::{Device, Tensor, WithDType};
use zpolicy_kernels::State;

/// Rows lie in blocks of about this many bytes, so that the table grows and shrinks without a copy.
const BLOCK_BYTES: usize = 1 << 18;

/// A row keeps its number when earlier ones are dropped. If the rows are empty, it holds nothing.
#[derive(Default)]
pub struct Table<T> {
    width: usize,
    blocks: VecDeque<Vec<T>>,
    dropped_blocks: usize,
}

impl<T: WithDType> Table<T> {
    fn block_rows(&self) -> usize {
        (BLOCK_BYTES / (self.width * size_of::<T>()).max(1)).max(1)
    }

    pub fn push(&mut self, row: &[T]) {
        if self.blocks.is_empty() {
            self.width = row.len();
        }
        assert_eq!(row.len(), self.width, "a table's rows have one width");
        let size = self.block_rows() * self.width;
        match self.blocks.back_mut() {
            Some(block) if block.len() < size => block.extend_from_slice(row),
            _ if row.is_empty() => {}
            _ => {
                let mut block = Vec::with_capacity(size);
                block.extend_from_slice(row);
                self.blocks.push_back(block);
            }
        }
    }

    pub fn row(&self, row: usize) -> &[T] {
        if self.width == 0 {
            return &[];
        }
        let block = &self.blocks[row / self.block_rows() - self.dropped_blocks];
        &block[row % self.block_rows() * self.width..][..self.width]
    }

    pub fn drop_before(&mut self, row: usize) {
        while self.dropped_blocks < row / self.block_rows() && self.blocks.pop_front().is_some() {
            self.dropped_blocks += 1;
        }
    }

    pub fn row_bytes(&self) -> usize {
        self.width * size_of::<T>()
    }

    /// Stores some rows as a matrix, unless it would be empty.
    pub fn save(&self, name: &str, rows: Range<usize>, state: &mut State) -> Result<()> {
        let mut values = Vec::with_capacity(rows.len() * self.width);
        rows.clone().for_each(|row| values.extend_from_slice(self.row(row)));
        if !values.is_empty() {
            state
                .0
                .insert(name.to_owned(), Tensor::from_vec(values, (rows.len(), self.width), &Device::Cpu)?);
        }
        Ok(())
    }

    /// Adds the rows that [`Self::save`] stored, and returns how many they are.
    pub fn append(&mut self, name: &str, state: &State) -> Result<usize> {
        let Some(stored) = state.0.get(name) else { return Ok(0) };
        let (rows, width) = stored.dims2()?;
        anyhow::ensure!(
            self.blocks.is_empty() || width == self.width,
            "the replay buffer's {name} change their size"
        );
        stored.flatten_all()?.to_vec1::<T>()?.chunks(width.max(1)).for_each(|row| self.push(row));
        Ok(rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_keep_their_numbers_across_blocks_and_dropped_ones_free_their_memory() {
        let mut table = Table::default();
        let row = |number: usize| vec![number as f32; 10_000];
        (0..100).for_each(|number| table.push(&row(number)));
        table.drop_before(50);
        assert!((50..100).all(|number| table.row(number) == row(number)));
        assert_eq!((table.block_rows(), table.blocks.len()), (6, 9));
    }
}
