//! Layers with PyTorch's names, weight layout and initial range, so its weights load as they are.

use anyhow::Result;
use candle_core::Tensor;

use crate::Parameters;
use crate::fused::{Activation, LstmState, layer_norm_relu, linear, lstm};

pub struct Linear {
    weight: Tensor,
    bias: Tensor,
    activation: Activation,
}

impl Linear {
    pub fn new(parameters: &mut Parameters, name: &str, inputs: usize, outputs: usize) -> Result<Self> {
        Self::near(parameters, name, (inputs, outputs), 0.0, 1.0)
    }

    /// A layer whose outputs start near `centre`: its weights are `gain` times the usual size.
    pub fn near(
        parameters: &mut Parameters,
        name: &str,
        (inputs, outputs): (usize, usize),
        centre: f32,
        gain: f32,
    ) -> Result<Self> {
        let bound = gain / (inputs as f32).sqrt();
        Ok(Self {
            weight: parameters.create(&format!("{name}.weight"), (outputs, inputs), 0.0, bound)?,
            bias: parameters.create(&format!("{name}.bias"), outputs, centre, bound)?,
            activation: Activation::None,
        })
    }

    pub fn then(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// [rows, inputs] to [rows, outputs].
    pub fn forward(&self, input: &Tensor) -> Result<Tensor> {
        Ok(linear(input, &self.weight, &self.bias, self.activation)?)
    }
}

/// Linear layers, each followed by the activation.
pub struct Mlp {
    layers: Vec<Linear>,
    is_normalised: bool,
}

impl Mlp {
    pub fn new(
        parameters: &mut Parameters,
        name: &str,
        sizes: &[usize],
        activation: Activation,
    ) -> Result<Self> {
        let layer = |(index, pair): (usize, &[usize])| {
            Ok(Linear::new(parameters, &format!("{name}.{index}"), pair[0], pair[1])?.then(activation))
        };
        Ok(Self {
            layers: sizes.windows(2).enumerate().map(layer).collect::<Result<_>>()?,
            is_normalised: false,
        })
    }

    /// With layer normalisation and a ReLU in place of each activation.
    pub fn normalised(self) -> Self {
        let layers = self.layers.into_iter().map(|layer| layer.then(Activation::None));
        Self { layers: layers.collect(), is_normalised: true }
    }

    pub fn forward(&self, input: &Tensor) -> Result<Tensor> {
        self.layers.iter().try_fold(input.clone(), |values, layer| {
            let outputs = layer.forward(&values)?;
            Ok(if self.is_normalised { layer_norm_relu(&outputs)? } else { outputs })
        })
    }
}

pub struct Lstm {
    /// Each layer's `weight_ih`, `weight_hh`, `bias_ih` and `bias_hh`.
    layers: Vec<[Tensor; 4]>,
    width: usize,
}

impl Lstm {
    pub fn new(
        parameters: &mut Parameters,
        name: &str,
        inputs: usize,
        width: usize,
        layers: usize,
    ) -> Result<Self> {
        let layer = |index: usize| {
            let mut create = |part: &str, shape: &[usize]| {
                parameters.create(&format!("{name}.{part}_l{index}"), shape, 0.0, 1.0 / (width as f32).sqrt())
            };
            Ok([
                create("weight_ih", &[4 * width, if index == 0 { inputs } else { width }])?,
                create("weight_hh", &[4 * width, width])?,
                create("bias_ih", &[4 * width])?,
                create("bias_hh", &[4 * width])?,
            ])
        };
        Ok(Self { layers: (0..layers).map(layer).collect::<Result<_>>()?, width })
    }

    /// The state of each layer before a sequence.
    pub fn start(&self, batch: usize) -> Result<Vec<LstmState>> {
        self.layers.iter().map(|layer| Ok(LstmState::zeros(batch, self.width, layer[0].device())?)).collect()
    }

    /// [steps × batch, inputs], step by step, to [steps × batch, width]. Advances `states`.
    pub fn forward(&self, input: &Tensor, states: &mut [LstmState]) -> Result<Tensor> {
        let mut values = input.clone();
        for ([weight, recurrent, bias, second_bias], state) in self.layers.iter().zip(states) {
            let driven = linear(&values, weight, &(bias + second_bias)?, Activation::None)?;
            (values, *state) = lstm(&driven, recurrent, state)?;
        }
        Ok(values)
    }
}
