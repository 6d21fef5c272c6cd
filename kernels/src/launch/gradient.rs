//! The one custom operation: it gives a fused result its backward pass.

use candle_core::backend::BackendStorage;
use candle_core::{
    Context, CpuStorage, CudaStorage, CustomOp3, Layout, Result, Shape, Storage, Tensor, bail,
};

use super::values::{Held, span};
use crate::gpu;

type Backward = Box<dyn Fn(&Tensor) -> Result<[Option<Tensor>; 3]> + Send + Sync>;

/// Makes `value`, which kernels computed from up to three `inputs`, differentiable. `backward`
/// takes the gradient of `value` and returns that of each input; one that tracks none may get `None`.
pub fn with_gradient<const N: usize>(
    value: Tensor,
    inputs: [&Tensor; N],
    backward: impl Fn(&Tensor) -> Result<[Option<Tensor>; N]> + Send + Sync + 'static,
) -> Result<Tensor> {
    if !inputs.iter().any(|input| input.track_op()) {
        return Ok(value);
    }
    let backward = Box::new(move |gradient: &Tensor| {
        let mut found = backward(gradient)?.into_iter();
        Ok(std::array::from_fn(|_| found.next().flatten()))
    });
    let [first, second, third] = std::array::from_fn(|index| inputs[index.min(N - 1)]);
    first.apply_op3(second, third, Fused { value, backward })
}

struct Fused {
    value: Tensor,
    backward: Backward,
}

/// candle wants each result in a storage of its own.
impl Fused {
    fn on_cpu(&self) -> Result<CpuStorage> {
        Ok(CpuStorage::F32(Held::new(&self.value).values()?.to_vec()))
    }

    fn on_gpu(&self) -> Result<CudaStorage> {
        let duplicate = |value: &Tensor| {
            let (storage, layout) = value.storage_and_layout();
            let Storage::Cuda(storage) = &*storage else {
                bail!("a fused result must be on its inputs' device")
            };
            let span = span(layout)?;
            Ok(match gpu::shared(storage, span.clone()) {
                None if span.start == 0 => Some(storage.try_clone(layout)?),
                shared => shared,
            })
        };
        duplicate(&self.value)?
            .map_or_else(|| duplicate(&self.value.force_contiguous()?)?.context("no storage"), Ok)
    }
}

impl CustomOp3 for Fused {
    fn name(&self) -> &'static str {
        "fused"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        Ok((self.on_cpu()?, self.value.shape().clone()))
    }

    fn cuda_fwd(
        &self,
        _: &CudaStorage,
        _: &Layout,
        _: &CudaStorage,
        _: &Layout,
        _: &CudaStorage,
        _: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        Ok((self.on_gpu()?, self.value.shape().clone()))
    }

    fn bwd(
        &self,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        Ok((self.backward)(gradient)?.into())
    }
}
