//! The layers between the features and the heads. Their output is a belief, of which there may be several.

use anyhow::Result;
use candle_core::Tensor;
use candle_nn::{Module, VarBuilder};
use zpolicy_kernels::fused::{Activation, softmax};
use zpolicy_kernels::trace::{Traced, cat};
use zpolicy_kernels::{Linear, Lstm, Mlp};

use super::PolicyConfig;
use super::memory::{Attention, Memory};

enum Trunk {
    Recurrent(Lstm),
    Attending(Attention),
    Plain(Mlp),
}

pub struct Beliefs {
    trunks: Vec<Trunk>,
    /// With several beliefs, it gives the query that weighs them, as in Ye et al. (2020).
    query: Option<Linear>,
}

impl Beliefs {
    pub fn new(config: &PolicyConfig, inputs: usize, vb: &VarBuilder) -> Result<Self> {
        let &PolicyConfig { width, layers, .. } = config;
        let count = if config.separate_beliefs { config.auxiliary.len().max(1) } else { 1 };
        let trunk = |index: usize| {
            let vb = if count == 1 { vb.clone() } else { vb.pp("beliefs").pp(index) };
            Ok(match (config.memory, config.recurrent) {
                (Some(span), _) => Trunk::Attending(Attention::new(inputs, width, span, vb.pp("attention"))?),
                (None, true) => Trunk::Recurrent(Lstm::new(inputs, width, layers, vb.pp("lstm"))?),
                (None, false) => {
                    Trunk::Plain(Mlp::new(inputs, &vec![width; layers], Activation::Tanh, vb.pp("trunk"))?)
                }
            })
        };
        let query = (count > 1).then(|| Linear::new(inputs, width, vb.pp("belief_query"))).transpose()?;
        Ok(Self { trunks: (0..count).map(trunk).collect::<Result<_>>()?, query })
    }

    pub fn initial_memory(&self, episodes: usize) -> Result<Vec<Memory>> {
        let blank = |trunk: &Trunk| {
            let states =
                if let Trunk::Recurrent(lstm) = trunk { lstm.zero_state(episodes)? } else { Vec::new() };
            Ok(Memory { episodes, states, ..Memory::default() })
        };
        self.trunks.iter().map(blank).collect()
    }

    /// Returns each belief as [rows, width], and advances `memory`. Plain layers need none.
    pub fn each(&self, features: &Tensor, memory: &mut [Memory]) -> Result<Vec<Tensor>> {
        let belief = |(index, trunk): (usize, &Trunk)| match trunk {
            Trunk::Recurrent(lstm) => Ok(lstm.forward(features, &mut memory[index].states)?),
            Trunk::Attending(attention) => attention.forward(features, &mut memory[index]),
            Trunk::Plain(mlp) => Ok(mlp.forward(features)?),
        };
        self.trunks.iter().enumerate().map(belief).collect()
    }

    /// Returns the layers of a lone belief with no memory, which can run as one network with the heads.
    pub fn plain(&self) -> Option<&[Linear]> {
        if let [Trunk::Plain(mlp)] = &self.trunks[..] { Some(&mlp.layers) } else { None }
    }

    /// Returns the beliefs as one, [rows, width], and advances `memory`.
    pub fn joined(&self, features: &Tensor, memory: &mut [Memory]) -> Result<Tensor> {
        let mut beliefs = self.each(features, memory)?;
        let Some(query) = &self.query else { return Ok(beliefs.remove(0)) };
        let (rows, width) = beliefs[0].dims2()?;
        let beliefs = cat(&beliefs, 1)?.reshaped((rows, (), width))?;
        let scores = beliefs.times(&query.forward(features)?.reshaped((rows, 1, width))?)?.sum_along(2)?;
        let weights = softmax(&scores.reshaped((rows, ()))?.scaled((width as f64).sqrt().recip(), 0.0)?)?;
        Ok(beliefs.times(&weights.reshaped((rows, (), 1))?)?.sum_along(1)?.reshaped((rows, width))?)
    }
}
