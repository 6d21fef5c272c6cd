//! A learner in Python, which chooses z in the z-policy's place.

use anyhow::{Result, ensure};
use itertools::Itertools;
use zpolicy_kernels::Latent;
use zpolicy_sim::Diverged;

use crate::episode::{Choice, SubEnv};
use crate::policy::Normaliser;
use crate::python::{Object, Reader};

pub struct Guest {
    pub object: Box<dyn Object>,
    pub reader: Reader,
}

impl Guest {
    /// `noise` is [episodes × latent], and zero for a greedy choice.
    pub(super) fn choose(
        &self,
        envs: &[SubEnv],
        normaliser: &Normaliser,
        noise: Vec<f32>,
        seed: u32,
    ) -> Result<Vec<Choice>> {
        let seen = envs.iter().map(|env| (env.episode.segments.len(), &env.episode.last));
        let z = self.object.act(self.reader.observations(seen, normaliser), noise, seed)?;
        ensure!(
            z.iter().all(|number| number.is_finite()),
            Diverged("the learner's act returned NaN or infinity. Lower its learning rate".into())
        );
        Ok(choices_of(&z, self.reader.latent))
    }
}

/// Takes z as [episodes × latent]. For codes, the largest number of a row names the code.
pub fn choices_of(z: &[f32], latent: Latent) -> Vec<Choice> {
    let choice = |row: &[f32]| {
        let z = match latent {
            Latent::Continuous(_) => row.to_vec(),
            Latent::Code(codes) => {
                let chosen = row.iter().position_min_by(|a, b| b.total_cmp(a));
                (0..codes).map(|code| f32::from(Some(code) == chosen)).collect()
            }
        };
        Choice { z, ..Choice::default() }
    };
    z.chunks_exact(latent.size()).map(choice).collect()
}
