//! The value networks that learners keep beside the policy.

use anyhow::Result;
use candle_core::{Device, Tensor};
use candle_nn::Module;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::Activation;
use zpolicy_kernels::{Adam, AdamStep, Linear, LinearInit, Mlp, Parameters, stateful};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CriticConfig {
    /// Units in each layer of a critic.
    #[schemars(range(min = 1, max = 1024), extend("fixed" = true))]
    pub critic_width: usize,
    /// Hidden layers of a critic.
    #[schemars(range(min = 1, max = 8), extend("fixed" = true))]
    pub critic_layers: usize,
    /// A critic's learning rate, which does not decay.
    #[schemars(range(min = 0, max = 1))]
    pub critic_learning_rate: f64,
}

impl Default for CriticConfig {
    fn default() -> Self {
        Self { critic_width: 64, critic_layers: 2, critic_learning_rate: 0.002 }
    }
}

/// An MLP whose linear output starts near zero, with its optimiser.
pub struct Critic {
    pub parameters: Parameters,
    network: Mlp,
    adam: Adam,
    learning_rate: f64,
}

stateful!(Critic, critic => { "weights": critic.parameters, "adam": critic.adam });

impl Critic {
    /// Critics of different names start from different weights.
    pub fn new(
        name: &str,
        [inputs, outputs]: [usize; 2],
        activation: Activation,
        config: &CriticConfig,
        seed: u64,
        device: &Device,
    ) -> Result<Self> {
        let width = config.critic_width;
        let (parameters, network) = Parameters::build(seed, device, |vb| {
            let vb = vb.pp(name);
            let trunk = Mlp::new(inputs, &vec![width; config.critic_layers], activation, vb.pp("trunk"))?;
            Ok(trunk.then(Linear::with_init(width, outputs, LinearInit::gain(0.1), vb.pp("output"))?))
        })?;
        Ok(Self {
            adam: Adam::new(&parameters)?,
            parameters,
            network,
            learning_rate: config.critic_learning_rate,
        })
    }

    /// Maps [rows, inputs] to [rows, outputs].
    pub fn forward(&self, inputs: &Tensor) -> Result<Tensor> {
        Ok(self.network.forward(inputs)?)
    }

    pub fn step(&mut self, gradient: &Tensor) -> Result<()> {
        let settings = AdamStep { learning_rate: self.learning_rate, max_norm: Some(1.0) };
        self.adam.step(&self.parameters, gradient, settings).map(drop)
    }
}
