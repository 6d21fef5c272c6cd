//! The z-policy's inputs and memory in an export, which has one episode and keeps its memory in rows of a fixed size.

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::Distribution;
use zpolicy_kernels::trace::{Traced, row};

use super::{Heads, Inputs, ZPolicy};

impl ZPolicy {
    /// As [`Self::encode`]. `images` are from −0.5 to 0.5, and `skills_used` is [1, 1].
    pub fn traced_inputs(
        &self,
        (vector, images, tokens): (&Tensor, Vec<Tensor>, &[u32]),
        skills_used: &Tensor,
        prior: Option<Distribution>,
    ) -> Result<Inputs> {
        let features = self.network.encoder.traced(vector, skills_used, images, tokens)?;
        Ok(Inputs { for_critic: features.clone(), features, prior, belief: None })
    }

    /// Counts the numbers in each row of its memory, which starts at zero.
    pub fn memory_sizes(&self) -> Result<Vec<usize>> {
        let width = self.config.width;
        let past = self.config.memory.filter(|&span| span > 1).map(|span| (span - 1) * width);
        let beliefs = self.initial_memory(1)?;
        Ok(beliefs.iter().flat_map(|own| vec![width; 2 * own.states.len()].into_iter().chain(past)).collect())
    }

    /// As [`Self::forward`], which advances those `rows`.
    pub fn traced_forward(
        &self,
        inputs: &Inputs,
        skills_used: &Tensor,
        rows: &mut Vec<Tensor>,
    ) -> Result<Heads> {
        let mut memory = self.initial_memory(1)?;
        let mut stored = rows.iter();
        for belief in &mut memory {
            let states = belief.states.iter_mut().flat_map(|state| [&mut state.hidden, &mut state.cell]);
            states.zip(&mut stored).for_each(|(state, row)| state.clone_from(row));
            if let Some(span) = self.config.memory.filter(|&span| span > 1) {
                belief.past = stored.next().map(|past| past.reshaped((1, span - 1, ()))).transpose()?;
                belief.blanks = Some(row((0..span).rev().map(|age| age as f32))?.exceeds(skills_used)?);
            }
        }
        let heads = self.forward(inputs, &mut memory)?;
        rows.clear();
        for belief in memory {
            rows.extend(belief.states.into_iter().flat_map(|state| [state.hidden, state.cell]));
            rows.extend(belief.past.map(|past| past.reshaped((1, ()))).transpose()?);
        }
        Ok(heads)
    }
}
