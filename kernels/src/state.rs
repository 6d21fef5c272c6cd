//! What a checkpoint stores of a network, an optimiser or a learner.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use candle_core::{Device, Tensor};

/// Named tensors on the CPU, like PyTorch's `state_dict`.
#[derive(Clone, Debug, Default)]
pub struct State(pub BTreeMap<String, Tensor>);

impl State {
    /// Stores a copy, which later updates in place do not reach.
    pub fn put(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        self.0.insert(name.to_owned(), tensor.detach().force_contiguous()?.to_device(&Device::Cpu)?);
        Ok(())
    }

    /// Returns the stored tensor on the device of `like`, whose shape and type it must have.
    pub fn get_like(&self, name: &str, like: &Tensor) -> Result<Tensor> {
        let tensor = self.0.get(name).with_context(|| format!("the tensor `{name}` is missing"))?;
        let [found, needed] =
            [tensor, like].map(|tensor| format!("{:?} {:?}", tensor.dtype(), tensor.dims()));
        ensure!(found == needed, "the tensor `{name}` is {found}, but these settings need {needed}");
        Ok(tensor.copy()?.to_device(like.device())?)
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
}

/// Something that a checkpoint saves under a name. [`stateful!`](crate::stateful) implements it for a struct.
pub trait Stateful {
    fn save_as(&self, name: &str, state: &mut State) -> Result<()>;

    fn load_from(&mut self, name: &str, state: &State) -> Result<()>;
}

/// Implements [`Stateful`] by naming the fields to save: `stateful!(Adam, adam => { "steps": adam.steps })`.
/// A field whose name is empty puts its parts beside the others.
#[macro_export]
macro_rules! stateful {
    ($type:ty, $own:ident => { $($name:literal: $field:expr),* $(,)? }) => {
        impl $crate::Stateful for $type {
            fn save_as(&self, name: &str, state: &mut $crate::State) -> anyhow::Result<()> {
                let $own = self;
                $($crate::Stateful::save_as(&$field, format!("{name}.{}", $name).trim_end_matches('.'), state)?;)*
                Ok(())
            }

            fn load_from(&mut self, name: &str, state: &$crate::State) -> anyhow::Result<()> {
                let $own = self;
                $($crate::Stateful::load_from(&mut $field, format!("{name}.{}", $name).trim_end_matches('.'), state)?;)*
                Ok(())
            }
        }
    };
}

/// A part that the state lacks stays new, since a run may be the first to use it.
impl<T: Stateful> Stateful for Option<T> {
    fn save_as(&self, name: &str, state: &mut State) -> Result<()> {
        self.iter().try_for_each(|part| part.save_as(name, state))
    }

    fn load_from(&mut self, name: &str, state: &State) -> Result<()> {
        match self {
            Some(part) if state.0.contains_key(name) || !state.part(name).0.is_empty() => {
                part.load_from(name, state)
            }
            _ => Ok(()),
        }
    }
}

impl Stateful for Tensor {
    fn save_as(&self, name: &str, state: &mut State) -> Result<()> {
        state.put(name, self)
    }

    fn load_from(&mut self, name: &str, state: &State) -> Result<()> {
        state.get_like(name, self).map(|stored| *self = stored)
    }
}

impl Stateful for [f64] {
    fn save_as(&self, name: &str, state: &mut State) -> Result<()> {
        state.put(name, &Tensor::new(self, &Device::Cpu)?)
    }

    fn load_from(&mut self, name: &str, state: &State) -> Result<()> {
        let stored = state.get_like(name, &Tensor::new(&*self, &Device::Cpu)?)?;
        self.copy_from_slice(&stored.to_vec1()?);
        Ok(())
    }
}

impl Stateful for f64 {
    fn save_as(&self, name: &str, state: &mut State) -> Result<()> {
        [*self].save_as(name, state)
    }

    fn load_from(&mut self, name: &str, state: &State) -> Result<()> {
        std::slice::from_mut(self).load_from(name, state)
    }
}
