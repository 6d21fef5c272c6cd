//! Two critics of the segment that is run. They are part of the policy, since it chooses by them.

use anyhow::Result;
use candle_core::{DType, Device, Tensor};
use zpolicy_kernels::fused::{Activation, one_hot_max};
use zpolicy_kernels::trace::cat;
use zpolicy_kernels::{Linear, LinearInit, Mlp, Network, Parameters};

pub struct Judge {
    pub parameters: Parameters,
    critics: [Mlp; 2],
}

impl Judge {
    /// They start by valuing all segments alike.
    pub fn new(inputs: usize, widths: &[usize], seed: u64, device: &Device) -> Result<Self> {
        let (parameters, critics) = Parameters::build(seed, device, |vb| {
            let critic = |name: &str| {
                let vb = vb.pp(name);
                let trunk = Mlp::new(inputs, widths, Activation::LayerNormRelu, vb.pp("trunk"))?;
                let last = widths.last().copied().unwrap_or(inputs);
                anyhow::Ok(trunk.then(Linear::with_init(last, 1, LinearInit::gain(0.0), vb.pp("output"))?))
            };
            Ok([critic("first")?, critic("second")?])
        })?;
        Ok(Self { parameters, critics })
    }

    /// Maps `states` [rows, features] and `outlines` [rows, outline] to the logits [rows, 2] of values from 0 to 1.
    pub fn logits(&self, states: &Tensor, outlines: &Tensor) -> Result<Tensor> {
        let mut network = Network::default();
        for critic in &self.critics {
            network.chain(Network::INPUT, &critic.layers);
        }
        Ok(cat(&network.run(&cat(&[states, outlines], 1)?)?, 1)?)
    }

    /// Marks each row's best proposal with a 1, or the first of those that tie. `proposals` is [rows, count, outline],
    /// and the marks are [rows, count].
    pub fn best(&self, states: &Tensor, proposals: &Tensor) -> Result<Tensor> {
        let (rows, count, _) = proposals.dims3()?;
        if count == 1 {
            return Ok(Tensor::ones((rows, 1), DType::F32, states.device())?);
        }
        let repeated = states.detach().unsqueeze(1)?.repeat((1, count, 1))?.flatten_to(1)?;
        let logits = self.logits(&repeated, &proposals.flatten_to(1)?)?.detach().sum(1)?;
        Ok(one_hot_max(&logits.reshape((rows, count))?)?)
    }
}

/// Maps logits to values.
pub fn sigmoid(logits: &Tensor) -> Result<Tensor> {
    Ok((logits * 0.5)?.tanh()?.affine(0.5, 0.5)?)
}
