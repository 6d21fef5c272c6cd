//! What a memory has held that differs most from the present.

use candle_core::{Result, Tensor, bail};

use super::planes_mut;
use crate::launch::{kernel, with_gradient};

/// For each of the last `new` slots of `known` [episodes, slots, width], and each column, returns the value among the
/// `span` slots up to it that is furthest from its own, as [episodes, new, width]. Of equals it takes the earliest, and
/// its own if none differs.
pub fn furthest_of_last(known: &Tensor, new: usize, span: usize) -> Result<Tensor> {
    let (episodes, slots, width) = known.dims3()?;
    if new > slots || span == 0 {
        bail!("{slots} slots do not hold {new} new ones with a span of {span}");
    }
    let sizes = [slots, width, new, span];
    let both =
        furthest().on(episodes * new * width, &[known]).sizes(&sizes).output((2, episodes, new, width))?;
    let winners = both.get(1)?;
    with_gradient(both.get(0)?.force_contiguous()?, [known], move |gradient| {
        let inputs = [gradient, &winners];
        let launch = furthest_backward().on(episodes * slots * width, &inputs);
        Ok([Some(launch.sizes(&sizes).output((episodes, slots, width))?)])
    })
}

kernel! {
    /// Writes the values, and then their slots.
    fn furthest(call, out) {
        let [slots, width, new, span] = call.sizes;
        let [values, winners] = planes_mut(out, out.len() / 2);
        for (row, (values, winners)) in values.chunks_exact_mut(width).zip(winners.chunks_exact_mut(width)).enumerate() {
            let at = |slot: usize| &call.inputs[0][(row / new * slots + slot) * width..][..width];
            let now = slots - new + row % new;
            values.copy_from_slice(at(now));
            winners.fill(now as f32);
            for slot in now.saturating_sub(span - 1)..now {
                for (((value, winner), own), &then) in values.iter_mut().zip(&mut *winners).zip(at(now)).zip(at(slot)) {
                    let is_further = (then - own).abs() > (*value - own).abs();
                    (*value, *winner) = if is_further { (then, slot as f32) } else { (*value, *winner) };
                }
            }
        }
    }
}

kernel! {
    fn furthest_backward(call, out) {
        let [slots, width, new, _] = call.sizes;
        let [gradient, winners, ..] = call.inputs;
        for (row, (gradient, winners)) in gradient.chunks_exact(width).zip(winners.chunks_exact(width)).enumerate() {
            let own = &mut out[row / new * slots * width..];
            for (column, (gradient, &winner)) in gradient.iter().zip(winners).enumerate() {
                own[winner as usize * width + column] += gradient;
            }
        }
    }
}
