//! The policy-gradient loss over episodes of unequal length. A mask is 1 for a skill
//! that ran and 0 after its episode's end, and what lies under a 0 is never read into a result.

use candle_core::{Result, Tensor};

use super::{expect_shape, planes, planes_mut};
use crate::launch::{kernel, with_gradient};

/// `terms` are log p(z), log p(stop) and the KL, each [skills × episodes]. `weights`
/// [3, skills, episodes] holds z's advantage, the stop's advantage and the mask. Returns, as
/// [3, episodes], −Σ advantage × log p for z and for the stop, and Σ KL.
pub fn episode_losses(terms: [&Tensor; 3], weights: &Tensor) -> Result<Tensor> {
    let (_, skills, episodes) = weights.dims3()?;
    expect_shape("the weights", weights, (3, skills, episodes))?;
    terms.iter().try_for_each(|term| expect_shape("a loss term", term, skills * episodes))?;
    let inputs = [terms[0], terms[1], terms[2], weights];
    let out = loss_terms().on(episodes, &inputs).sizes(&[skills]).output((3, episodes))?;
    let weights = weights.detach();
    with_gradient(out, terms, move |gradient| {
        let threads = skills * episodes;
        let all = loss_terms_backward()
            .on(threads, &[&weights, gradient])
            .sizes(&[episodes])
            .output((3, threads))?;
        Ok([Some(all.get(0)?), Some(all.get(1)?), Some(all.get(2)?)])
    })
}

kernel! {
    fn loss_terms(call, out) {
        let [z, stop, kl, weights, ..] = call.inputs;
        let episodes = out.len() / 3;
        let [z_advantage, stop_advantage, mask] = planes(weights, z.len());
        let [z_loss, stop_loss, kl_loss] = planes_mut(out, episodes);
        for first in (0..z.len()).step_by(episodes) {
            let [z, stop, kl, z_advantage, stop_advantage, mask] =
                [z, stop, kl, z_advantage, stop_advantage, mask].map(|all| &all[first..][..episodes]);
            for k in 0..episodes {
                let used = |value: f32| if mask[k] != 0.0 { value } else { 0.0 };
                z_loss[k] -= used(z_advantage[k] * z[k]);
                stop_loss[k] -= used(stop_advantage[k] * stop[k]);
                kl_loss[k] += used(kl[k]);
            }
        }
    }
}

kernel! {
    fn loss_terms_backward(call, out) {
        let [weights, gradient, ..] = call.inputs;
        let [episodes, ..] = call.sizes;
        let count = out.len() / 3;
        let [z_advantage, stop_advantage, mask] = planes(weights, count);
        let [d_z, d_stop, d_kl] = planes(gradient, episodes);
        let [z, stop, kl] = planes_mut(out, count);
        for first in (0..count).step_by(episodes) {
            let [z_advantage, stop_advantage, mask] = [z_advantage, stop_advantage, mask].map(|all| &all[first..][..episodes]);
            let [z, stop, kl] = [&mut *z, &mut *stop, &mut *kl].map(|all| &mut all[first..][..episodes]);
            for k in 0..episodes {
                let used = |value: f32| if mask[k] != 0.0 { value } else { 0.0 };
                z[k] = used(-z_advantage[k] * d_z[k]);
                stop[k] = used(-stop_advantage[k] * d_stop[k]);
                kl[k] = used(d_kl[k]);
            }
        }
    }
}
