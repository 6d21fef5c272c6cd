//! The value networks that learners keep beside the policy.

use anyhow::Result;
use candle_core::{Device, Tensor};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::Activation;
use zpolicy_kernels::{Adam, AdamStep, Linear, LinearInit, Mlp, Network, Parameters, stateful};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CriticConfig {
    /// Units in each layer of a critic.
    #[schemars(range(min = 1, max = 1024), extend("fixed" = true))]
    critic_width: usize,
    /// Hidden layers of a critic.
    #[schemars(range(min = 1, max = 8), extend("fixed" = true))]
    critic_layers: usize,
    /// A critic's learning rate, which does not decay.
    #[schemars(range(min = 0, max = 1))]
    critic_learning_rate: f64,
}

impl Default for CriticConfig {
    fn default() -> Self {
        Self { critic_width: 64, critic_layers: 2, critic_learning_rate: 0.002 }
    }
}

/// An MLP whose linear output starts near zero, with its optimiser.
pub struct Critic {
    pub parameters: Parameters,
    trunk: Mlp,
    output: Linear,
    adam: Adam,
    learning_rate: f64,
}

stateful!(Critic, critic => { "weights": critic.parameters, "adam": critic.adam });

impl Critic {
    /// Critics of different names start from different weights.
    pub fn new(
        name: &str,
        [inputs, outputs]: [usize; 2],
        config: &CriticConfig,
        seed: u64,
        device: &Device,
    ) -> Result<Self> {
        let &CriticConfig { critic_width: width, critic_layers: layers, critic_learning_rate: learning_rate } =
            config;
        let (parameters, (trunk, output)) = Parameters::build(seed, device, |vb| {
            let trunk = Mlp::new(inputs, &vec![width; layers], Activation::Relu, vb.pp(name).pp("trunk"))?;
            Ok((trunk, Linear::with_init(width, outputs, LinearInit::gain(0.1), vb.pp(name).pp("output"))?))
        })?;
        Ok(Self { adam: Adam::new(&parameters)?, parameters, trunk, output, learning_rate })
    }

    pub fn with_layer_norm(mut self, is_wanted: bool) -> Self {
        let activation = if is_wanted { Activation::LayerNormRelu } else { Activation::Relu };
        self.trunk.layers = self.trunk.layers.into_iter().map(|layer| layer.then(activation)).collect();
        self
    }

    /// Maps [rows, inputs] to [rows, outputs].
    pub fn forward(&self, inputs: &Tensor) -> Result<Tensor> {
        Ok(Network::sequence(inputs, self.trunk.layers.iter().chain([&self.output]))?)
    }

    pub fn step(&mut self, gradient: &Tensor) -> Result<()> {
        let settings = AdamStep { learning_rate: self.learning_rate, max_norm: Some(1.0) };
        self.adam.step(&self.parameters, gradient, settings).map(drop)
    }
}
