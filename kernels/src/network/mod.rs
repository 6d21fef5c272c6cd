//! A tree of linear layers that runs as one operation.

mod blocks;
mod shard;
mod tree;
mod whole;

use candle_core::{Result, Tensor, bail};

use crate::fused::{Activation, layer_norm_relu, linear};
use crate::launch::with_gradients;
use crate::linear::Linear;
use crate::trace::{Traced, is_tracing};
pub use tree::{Network, Node};

impl Network {
    /// Runs layers one after another, from [rows, inputs] to [rows, outputs].
    pub fn sequence<'a>(input: &Tensor, layers: impl IntoIterator<Item = &'a Linear>) -> Result<Tensor> {
        let mut network = Self::default();
        network.chain(Self::INPUT, layers);
        Ok(network.run(input)?.pop().unwrap_or_else(|| input.clone()))
    }

    /// Maps [rows, inputs] to the output [rows, width] of each layer that no other reads, in their order.
    pub fn run(self, input: &Tensor) -> Result<Vec<Tensor>> {
        let (rows, inputs) = input.dims2()?;
        for (layer, Node(from)) in &self.layers {
            let source = from.checked_sub(1).map(|index| &self.layers[index].0);
            let width = source.map_or(inputs, Linear::outputs);
            if layer.inputs() != width {
                bail!("a layer of {} inputs is given {width}", layer.inputs());
            }
            if layer.is_residual && !(source.is_some_and(Linear::is_normalised) && width == layer.outputs()) {
                bail!("a residual layer follows a normalised one of its own width");
            }
        }
        let is_empty = rows == 0 || inputs == 0 || self.layers.is_empty();
        if is_empty || is_tracing() {
            self.layer_by_layer(input)
        } else if input.device().is_cpu() {
            whole::run(self, input)
        } else if blocks::suits(&self, rows) {
            blocks::run(self, input)
        } else {
            self.layer_by_layer(input)
        }
    }

    /// `backward` takes the gradients of the outputs' `values`, writes those of the weights to their destinations, and
    /// returns the input's.
    fn with_backward(
        self,
        input: &Tensor,
        values: Vec<Tensor>,
        backward: impl Fn(&Self, &[Tensor]) -> Result<Option<Tensor>> + Send + Sync + 'static,
    ) -> Result<Vec<Tensor>> {
        let first_weight = self.layers[0].0.weight.clone();
        with_gradients(values, [input, &first_weight], move |gradients| {
            Ok([backward(&self, gradients)?, None])
        })
    }

    /// A trace needs each layer, and on a GPU cuBLAS is the faster for large ones.
    fn layer_by_layer(&self, input: &Tensor) -> Result<Vec<Tensor>> {
        // Each node's values, before any normalisation and after it.
        let mut nodes = vec![[input.clone(), input.clone()]];
        for (layer, Node(from)) in &self.layers {
            let [earlier_sums, values] = &nodes[*from];
            let activation = if layer.is_normalised() { Activation::None } else { layer.activation };
            let sums = linear(values, &layer.weight, &layer.bias, activation)?;
            let sums = if layer.is_residual { sums.plus(earlier_sums)? } else { sums };
            let values = if layer.is_normalised() { layer_norm_relu(&sums)? } else { sums.clone() };
            nodes.push([sums, values]);
        }
        Ok(self.leaves().map(|(node, _)| nodes[node][1].clone()).collect())
    }
}

#[cfg(test)]
mod tests {
    use candle_nn::Init;

    use super::*;
    use crate::testing::{assert_close, device, on_threads, random};
    use crate::{Device, Parameters, to_host};

    type Form = fn(Network, &Tensor) -> Result<Vec<Tensor>>;

    /// Returns the outputs of a tree that has every kind of layer, and its gradient.
    fn results(run: Form, rows: usize, width: usize, device: &Device) -> anyhow::Result<[Vec<f32>; 2]> {
        let (parameters, (input, layers)) = Parameters::build(0, device, |vb| {
            let layer = |name, inputs, outputs| Linear::new(inputs, outputs, vb.pp(name));
            let layers = [
                layer("first", 5, width)?.then(Activation::LayerNormRelu),
                layer("residual", width, width)?.residual(),
                layer("tanh", width, width)?.then(Activation::Tanh),
                layer("head", width, 1)?,
                layer("branch", width, 9)?.then(Activation::Relu),
                layer("direct", 5, 2)?,
            ];
            Ok((vb.get_with_hints((rows, 5), "input", Init::Uniform { lo: -1.0, up: 1.0 })?, layers))
        })?;
        let mut loss = Tensor::new(0f32, device)?;
        let mut found = Vec::new();
        // The second use of the weights adds to their gradient.
        for input in [input.sin()?, input.detach()] {
            let mut network = Network::default();
            let trunk = network.chain(Network::INPUT, &layers[..2]);
            network.chain(trunk, &layers[2..4]);
            network.chain(trunk, &layers[4..5]);
            network.chain(Network::INPUT, &layers[5..]);
            for output in run(network, &input)? {
                found.extend(to_host(&output)?);
                loss =
                    (loss + (random("mix", output.shape(), 0.1).to_device(device)? * output)?.sum_all()?)?;
            }
        }
        assert_eq!(found.len(), 2 * rows * 12);
        Ok([found, to_host(&parameters.gradient(&loss)?)?])
    }

    fn assert_matches_layers([outputs, gradient]: &[Vec<f32>; 2], rows: usize, width: usize) {
        let expected =
            results(|network, input| network.layer_by_layer(input), rows, width, device()).unwrap();
        assert_close("outputs", outputs, &expected[0]);
        assert_close("the gradient", gradient, &expected[1]);
    }

    #[test]
    fn the_whole_tree_matches_its_layers_and_has_the_same_bits_on_any_number_of_threads() {
        for (rows, width) in [(1, 3), (2, 20), (7, 1), (601, 131)] {
            let run = || results(Network::run, rows, width, &Device::Cpu).unwrap();
            let [one, three] = [1, 3].map(|threads| on_threads(threads, run));
            assert_eq!(one, three);
            assert_matches_layers(&one, rows, width);
        }
    }

    #[test]
    fn the_blocks_of_a_gpu_match_the_layers() {
        // The host is slow to play a GPU's part.
        let large = device().is_cuda().then_some((601, 300));
        for (rows, width) in [(1, 3), (18, 20), (7, 1), (5, 131)].into_iter().chain(large) {
            assert_matches_layers(&results(blocks::run, rows, width, device()).unwrap(), rows, width);
        }
    }
}
