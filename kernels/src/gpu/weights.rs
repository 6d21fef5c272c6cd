//! Work on all of a network's weights at once. `cuda/optimiser.cu` has the kernels.

use candle_core::{DType, Result, Tensor, bail};

use super::{Grid, address, launch};

const MAX_TENSORS: usize = 40;

/// Some of the tensors, as a kernel takes them.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Weights {
    tensors: [u64; MAX_TENSORS],
    first: u64,
    ends: [u64; MAX_TENSORS],
}

impl Weights {
    /// Returns them in as few groups as may be.
    pub fn groups<'a>(tensors: impl Iterator<Item = &'a Tensor>) -> Result<Vec<Self>> {
        let tensors = Vec::from_iter(tensors);
        let mut end = 0;
        let group = |some: &[&Tensor]| {
            let mut own = Self { tensors: [0; _], first: end, ends: [0; _] };
            for (index, tensor) in some.iter().enumerate() {
                end += tensor.elem_count() as u64;
                own.tensors[index] = address(tensor, tensors[0].device())?;
                own.ends[index..].fill(end);
            }
            Ok(own)
        };
        tensors.chunks(MAX_TENSORS).map(group).collect()
    }

    pub fn grid(&self) -> Grid {
        Grid::of_threads(1.max((self.ends[MAX_TENSORS - 1] - self.first) as usize))
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Blend {
    own: Weights,
    other: Weights,
    kept: f32,
    added: f32,
}

/// Moves each tensor a `share` of the way to its twin.
pub fn blend(own: &[&Tensor], others: &[&Tensor], share: f64) -> Result<()> {
    let form = |tensor: &&Tensor| (tensor.elem_count(), tensor.device().location());
    if !own.iter().map(form).eq(others.iter().map(form)) {
        bail!("cannot blend networks of different sizes or devices");
    }
    let groups = |tensors: &[&Tensor]| Weights::groups(tensors.iter().copied());
    for (group, other) in groups(own)?.into_iter().zip(groups(others)?) {
        let arguments = Blend { own: group, other, kept: (1.0 - share) as f32, added: share as f32 };
        // SAFETY: twins have one size.
        unsafe { launch(own[0].device(), "blend", group.grid(), &arguments) }?;
    }
    Ok(())
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Squares {
    values: u64,
    sums: u64,
    count: u64,
    blocks: u32,
    factor: f32,
}

/// Returns a vector that adds up to `factor` times the sum of the squares. Each of its numbers covers `share` values or more.
pub fn sums_of_squares(values: &Tensor, factor: f32, share: usize) -> Result<Tensor> {
    const MAX_BLOCKS: usize = 128;
    let device = values.device();
    let values = values.detach().contiguous()?;
    let blocks = (values.elem_count() / share).clamp(1, MAX_BLOCKS);
    let sums = Tensor::zeros(blocks, DType::F32, device)?;
    let arguments = Squares {
        values: address(&values, device)?,
        sums: address(&sums, device)?,
        count: values.elem_count() as u64,
        blocks: blocks as u32,
        factor,
    };
    // SAFETY: each block has its sum.
    unsafe { launch(device, "block_squares", Grid::of_blocks(blocks), &arguments) }?;
    Ok(sums)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, device, random};
    use crate::to_host;

    #[test]
    fn more_tensors_than_one_launch_takes_are_blended() -> Result<()> {
        let tensors = |name| (1..MAX_TENSORS + 5).map(move |size| random(name, 3 * size, 1.0));
        let [own, others] = ["own", "other"]
            .map(|name| Vec::from_iter(tensors(name).map(|own| own.to_device(device()).unwrap())));
        blend(&Vec::from_iter(&own), &Vec::from_iter(&others), 0.25)?;
        for (found, (own, other)) in own.iter().zip(tensors("own").zip(tensors("other"))) {
            let wanted = ((own * 0.75)? + other * 0.25)?;
            assert_close("a blend", &to_host(found).unwrap(), &to_host(&wanted).unwrap());
        }
        assert!(blend(&[&own[0]], &[&others[1]], 0.25).is_err());
        Ok(())
    }

    #[test]
    fn the_sums_add_up_to_that_of_all_squares() -> Result<()> {
        for count in [1, 33, 5000] {
            let values = random("values", count, 1.0);
            let found = sums_of_squares(&values.to_device(device())?, 0.5, 600)?.sum_all()?.to_scalar()?;
            assert_close("squares", &[found], &[0.5 * values.sqr()?.sum_all()?.to_scalar::<f32>()?]);
        }
        Ok(())
    }
}
