//! A network's weights, by name. Layers get theirs from a candle-nn `VarBuilder` that is seeded.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::Result;
use candle_core::{DType, Device, Shape, Tensor, Var, bail};
use candle_nn::init::NormalOrUniform;
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};

use crate::launch::{gradient_vectors, mix};
use crate::{State, Stateful, Stream, gpu};

/// Draws each new weight from the seed and its name alone, so the order of building does not matter.
struct Seeded<'a> {
    seed: u64,
    variables: &'a Mutex<BTreeMap<String, Var>>,
}

impl SimpleBackend for Seeded<'_> {
    fn get(
        &self,
        shape: Shape,
        name: &str,
        init: Init,
        _: DType,
        device: &Device,
    ) -> candle_core::Result<Tensor> {
        let (centre, size, is_normal) = match init {
            Init::Const(value) => (value, 0.0, false),
            Init::Randn { mean, stdev } => (mean, stdev, true),
            Init::Uniform { lo, up } => ((lo + up) / 2.0, (up - lo) / 2.0, false),
            Init::Kaiming { dist, fan, non_linearity } => {
                let deviation = non_linearity.gain() / (fan.for_shape(&shape) as f64).sqrt();
                let is_normal = matches!(dist, NormalOrUniform::Normal);
                (0.0, if is_normal { deviation } else { 3f64.sqrt() * deviation }, is_normal)
            }
        };
        let mut stream = Stream::new(self.seed, name, 0);
        let size = size as f32;
        let draw =
            |_| centre as f32 + if is_normal { size * stream.normal() } else { stream.symmetric(size) };
        let variable = Var::from_vec((0..shape.elem_count()).map(draw).collect(), shape, device)?;
        let mut variables = self.variables.lock().expect("no holder panics");
        if variables.insert(name.to_owned(), variable.clone()).is_some() {
            bail!("two weights are named {name}");
        }
        Ok(variable.into_inner())
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> candle_core::Result<Tensor> {
        bail!("the new weight {name} needs a shape")
    }

    fn contains_tensor(&self, _: &str) -> bool {
        true
    }
}

pub struct Parameters {
    device: Device,
    variables: BTreeMap<String, Var>,
}

impl Parameters {
    /// Builds a network with `make`, and returns it with the weights that it asked for.
    pub fn build<T>(
        seed: u64,
        device: &Device,
        make: impl FnOnce(VarBuilder) -> Result<T>,
    ) -> Result<(Self, T)> {
        let variables = Mutex::default();
        let backend = Box::new(Seeded { seed, variables: &variables });
        let network = make(VarBuilder::from_backend(backend, DType::F32, device.clone()))?;
        Ok((Self { device: device.clone(), variables: variables.into_inner()? }, network))
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The weights come in the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.variables.iter().map(|(name, variable)| (name.as_str(), variable.as_tensor()))
    }

    pub(crate) fn weights(&self) -> impl Iterator<Item = &Tensor> {
        self.variables.values().map(Var::as_tensor)
    }

    pub fn count(&self) -> usize {
        self.weights().map(Tensor::elem_count).sum()
    }

    /// The gradient of `loss` as one vector, in the order of [`Self::iter`]. It is zero for a
    /// weight that the loss does not use.
    pub fn gradient(&self, loss: &Tensor) -> Result<Tensor> {
        Self::gradients([self], loss).map(|[only]| only)
    }

    /// Does so for several networks in one backward pass.
    pub fn gradients<const N: usize>(networks: [&Self; N], loss: &Tensor) -> Result<[Tensor; N]> {
        let weights = networks.map(|network| network.weights().collect());
        let (vectors, _) = gradient_vectors(loss, &weights)?;
        Ok(std::array::from_fn(|index| vectors[index].clone()))
    }

    /// Names the weights that the backward pass of `loss` does not come to.
    pub fn unreached_by(&self, loss: &Tensor) -> Result<Vec<&str>> {
        let (_, unreached) = gradient_vectors(loss, &[self.weights().collect()])?;
        Ok(self.iter().filter(|(_, weight)| unreached.contains(&weight.id())).map(|(name, _)| name).collect())
    }

    /// Polyak averaging: moves each weight a `share` of the way to its twin in `other`.
    pub fn blend(&self, other: &Self, share: f64) -> Result<()> {
        if !self.device.is_cpu() {
            return Ok(gpu::blend(&Vec::from_iter(self.weights()), &Vec::from_iter(other.weights()), share)?);
        }
        for (own, others) in self.weights().zip(other.weights()) {
            mix(own, (1.0 - share) as f32, others, share as f32)?;
        }
        Ok(())
    }

    pub fn save(&self) -> Result<State> {
        let mut state = State::default();
        self.iter().try_for_each(|(name, tensor)| state.put(name, tensor))?;
        Ok(state)
    }

    pub fn load(&self, state: &State) -> Result<()> {
        if let Some(name) = state.0.keys().find(|name| !self.variables.contains_key(*name)) {
            anyhow::bail!("the tensor `{name}` has no place in a network of these settings");
        }
        self.variables
            .iter()
            .try_for_each(|(name, variable)| Ok(variable.set(&state.get_like(name, variable)?)?))
    }
}

impl Stateful for Parameters {
    fn save_as(&self, name: &str, state: &mut State) -> Result<()> {
        self.save().map(|weights| state.nest(name, weights))
    }

    fn load_from(&mut self, name: &str, state: &State) -> Result<()> {
        self.load(&state.part(name))
    }
}

#[cfg(test)]
mod tests {
    use candle_nn::Module;

    use super::*;
    use crate::testing::{assert_close, device, random};
    use crate::{Linear, to_host};

    #[test]
    fn a_gradient_sums_every_use_of_a_weight_and_passes_through_another_network() -> Result<()> {
        let build = |seed| Parameters::build(seed, device(), |vb| Ok(Linear::new(5, 5, vb)?));
        let (trained, layer) = build(0)?;
        let (_, frozen) = build(1)?;
        let input = random("input", (3, 5), 1.0).to_device(device())?;
        let loss = |apply: &dyn Fn(&Linear, &Tensor) -> candle_core::Result<Tensor>| {
            let output = apply(&layer, &apply(&frozen, &apply(&layer, &input)?)?)?;
            output.sqr()?.sum_all()? + trained.variables["weight"].sqr()?.sum_all()?
        };
        let plain = loss(&|layer, x| x.matmul(&layer.weight.t()?)?.broadcast_add(&layer.bias))?.backward()?;
        let wanted = trained.iter().flat_map(|(_, weight)| to_host(plain.get(weight).unwrap()).unwrap());
        let loss = loss(&Linear::forward)?;
        assert_close("the gradient", &to_host(&trained.gradient(&loss)?)?, &Vec::from_iter(wanted));
        Ok(())
    }
}
