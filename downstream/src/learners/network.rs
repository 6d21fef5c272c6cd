//! The networks that learners keep beside the policy.

use anyhow::Result;
use candle_core::{Device, Tensor};
use zpolicy_kernels::fused::Activation;
use zpolicy_kernels::{Adam, AdamStep, Linear, Mlp, Parameters, State};

/// Two layers and a linear output that starts near zero, with their optimiser.
pub struct Network {
    pub parameters: Parameters,
    trunk: Mlp,
    output: Linear,
    adam: Adam,
}

impl Network {
    /// Networks of different names start from different weights.
    pub fn new(name: &str, [inputs, width, outputs]: [usize; 3], seed: u64, device: &Device) -> Result<Self> {
        let mut parameters = Parameters::new(seed, device);
        let trunk =
            Mlp::new(&mut parameters, &format!("{name}.trunk"), &[inputs, width, width], Activation::Relu)?;
        let output = Linear::near(&mut parameters, &format!("{name}.output"), (width, outputs), 0.0, 0.1)?;
        Ok(Self { adam: Adam::new(&parameters)?, parameters, trunk, output })
    }

    /// With layer normalisation before each activation, if `is_wanted`.
    pub fn normalised(self, is_wanted: bool) -> Self {
        Self { trunk: if is_wanted { self.trunk.normalised() } else { self.trunk }, ..self }
    }

    /// [rows, inputs] to [rows, outputs].
    pub fn forward(&self, inputs: &Tensor) -> Result<Tensor> {
        self.output.forward(&self.trunk.forward(inputs)?)
    }

    pub fn step(&mut self, gradient: &Tensor, learning_rate: f64) -> Result<()> {
        self.adam.step(&self.parameters, gradient, AdamStep { learning_rate, max_norm: Some(1.0) }).map(drop)
    }

    pub fn save(&self) -> Result<State> {
        let mut state = State::default();
        state.nest("weights", self.parameters.save()?);
        state.nest("adam", self.adam.save()?);
        Ok(state)
    }

    pub fn load(&mut self, state: &State) -> Result<()> {
        self.parameters.load(&state.part("weights"))?;
        self.adam.load(&state.part("adam"))
    }
}
