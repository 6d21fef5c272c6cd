//! candle-nn modules over the fused kernels. They have PyTorch's names, weight layout and initial
//! range, so its weights load as they are. Only a convolution has its channels last.

use candle_core::{Result, Tensor};
use candle_nn::{Module, VarBuilder};

use crate::fused::{Activation, LstmState, Window, convolution, linear, lstm};
use crate::linear::{Linear, uniform};
use crate::network::Network;

impl Module for Linear {
    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        Network::sequence(input, [self])
    }
}

/// Linear layers, each followed by the activation.
pub struct Mlp {
    pub layers: Vec<Linear>,
}

impl Mlp {
    /// `widths` holds the outputs of each layer.
    pub fn new(inputs: usize, widths: &[usize], activation: Activation, vb: VarBuilder) -> Result<Self> {
        let sizes = [inputs].into_iter().chain(widths.iter().copied()).zip(widths).enumerate();
        let layer =
            |(index, (inputs, &width))| Ok(Linear::new(inputs, width, vb.pp(index))?.then(activation));
        Ok(Self { layers: sizes.map(layer).collect::<Result<_>>()? })
    }

    /// Ends it with another layer, which then runs in the same operation.
    pub fn then(mut self, output: Linear) -> Self {
        self.layers.push(output);
        self
    }
}

impl Module for Mlp {
    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        Network::sequence(input, &self.layers)
    }
}

/// Maps [images, height, width, inputs] to [images, height / stride, width / stride, outputs].
pub struct Convolution {
    /// This maps one patch.
    patch: Linear,
    window: Window,
}

impl Convolution {
    pub fn new(
        inputs: usize,
        outputs: usize,
        window: Window,
        activation: Activation,
        vb: VarBuilder,
    ) -> Result<Self> {
        Ok(Self {
            patch: Linear::new(window.side * window.side * inputs, outputs, vb)?.then(activation),
            window,
        })
    }
}

impl Module for Convolution {
    fn forward(&self, images: &Tensor) -> Result<Tensor> {
        convolution(images, &self.patch.weight, &self.patch.bias, self.window, self.patch.activation)
    }
}

pub struct Lstm {
    /// Each layer's `weight_ih`, `weight_hh`, `bias_ih` and `bias_hh`.
    layers: Vec<[Tensor; 4]>,
    width: usize,
}

impl Lstm {
    pub fn new(inputs: usize, width: usize, layers: usize, vb: VarBuilder) -> Result<Self> {
        let init = uniform(0.0, 1.0 / (width as f32).sqrt());
        let layer = |index: usize| {
            let get =
                |part: &str, shape: &[usize]| vb.get_with_hints(shape, &format!("{part}_l{index}"), init);
            Ok([
                get("weight_ih", &[4 * width, if index == 0 { inputs } else { width }])?,
                get("weight_hh", &[4 * width, width])?,
                get("bias_ih", &[4 * width])?,
                get("bias_hh", &[4 * width])?,
            ])
        };
        Ok(Self { layers: (0..layers).map(layer).collect::<Result<_>>()?, width })
    }

    /// Returns the state of each layer before a sequence.
    pub fn zero_state(&self, batch: usize) -> Result<Vec<LstmState>> {
        self.layers.iter().map(|layer| LstmState::zeros(batch, self.width, layer[0].device())).collect()
    }

    /// Maps [steps × batch, inputs], step by step, to [steps × batch, width], and advances `states`.
    pub fn forward(&self, input: &Tensor, states: &mut [LstmState]) -> Result<Tensor> {
        let mut values = input.clone();
        for ([weight, recurrent, bias, second_bias], state) in self.layers.iter().zip(states) {
            let driven = linear(&values, weight, &(bias + second_bias)?, Activation::None)?;
            (values, *state) = lstm(&driven, recurrent, state)?;
        }
        Ok(values)
    }
}
