//! Lets a backward pass write weights' gradients where the optimiser reads them.
//!
//! candle would allocate each gradient, add it to fresh zeros and leave it to be copied, and would work
//! out those of networks that are not being trained. For small batches that costs as much as the products.

use std::cell::RefCell;
use std::collections::HashMap;

use candle_core::{DType, Result, Tensor, TensorId, bail};

use super::mix;
use super::outputs::apart;

/// One weight's part of a gradient vector.
#[derive(Clone)]
pub struct Destination {
    /// It has the weight's shape.
    pub view: Tensor,
    /// Destinations with the same number are parts of one vector.
    pub vector: usize,
    /// Nothing has been written to it. Whoever claims it first sets it to zero, and has it in the cache.
    pub is_blank: bool,
}

thread_local! {
    /// Those of the pass that this thread is running. candle's backward pass takes no context.
    static DESTINATIONS: RefCell<Option<HashMap<TensorId, Destination>>> = const { RefCell::new(None) };
}

/// Runs the backward pass of `loss`, and returns the gradient for each list of weights as one vector.
/// Fused operations skip all other weights. Also returns the weights that it did not reach.
pub fn gradient_vectors(loss: &Tensor, networks: &[Vec<&Tensor>]) -> Result<(Vec<Tensor>, Vec<TensorId>)> {
    let mut vectors = Vec::new();
    let mut destinations = HashMap::new();
    for (number, weights) in networks.iter().enumerate() {
        let count = weights.iter().map(|weight| weight.elem_count()).sum::<usize>();
        let mut offset = 0;
        // SAFETY: each part is set to zero before it is read: when it is claimed, or else below.
        #[allow(unsafe_code)]
        let vector = unsafe { Tensor::empty(count, DType::F32, loss.device())? };
        for weight in weights {
            let view = vector.narrow(0, offset, weight.elem_count())?.reshape(weight.shape())?;
            destinations.insert(weight.id(), Destination { view, vector: number, is_blank: true });
            offset += weight.elem_count();
        }
        vectors.push(vector);
    }
    // A thread that waits for a shard may take up another pass meanwhile.
    let outer = DESTINATIONS.replace(Some(destinations));
    let found = apart(|| loss.backward());
    let mut destinations = DESTINATIONS.replace(outer).unwrap_or_default();
    let found = found?;
    let mut unreached = Vec::new();
    // A hash map's order would make each step another graph on a GPU.
    let in_order = networks.iter().flatten().filter_map(|weight| destinations.remove_entry(&weight.id()));
    for (id, destination) in in_order {
        unreached.extend((destination.is_blank && found.get_id(id).is_none()).then_some(id));
        let out = destination.ready()?;
        found.get_id(id).map_or(Ok(()), |gradient| mix(&out, 1.0, gradient, 1.0))?;
    }
    Ok((vectors, unreached))
}

impl Destination {
    fn ready(self) -> Result<Tensor> {
        if self.is_blank {
            self.view.zero_set()?;
        }
        Ok(self.view)
    }
}

/// Returns where a weight's gradient goes, if this pass wants it.
pub fn claim(weight: &Tensor) -> Result<Option<Destination>> {
    DESTINATIONS.with_borrow_mut(|all| {
        let Some(all) = all else {
            bail!("a network's gradient comes from Parameters::gradient, not from backward")
        };
        let claim = |own: &mut Destination| Destination {
            is_blank: std::mem::take(&mut own.is_blank),
            ..own.clone()
        };
        Ok(all.get_mut(&weight.id()).map(claim))
    })
}

/// Calls `add` with the tensor to which `input`'s gradient must be added, if it needs one. Returns what
/// is left for candle to take further.
pub fn route_gradient(input: &Tensor, add: impl FnOnce(&Tensor) -> Result<()>) -> Result<Option<Tensor>> {
    if input.is_variable() && DESTINATIONS.with_borrow(Option::is_some) {
        return claim(input)?.map_or(Ok(()), |destination| add(&destination.ready()?)).map(|()| None);
    }
    let gradient = input.track_op().then(|| input.zeros_like()).transpose()?;
    gradient.as_ref().map_or(Ok(()), add)?;
    Ok(gradient)
}
