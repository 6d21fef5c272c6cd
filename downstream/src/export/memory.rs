//! All that an exported policy keeps from one step to the next. The caller holds it as one vector, which starts at zero.

use std::collections::BTreeMap;

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::trace::{Traced, cat};

/// Each part is [1, its size].
#[derive(Clone)]
pub struct Memory(BTreeMap<String, Tensor>);

impl Memory {
    /// Cuts the vector that `input` gives for a size into these parts. One of no size is left out.
    pub fn new(sizes: Vec<(String, usize)>, input: impl FnOnce(usize) -> Result<Tensor>) -> Result<Self> {
        let sizes = BTreeMap::from_iter(sizes.into_iter().filter(|(_, size)| *size > 0));
        let whole = input(sizes.values().sum())?;
        let mut first = 0;
        let part = |(name, size): (String, usize)| {
            first += size;
            Ok((name, whole.narrowed(1, first - size, size)?))
        };
        sizes.into_iter().map(part).collect::<Result<_>>().map(Self)
    }

    pub fn set(&mut self, name: &str, value: Tensor) {
        self.0.entry(name.to_owned()).and_modify(|part| *part = value);
    }

    /// Takes the parts of `other` that it `owns`, and all the rest too where `flag` is set.
    pub fn merge(&mut self, other: &Self, owns: impl Fn(&str) -> bool, flag: &Tensor) -> Result<()> {
        for ((name, part), others) in self.0.iter_mut().zip(other.0.values()) {
            *part = if owns(name) { others.clone() } else { flag.choosing(others, part)? };
        }
        Ok(())
    }

    pub fn parts(&self) -> Vec<Tensor> {
        self.0.values().cloned().collect()
    }

    pub fn set_parts(&mut self, parts: Vec<Tensor>) {
        self.0.values_mut().zip(parts).for_each(|(part, value)| *part = value);
    }

    pub fn whole(&self) -> Result<Tensor> {
        Ok(cat(&self.parts(), 1)?.reshaped(((),))?)
    }
}

impl std::ops::Index<&str> for Memory {
    type Output = Tensor;

    fn index(&self, name: &str) -> &Tensor {
        &self.0[name]
    }
}
