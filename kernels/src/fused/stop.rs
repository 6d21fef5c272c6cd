//! The stop head: a two-way softmax, a choice and its log-probability.

use candle_core::{Result, Tensor};

use super::{expect_shape, planes, planes_mut};
use crate::launch::{kernel, with_gradient};
use crate::math::{sigmoid, softplus};

/// Each tensor is [rows].
pub struct StopOutput {
    /// The log-probability of the choice that was made. Only this field has a gradient.
    pub log_probability: Tensor,
    pub probability: Tensor,
    /// 1 to stop and 0 to go on.
    pub stop: Tensor,
}

/// `logits` is [rows, 2], and index 1 means stop. A row stops if its `threshold` [rows] is below
/// the probability: so a uniform one samples, 0.5 is greedy, and −1 or 2 replays a known choice.
pub fn stop_head(logits: &Tensor, threshold: &Tensor) -> Result<StopOutput> {
    let rows = threshold.dims1()?;
    expect_shape("the stop logits", logits, (rows, 2))?;
    let out = stop_choice().on(rows, &[logits, threshold]).output((3, rows))?;
    let probability = out.get(1)?;
    let stop = out.get(2)?;
    let log_probability = with_gradient(out.get(0)?, [logits], move |gradient| {
        Ok([Some(stop_choice_backward().on(rows, &[&out, gradient]).output((rows, 2))?)])
    })?;
    Ok(StopOutput { log_probability, probability, stop })
}

kernel! {
    fn stop_choice(call, out) {
        let [logits, threshold, ..] = call.inputs;
        let rows = threshold.len();
        let logits = &logits.as_chunks::<2>().0[..rows];
        let [log_probability, probability, stop] = planes_mut(out, rows);
        for k in 0..rows {
            let lead = logits[k][1] - logits[k][0];
            probability[k] = sigmoid(lead);
            let stops = threshold[k] < probability[k];
            log_probability[k] = -softplus(if stops { -lead } else { lead });
            stop[k] = f32::from(stops);
        }
    }
}

kernel! {
    fn stop_choice_backward(call, out) {
        let [forward, gradient, ..] = call.inputs;
        let [_, probability, stop] = planes(forward, gradient.len());
        for (k, pair) in out.as_chunks_mut::<2>().0[..gradient.len()].iter_mut().enumerate() {
            let d_lead = gradient[k] * (stop[k] - probability[k]);
            *pair = [-d_lead, d_lead];
        }
    }
}
