//! A linear layer's weights and activation. A [`Network`](crate::Network) runs it.

use candle_core::{Result, Tensor};
use candle_nn::{Init, VarBuilder};

use crate::fused::Activation;

/// The initialisation of a linear layer.
#[derive(Clone, Copy)]
pub struct LinearInit {
    /// A factor on PyTorch's range of weights and biases.
    pub gain: f32,
    /// The centre of the biases.
    pub bias: f32,
}

impl LinearInit {
    pub const fn gain(gain: f32) -> Self {
        Self { gain, bias: 0.0 }
    }
}

pub fn uniform(centre: f32, bound: f32) -> Init {
    Init::Uniform { lo: f64::from(centre) - f64::from(bound), up: f64::from(centre) + f64::from(bound) }
}

/// Maps [rows, inputs] to [rows, outputs].
#[derive(Clone)]
pub struct Linear {
    pub(crate) weight: Tensor,
    pub(crate) bias: Tensor,
    pub(crate) activation: Activation,
    pub(crate) is_residual: bool,
}

impl Linear {
    pub fn new(inputs: usize, outputs: usize, vb: VarBuilder) -> Result<Self> {
        Self::with_init(inputs, outputs, LinearInit::gain(1.0), vb)
    }

    pub fn with_init(inputs: usize, outputs: usize, init: LinearInit, vb: VarBuilder) -> Result<Self> {
        let bound = init.gain / (inputs as f32).sqrt();
        Ok(Self {
            weight: vb.get_with_hints((outputs, inputs), "weight", uniform(0.0, bound))?,
            bias: vb.get_with_hints(outputs, "bias", uniform(init.bias, bound))?,
            activation: Activation::None,
            is_residual: false,
        })
    }

    /// Fuses an activation into the layer.
    pub fn then(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Makes it a residual block: it adds the sums of the normalised layer before it to its own, and is
    /// then normalised too.
    pub fn residual(self) -> Self {
        Self { is_residual: true, ..self.then(Activation::LayerNormRelu) }
    }

    pub(crate) fn is_normalised(&self) -> bool {
        self.activation == Activation::LayerNormRelu
    }

    pub(crate) fn inputs(&self) -> usize {
        self.weight.dims()[1]
    }

    pub(crate) fn outputs(&self) -> usize {
        self.weight.dims()[0]
    }
}
