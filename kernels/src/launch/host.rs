//! In tests, every launch on the CPU also runs the CUDA source, compiled for the host, over the
//! grid that a GPU would get. The two must agree.
#![allow(unsafe_code)]

use candle_core::Device;

use super::grid::{BLOCK, RawCall};
use super::{Call, Launch};

/// Values laid around each buffer. Writing them is caught, and reading them spoils the result.
const FENCE: [f32; 2 * BLOCK] = [f32::NAN; 2 * BLOCK];

/// The CPU form turned `out` into `expected`. It skips a real GPU, whose machine may have no compiler.
pub fn check(launch: &Launch, call: &Call, out: &[f32], expected: &[f32]) {
    if crate::testing::device().is_cuda() {
        return;
    }
    let fenced = |values: &[f32]| [&FENCE, values, &FENCE].concat();
    let inputs = call.inputs.map(fenced);
    let mut result = fenced(out);
    let addresses = inputs.each_ref().map(|input| input[FENCE.len()..].as_ptr() as u64);
    let raw = RawCall::new(launch, &addresses, result[FENCE.len()..].as_mut_ptr() as u64);
    let name = launch.kernel.name;
    unsafe { crate::gpu::launch(&Device::Cpu, name, raw.grid(), &raw) }.unwrap();
    let after = result.split_off(FENCE.len() + out.len());
    let inside = result.split_off(FENCE.len());
    assert!(result.iter().chain(&after).all(|value| value.is_nan()), "{name} wrote outside");
    crate::testing::assert_close(&format!("{name} from its CUDA source"), &inside, expected);
}
