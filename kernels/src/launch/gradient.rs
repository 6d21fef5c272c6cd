//! The one custom operation: it gives a fused result its backward pass.

use candle_core::backend::BackendStorage;
use candle_core::{CpuStorage, CudaStorage, CustomOp3, Layout, Result, Shape, Storage, Tensor, bail};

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

impl Fused {
    /// candle wants a storage of its own. `duplicate` gives one, if the value is on its kind of device.
    fn result<S>(&self, duplicate: impl Fn(&Storage, &Layout) -> Option<Result<S>>) -> Result<(S, Shape)> {
        let (storage, layout) = self.value.storage_and_layout();
        match (duplicate(&storage, layout), layout.contiguous_offsets()) {
            (Some(storage), Some((0, _))) => Ok((storage?, layout.shape().clone())),
            _ => bail!("a fused result must start its storage, on its inputs' device"),
        }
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
        self.result(|storage, layout| match storage {
            Storage::Cpu(storage) => Some(storage.try_clone(layout)),
            _ => None,
        })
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
        let share = |storage: &Storage, layout: &Layout| match storage {
            Storage::Cuda(storage) => {
                Some(gpu::shared(storage).map_or_else(|| storage.try_clone(layout), Ok))
            }
            _ => None,
        };
        self.result(share)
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
