//! The numbers of CPU tensors, as slices.

use std::cell::Cell;
use std::ops::{Deref, Range};

use candle_core::{CpuStorage, InplaceOp1, Layout, Result, Storage, Tensor, bail};

/// Keeps a contiguous tensor from being written.
pub struct Held<'a> {
    storage: Box<dyn Deref<Target = Storage> + 'a>,
    layout: &'a Layout,
}

impl<'a> Held<'a> {
    pub fn new(tensor: &'a Tensor) -> Self {
        let (storage, layout) = tensor.storage_and_layout();
        Self { storage: Box::new(storage), layout }
    }

    pub fn values(&self) -> Result<&[f32]> {
        let Storage::Cpu(storage) = &**self.storage else { bail!("a tensor is not on the CPU") };
        Ok(&storage.as_slice()?[span(self.layout)?])
    }
}

pub fn span(layout: &Layout) -> Result<Range<usize>> {
    let Some((start, end)) = layout.contiguous_offsets() else { bail!("a kernel needs contiguous tensors") };
    Ok(start..end)
}

/// Gives `change` all of a contiguous tensor's storage, and the tensor's place in that.
pub fn with_values_mut(tensor: &Tensor, change: impl FnOnce(&mut [f32], Range<usize>)) -> Result<()> {
    tensor.inplace_op1(&Change(Cell::new(Some(change))))
}

struct Change<F>(Cell<Option<F>>);

impl<F: FnOnce(&mut [f32], Range<usize>)> InplaceOp1 for Change<F> {
    fn name(&self) -> &'static str {
        "change"
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, layout: &Layout) -> Result<()> {
        let (CpuStorage::F32(all), Some(change)) = (storage, self.0.take()) else {
            bail!("a kernel writes only f32")
        };
        change(all, span(layout)?);
        Ok(())
    }
}
