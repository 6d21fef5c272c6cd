//! Runs a kernel on whichever device holds its tensors, and joins its result to candle's graph.

mod call;
mod destination;
mod gradient;
mod grid;
#[cfg(test)]
mod host;
mod outputs;
mod values;

use candle_core::{CpuStorage, DType, InplaceOp1, Layout, Result, Shape, Storage, Tensor, bail};

use call::padded;
pub use call::{Call, Kernel, Launch};
pub use destination::{Destination, claim, gradient_vectors, route_gradient};
pub use gradient::with_gradient;
use grid::RawCall;
pub use outputs::with_gradients;
pub use values::{Held, span, with_values_mut};

use crate::gpu;

/// Defines a [`Kernel`] whose CPU form is compiled for several vector widths.
macro_rules! kernel {
    ($(#[$doc:meta])* $visibility:vis fn $name:ident($call:ident, $out:ident) $body:block) => {
        $(#[$doc])*
        $visibility fn $name() -> $crate::launch::Kernel {
            #[multiversion::multiversion(targets("x86_64+avx512f+avx512vl", "x86_64+avx2"))]
            fn cpu($call: &$crate::launch::Call, $out: &mut [f32]) $body
            $crate::launch::Kernel { name: stringify!($name), cpu }
        }
    };
}
pub(crate) use kernel;

/// Sets `out` to `kept` times itself plus `added` times `other`.
pub fn mix(out: &Tensor, kept: f32, other: &Tensor, added: f32) -> Result<()> {
    if out.shape() != other.shape() {
        bail!("cannot mix {:?} into {:?}", other.shape(), out.shape());
    }
    weighted_sum().on(out.elem_count(), &[other]).scalars(&[kept, added]).update(out)
}

kernel! {
    fn weighted_sum(call, out) {
        for (out, other) in out.iter_mut().zip(call.inputs[0]) {
            *out = call.scalars[0] * *out + call.scalars[1] * other;
        }
    }
}

impl Launch<'_> {
    pub fn output(&self, shape: impl Into<Shape>) -> Result<Tensor> {
        let out = Tensor::zeros(shape, DType::F32, self.inputs[0].device())?;
        self.update(&out)?;
        Ok(out)
    }

    /// Lets the kernel change `out` in place. It must share no storage with an input.
    pub fn update(&self, out: &Tensor) -> Result<()> {
        let name = self.kernel.name;
        if !self.inputs.iter().all(|input| input.device().same_device(out.device())) {
            bail!("the tensors of {name} are on different devices");
        }
        if self.threads == 0 {
            return Ok(());
        }
        let inputs = self.inputs.iter().map(|input| input.detach().contiguous()).collect::<Result<_>>()?;
        let ready = Ready { launch: self, inputs };
        if out.device().is_cpu() { out.inplace_op1(&ready) } else { ready.on_gpu(out) }
    }
}

struct Ready<'a> {
    launch: &'a Launch<'a>,
    inputs: Vec<Tensor>,
}

impl Ready<'_> {
    #[allow(unsafe_code)]
    fn on_gpu(&self, out: &Tensor) -> Result<()> {
        let device = out.device();
        let inputs =
            self.inputs.iter().map(|input| gpu::address(input, device)).collect::<Result<Vec<_>>>()?;
        let call = RawCall::new(self.launch, &inputs, gpu::address(out, device)?);
        // SAFETY: every such kernel takes one `Call`, and stays inside the sizes that its caller checked.
        unsafe { gpu::launch(device, self.name(), call.grid(), &call) }
    }
}

impl InplaceOp1 for Ready<'_> {
    fn name(&self) -> &'static str {
        self.launch.kernel.name
    }

    fn cpu_fwd(&self, out: &mut CpuStorage, layout: &Layout) -> Result<()> {
        let held: Vec<_> = self.inputs.iter().map(Tensor::storage_and_layout).collect();
        let mut call = Call {
            inputs: Default::default(),
            sizes: padded(self.launch.sizes),
            scalars: padded(self.launch.scalars),
        };
        for (slot, (storage, layout)) in call.inputs.iter_mut().zip(&held) {
            let Storage::Cpu(storage) = &**storage else { bail!("{} needs CPU tensors", self.name()) };
            *slot = &storage.as_slice()?[span(layout)?];
        }
        let CpuStorage::F32(out) = out else { bail!("{} writes only f32", self.name()) };
        let out = &mut out[span(layout)?];
        #[cfg(test)]
        let before = out.to_vec();
        (self.launch.kernel.cpu)(&call, out);
        #[cfg(test)]
        host::check(self.launch, &call, &before, out);
        Ok(())
    }
}
