//! The CUDA source, compiled for the host.

use std::process::Command;
use std::sync::LazyLock;

use candle_core::{Error, Result};
use libloading::Library;

use super::{Grid, SOURCE};

static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("kernels.c");
    let library = folder.path().join("kernels.so");
    std::fs::write(&source, [include_str!("../../cuda/host.h"), SOURCE].concat()).unwrap();
    let mut compiler = Command::new("cc");
    // macOS calls its coroutines deprecated.
    compiler.args(["-O1", "-Wall", "-Werror", "-Wno-deprecated-declarations", "-shared", "-fPIC", "-o"]);
    compiler.args([&library, &source]).arg("-lm");
    assert!(compiler.status().expect("these tests need a C compiler named cc").success());
    unsafe { Library::new(library.as_os_str()) }.unwrap()
});

pub unsafe fn launch<T>(name: &str, grid: Grid, arguments: &T) -> Result<()> {
    let kernel = unsafe { LIBRARY.get::<extern "C" fn(&T, i32, i32, i32)>(name) }.map_err(Error::wrap)?;
    kernel(arguments, size_of::<T>() as i32, grid.blocks as i32, grid.threads as i32);
    Ok(())
}
