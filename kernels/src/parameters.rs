//! A network's weights, by name.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use candle_core::backprop::GradStore;
use candle_core::{Device, Shape, Tensor, Var};

use crate::Stream;

/// Named tensors on the CPU: what a file stores of a network, an optimiser or a normaliser.
#[derive(Clone, Debug, Default)]
pub struct State(pub BTreeMap<String, Tensor>);

impl State {
    /// Stores a copy, which later updates in place do not reach.
    pub fn put(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        self.0.insert(name.to_owned(), tensor.detach().force_contiguous()?.to_device(&Device::Cpu)?);
        Ok(())
    }

    /// The stored tensor on the device of `like`, whose shape and type it must have.
    pub fn get_like(&self, name: &str, like: &Tensor) -> Result<Tensor> {
        let tensor = self.get(name)?;
        let [found, needed] =
            [tensor, like].map(|tensor| format!("{:?} {:?}", tensor.dtype(), tensor.dims()));
        ensure!(found == needed, "the tensor `{name}` is {found}, but these settings need {needed}");
        Ok(tensor.copy()?.to_device(like.device())?)
    }

    pub fn put_numbers(&mut self, name: &str, numbers: &[f64]) -> Result<()> {
        self.put(name, &Tensor::new(numbers, &Device::Cpu)?)
    }

    pub fn read_numbers(&self, name: &str, numbers: &mut [f64]) -> Result<()> {
        let stored = self.get_like(name, &Tensor::new(&*numbers, &Device::Cpu)?)?;
        numbers.copy_from_slice(&stored.to_vec1()?);
        Ok(())
    }

    /// Adds every tensor of `part` as `prefix.name`.
    pub fn nest(&mut self, prefix: &str, part: State) {
        self.0.extend(part.0.into_iter().map(|(name, tensor)| (format!("{prefix}.{name}"), tensor)));
    }

    /// The reverse of [`Self::nest`].
    pub fn part(&self, prefix: &str) -> State {
        let inner = |name: &str| Some(name.strip_prefix(prefix)?.strip_prefix('.')?.to_owned());
        State(self.0.iter().filter_map(|(name, tensor)| Some((inner(name)?, tensor.clone()))).collect())
    }

    fn get(&self, name: &str) -> Result<&Tensor> {
        self.0.get(name).with_context(|| format!("the tensor `{name}` is missing"))
    }
}

pub struct Parameters {
    seed: u64,
    device: Device,
    variables: BTreeMap<String, Var>,
}

impl Parameters {
    pub fn new(seed: u64, device: &Device) -> Self {
        Self { seed, device: device.clone(), variables: BTreeMap::new() }
    }

    /// A new weight, uniform in `centre` ± `bound`. Its values depend on the seed and its name alone.
    pub fn create(&mut self, name: &str, shape: impl Into<Shape>, centre: f32, bound: f32) -> Result<Tensor> {
        let (shape, mut stream) = (shape.into(), Stream::new(self.seed, name, 0));
        let values = (0..shape.elem_count()).map(|_| centre + stream.symmetric(bound)).collect();
        let variable = Var::from_vec(values, shape, &self.device)?;
        ensure!(
            self.variables.insert(name.to_owned(), variable.clone()).is_none(),
            "two weights are named {name}"
        );
        Ok(variable.into_inner())
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.variables.iter().map(|(name, variable)| (name.as_str(), variable.as_tensor()))
    }

    pub fn count(&self) -> usize {
        self.iter().map(|(_, tensor)| tensor.elem_count()).sum()
    }

    /// The gradient of `loss` as one vector, in the order of [`Self::iter`]. It is zero for a
    /// weight that the loss does not use.
    pub fn gradient(&self, loss: &Tensor) -> Result<Tensor> {
        self.gradient_in(&loss.backward()?)
    }

    /// The same, from a backward pass that several networks share.
    pub fn gradient_in(&self, found: &GradStore) -> Result<Tensor> {
        let parts = self.iter().map(|(_, weight)| match found.get(weight) {
            Some(gradient) => gradient.detach().flatten_all(),
            None => weight.zeros_like()?.flatten_all(),
        });
        Ok(Tensor::cat(&parts.collect::<Result<Vec<_>, _>>()?, 0)?)
    }

    /// Moves each weight a `share` of the way to its twin in `other`.
    pub fn blend(&self, other: &Self, share: f64) -> Result<()> {
        for (own, (_, others)) in self.variables.values().zip(other.iter()) {
            own.set(&((own.detach() * (1.0 - share))? + (others.detach() * share)?)?)?;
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
