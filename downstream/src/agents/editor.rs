//! Improves on the skills. A copy of the decoder proposes segments, critics choose one, and the z-policy edits it.

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::trace::{Traced, cat};
use zpolicy_kernels::{Latent, Stream, stateful};
use zpolicy_skills::{OUTLINE_PARTS, Skills};

use super::Judge;
use crate::policy::{Inputs, ObservationSpace, PolicyConfig, ZPolicy};

pub struct Editor {
    /// It goes on learning, while the hierarchy's skills stay the clone of the demonstrations.
    pub decoder: Skills,
    pub judge: Judge,
    pub proposals: usize,
    /// An edit moves a column by at most this share of its reach.
    pub size: f32,
    /// It is 1 if the run ended worse than its clone, which then acts in its place.
    pub is_set_aside: f64,
}

stateful!(Editor, own => {
    "decoder": own.decoder.parameters,
    "judge": own.judge.parameters,
    "is_set_aside": own.is_set_aside,
});

/// A greedy policy's noise repeats after this many skills, so that an export can hold it all.
pub const NOISE_PERIOD: usize = 1024;

impl Editor {
    /// Returns the stream of a greedy policy. It depends on the count of skills alone, so it acts alike wherever it runs.
    pub fn greedy_stream(purpose: &str, skills_used: usize) -> Stream {
        Stream::new(0, &format!("{purpose} skill {}", skills_used % NOISE_PERIOD), 0)
    }

    /// Returns the noise [proposals × latent] of one choice. The first proposal is the prior's mode, and the others are its samples.
    pub fn noise(&self, stream: impl FnOnce(&str) -> Stream) -> Vec<f32> {
        let latent = self.decoder.latent().size();
        [vec![0.0; latent], stream("proposing").normals((self.proposals - 1) * latent)].concat()
    }

    /// Returns a z-policy like `policy` whose z is an edit, with one number for each column. It also reads the
    /// motion and the proposal.
    pub fn policy_for(policy: &ZPolicy, skills: &Skills, seed: u64) -> Result<ZPolicy> {
        let description = &skills.description;
        let columns = description.columns.len();
        let given = description.motion_size() + OUTLINE_PARTS * columns;
        // With no prior to add to, `from_prior` only starts the edits at zero.
        let config = PolicyConfig { from_prior: true, ..policy.config.clone() };
        let space = ObservationSpace { given, ..policy.space.clone() };
        ZPolicy::new(&config, &space, Latent::Continuous(columns), seed, policy.device())
    }

    /// Counts what it adds to each skill of a replay buffer: the context, the proposals' outlines and the segment.
    pub fn stored_numbers(&self) -> usize {
        let description = &self.decoder.description;
        let poses = self.proposals * OUTLINE_PARTS + description.architecture.stride();
        description.context() + poses * description.columns.len()
    }

    /// Returns what the critics and the policy know of each row's state, as [rows, features].
    pub fn states<'a>(&self, inputs: &Inputs, contexts: impl Iterator<Item = &'a [f32]>) -> Result<Tensor> {
        let description = &self.decoder.description;
        if description.motion_size() == 0 {
            return Ok(inputs.features.clone());
        }
        let motions = contexts.flat_map(|context| description.motion(context)).collect();
        let motions = Tensor::from_vec(motions, ((), description.motion_size()), self.decoder.device())?;
        Ok(Tensor::cat(&[&inputs.features, &motions], 1)?)
    }

    /// Returns the policy's edit [rows, columns] of each outline, from −1 to 1.
    pub fn edits(policy: &ZPolicy, states: &Tensor, outlines: &Tensor) -> Result<Tensor> {
        let features = cat(&[&states.detach(), outlines], 1)?;
        let inputs = Inputs { for_critic: features.clone(), features, prior: None, belief: None };
        Ok(policy.forward(&inputs, &mut [])?.z.mode()?.each("Tanh", Tensor::tanh)?)
    }

    /// Returns the outlines as these edits change them.
    pub fn edited(&self, outlines: &Tensor, edits: &Tensor) -> Result<Tensor> {
        let offsets = (edits * f64::from(self.size))?;
        Ok((outlines + Tensor::cat(&[&offsets; OUTLINE_PARTS], 1)?)?)
    }
}
