//! Single skills, each with what came before and after it.

use anyhow::Result;
use candle_core::Tensor;

use crate::episode::{Discount, Episode};
use crate::policy::{Inputs, ZPolicy};

pub struct Transitions {
    pub now: Inputs,
    pub next: Inputs,
    /// [rows, latent]
    pub z: Tensor,
    /// [rows], in units of the scale that was given.
    pub rewards: Tensor,
    /// [rows]: what the value of `next` is worth, which is 0 where an episode terminated.
    pub discounts: Tensor,
}

impl Transitions {
    /// Each of `skills` is an episode and the number of one of its skills.
    pub fn new(
        skills: &[(&Episode, usize)],
        policy: &ZPolicy,
        discount: Discount,
        scale: f32,
    ) -> Result<Self> {
        let encode = |ahead: usize| {
            policy.encode(
                skills.iter().map(|&(episode, skill)| (skill + ahead, episode.observation(skill + ahead))),
            )
        };
        let (segments, device) =
            (skills.iter().map(|&(episode, skill)| &episode.segments[skill]), policy.device());
        Ok(Self {
            now: encode(0)?,
            next: encode(1)?,
            z: Tensor::new(Vec::from_iter(segments.clone().map(|segment| &segment.choice.z[..])), device)?,
            rewards: Tensor::from_iter(segments.map(|segment| segment.reward / scale), device)?,
            discounts: Tensor::from_iter(
                skills.iter().map(|&(episode, skill)| discount.across(episode, skill)),
                device,
            )?,
        })
    }
}
