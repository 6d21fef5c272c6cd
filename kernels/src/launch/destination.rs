//! Lets a backward pass write weights' gradients where the optimiser reads them.
//!
//! candle would allocate each gradient, add it to fresh zeros and leave it to be copied, and would work
//! out those of networks that are not being trained. For small batches that costs as much as the products.

use std::cell::RefCell;
use std::collections::HashMap;

use candle_core::backprop::GradStore;
use candle_core::{Result, Tensor, TensorId};

thread_local! {
    /// Those of the pass that this thread is running. candle's backward pass takes no context.
    static DESTINATIONS: RefCell<Option<HashMap<TensorId, Tensor>>> = const { RefCell::new(None) };
}

/// Runs the backward pass of `loss`. Operations that use [`route_gradient`] add to the destinations of
/// those weights, and skip all other weights. What other operations find is in the store, as usual.
pub fn backward_into(loss: &Tensor, destinations: HashMap<TensorId, Tensor>) -> Result<GradStore> {
    // A thread that waits for a shard may take up another pass meanwhile.
    let outer = DESTINATIONS.replace(Some(destinations));
    let found = loss.backward();
    DESTINATIONS.set(outer);
    found
}

/// Calls `add` with the tensor to which `input`'s gradient must be added, if it needs one. Returns what
/// is left for candle to take further.
pub fn route_gradient(input: &Tensor, add: impl FnOnce(&Tensor) -> Result<()>) -> Result<Option<Tensor>> {
    let chosen = DESTINATIONS.with_borrow(|all| Some(all.as_ref()?.get(&input.id()).cloned()));
    match chosen.filter(|_| input.is_variable()) {
        Some(destination) => destination.map_or(Ok(()), |out| add(&out)).map(|()| None),
        None if input.track_op() => {
            let gradient = input.zeros_like()?;
            add(&gradient).map(|()| Some(gradient))
        }
        None => Ok(None),
    }
}
