//! A tree of linear layers that runs as one operation.

mod shard;
mod tree;
mod whole;

use candle_core::{Result, Tensor, bail};

use crate::fused::{Activation, layer_norm_relu, linear};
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
        if input.device().is_cpu() && !is_empty && !is_tracing() {
            whole::run(self, input)
        } else {
            self.layer_by_layer(input)
        }
    }

    /// A GPU spreads each layer over its own threads, so it gains nothing from shards of rows. A trace needs each layer.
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
    use crate::testing::{assert_close, on_threads, random};
    use crate::{Device, Parameters, to_host};

    #[test]
    fn the_whole_tree_matches_its_layers_and_has_the_same_bits_on_any_number_of_threads() -> Result<()> {
        for (rows, width) in [(1, 3), (2, 20), (7, 1), (601, 131)] {
            let (parameters, (input, layers)) = Parameters::build(0, &Device::Cpu, |vb| {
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
            })
            .unwrap();
            let results = |run: &(dyn Fn(Network, &Tensor) -> Result<Vec<Tensor>> + Sync)| {
                let mut loss = Tensor::new(0f32, &Device::Cpu)?;
                let mut found = Vec::new();
                // The second use of the weights adds to their gradient.
                for input in [input.sin()?, input.detach()] {
                    let mut network = Network::default();
                    let trunk = network.chain(Network::INPUT, &layers[..2]);
                    network.chain(trunk, &layers[2..4]);
                    network.chain(trunk, &layers[4..5]);
                    network.chain(Network::INPUT, &layers[5..]);
                    for output in run(network, &input)? {
                        found.extend(to_host(&output).unwrap());
                        loss = (loss + (random("mix", output.shape(), 0.1) * output)?.sum_all()?)?;
                    }
                }
                candle_core::Result::Ok([found, to_host(&parameters.gradient(&loss).unwrap()).unwrap()])
            };
            let [one, three] = [1, 3].map(|threads| on_threads(threads, || results(&Network::run)).unwrap());
            let expected = results(&|network, input| network.layer_by_layer(input))?;
            assert_eq!(one, three);
            assert_eq!(one[0].len(), 2 * rows * 12);
            assert_close("outputs", &one[0], &expected[0]);
            assert_close("the gradient", &one[1], &expected[1]);
        }
        Ok(())
    }
}
