//! Operations with several results.
//!
//! candle's have one. Cutting that into parts would cost each part's gradient a padding with zeros and two sums. So each
//! result hangs on one empty tensor, and leaves its gradient aside. The empty one's turn comes after all of theirs.

use std::cell::RefCell;
use std::collections::HashMap;

use candle_core::{DType, Result, Tensor, TensorId};

use super::with_gradient;

thread_local! {
    /// By the operation's first value, and the result's number.
    static SET_ASIDE: RefCell<HashMap<(TensorId, usize), Tensor>> = RefCell::default();
}

/// Runs a backward pass apart from any that this thread is in the middle of.
pub fn apart<T>(pass: impl FnOnce() -> T) -> T {
    let outer = SET_ASIDE.take();
    let result = pass();
    SET_ASIDE.set(outer);
    result
}

/// As [`with_gradient`]. `backward` takes a contiguous gradient for each of `values`, which is zero for one that was not used.
pub fn with_gradients<const N: usize>(
    mut values: Vec<Tensor>,
    inputs: [&Tensor; N],
    backward: impl Fn(&[Tensor]) -> Result<[Option<Tensor>; N]> + Send + Sync + 'static,
) -> Result<Vec<Tensor>> {
    if !inputs.iter().any(|input| input.track_op()) {
        return Ok(values);
    }
    if let [only] = &mut values[..] {
        *only = with_gradient(only.clone(), inputs, move |gradient| backward(&[gradient.contiguous()?]))?;
        return Ok(values);
    }
    let key = values[0].id();
    let empty = Tensor::zeros(0, DType::F32, values[0].device())?;
    let all = values.clone();
    let joint = with_gradient(empty.clone(), inputs, move |_| {
        let gradient = |(index, value): (usize, &Tensor)| {
            SET_ASIDE
                .with_borrow_mut(|found| found.remove(&(key, index)))
                .map_or_else(|| value.zeros_like(), Ok)
        };
        backward(&all.iter().enumerate().map(gradient).collect::<Result<Vec<_>>>()?)
    })?;
    let result = |(index, value)| {
        let empty = empty.clone();
        with_gradient(value, [&joint], move |gradient| {
            let gradient = gradient.contiguous()?;
            SET_ASIDE.with_borrow_mut(|found| found.insert((key, index), gradient));
            Ok([Some(empty.clone())])
        })
    };
    values.into_iter().enumerate().map(result).collect()
}
