//! In tests, every launch on the CPU also runs the CUDA source, compiled for the host, over the
//! grid that a GPU would get. The two must agree.
#![allow(unsafe_code)]

use std::process::Command;
use std::sync::OnceLock;

use libloading::Library;

use super::grid::{BLOCK, RawCall, SOURCE};
use super::{Call, Launch};

/// Values laid around each buffer. Writing them is caught, and reading them spoils the result.
const FENCE: [f32; 2 * BLOCK as usize] = [f32::NAN; 2 * BLOCK as usize];

fn library() -> &'static Library {
    static COMPILED: OnceLock<Library> = OnceLock::new();
    COMPILED.get_or_init(|| {
        let folder = tempfile::tempdir().unwrap();
        let source = folder.path().join("kernels.c");
        let library = folder.path().join("kernels.so");
        std::fs::write(&source, SOURCE).unwrap();
        let mut compiler = Command::new("cc");
        compiler
            .args(["-O1", "-Wall", "-Werror", "-shared", "-fPIC", "-o"])
            .args([&library, &source])
            .arg("-lm");
        assert!(compiler.status().expect("these tests need a C compiler named cc").success());
        unsafe { Library::new(library.as_os_str()) }.unwrap()
    })
}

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
    let kernel = unsafe { library().get::<extern "C" fn(RawCall, u32, u32)>(name) }.unwrap();
    kernel(raw, raw.blocks(), BLOCK);
    let after = result.split_off(FENCE.len() + out.len());
    let inside = result.split_off(FENCE.len());
    assert!(result.iter().chain(&after).all(|value| value.is_nan()), "{name} wrote outside");
    crate::testing::assert_close(&format!("{name} from its CUDA source"), &inside, expected);
}
