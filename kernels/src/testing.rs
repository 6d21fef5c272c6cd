//! What the tests of every module share.

use std::sync::LazyLock;

use candle_core::{Device, Shape, Tensor};

use crate::{Stream, open_device};

pub fn device() -> &'static Device {
    static DEVICE: LazyLock<Device> =
        LazyLock::new(|| open_device(&std::env::var("ZPOLICY_TEST_DEVICE").unwrap_or("cpu".into())).unwrap());
    &DEVICE
}

pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

pub fn assert_close(what: &str, found: &[f32], expected: &[f32]) {
    assert_eq!(found.len(), expected.len(), "{what}");
    // A sum that cancels is as uncertain as its terms, so the typical size counts as well.
    let mut sizes: Vec<_> =
        expected.iter().map(|value| value.abs()).filter(|size| size.is_finite()).collect();
    sizes.sort_by(f32::total_cmp);
    let typical = sizes.get(sizes.len() / 2).map_or(1.0, |size| size.max(1.0));
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        let close = (found - expected).abs() <= 1e-4 * expected.abs().max(typical);
        assert!(close || (found.is_nan() && expected.is_nan()), "{what}[{index}] is {found}, not {expected}");
    }
}

pub fn random(name: &str, shape: impl Into<Shape>, scale: f32) -> Tensor {
    let shape = shape.into();
    let values = Stream::new(0, name, shape.elem_count() as u64).normals(shape.elem_count());
    Tensor::from_vec(values, shape, &Device::Cpu).unwrap().affine(scale.into(), 0.0).unwrap()
}
