//! A number that stays on its device until someone needs it, since reading one from a GPU waits for all earlier work.

use anyhow::Result;
use candle_core::Tensor;

use crate::fused::scaled_by;
use crate::launch::kernel;
use crate::{State, Stateful};

#[derive(Clone, Debug)]
pub enum Scalar {
    Host(f64),
    /// It has no axes and no gradient.
    Device(Tensor),
}

impl Default for Scalar {
    fn default() -> Self {
        Self::Host(0.0)
    }
}

impl Scalar {
    /// The CPU's is read at once, which costs nothing.
    pub fn of(tensor: &Tensor) -> Result<Self> {
        let own = Self::Device(tensor.detach());
        Ok(if tensor.device().is_cpu() { Self::Host(own.read()?) } else { own })
    }

    /// Returns it only if that takes no wait.
    pub fn at_hand(&self) -> Option<f64> {
        if let Self::Host(value) = self { Some(*value) } else { None }
    }

    pub fn read(&self) -> Result<f64> {
        Ok(match self {
            Self::Host(value) => *value,
            Self::Device(tensor) => tensor.to_scalar::<f32>()?.into(),
        })
    }

    fn map(
        &self,
        on_host: impl FnOnce(f64) -> f64,
        on_device: impl FnOnce(&Tensor) -> candle_core::Result<Tensor>,
    ) -> Result<Self> {
        Ok(match self {
            Self::Host(value) => Self::Host(on_host(*value)),
            Self::Device(tensor) => Self::Device(on_device(tensor)?),
        })
    }

    pub fn affine(&self, factor: f64, offset: f64) -> Result<Self> {
        self.map(|value| value * factor + offset, |tensor| tensor.affine(factor, offset))
    }

    pub fn exp(&self) -> Result<Self> {
        self.map(f64::exp, Tensor::exp)
    }

    pub fn clamp(&self, low: f64, high: f64) -> Result<Self> {
        let on_device =
            |tensor: &Tensor| clamped().on(1, &[tensor]).scalars(&[low as f32, high as f32]).output(());
        self.map(|value| value.clamp(low, high), on_device)
    }

    pub fn plus(&self, other: &Self) -> Result<Self> {
        match (self, other) {
            (Self::Device(own), Self::Device(other)) => Ok(Self::Device((own + other)?)),
            (Self::Host(value), other) | (other, Self::Host(value)) => other.affine(1.0, *value),
        }
    }

    /// Multiplies each of `values`, which keep their gradient.
    pub fn times(&self, values: &Tensor) -> Result<Tensor> {
        Ok(match self {
            Self::Host(factor) => (values * *factor)?,
            Self::Device(factor) => scaled_by(values, factor, 1.0)?,
        })
    }
}

kernel! {
    fn clamped(call, out) {
        out[0] = call.inputs[0][0].clamp(call.scalars[0], call.scalars[1]);
    }
}

impl Stateful for Scalar {
    fn save_as(&self, name: &str, state: &mut State) -> Result<()> {
        self.read()?.save_as(name, state)
    }

    fn load_from(&mut self, name: &str, state: &State) -> Result<()> {
        let mut value = 0.0;
        value.load_from(name, state).map(|()| *self = Self::Host(value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, device};
    use crate::to_host;

    #[test]
    fn a_number_on_the_device_gives_what_one_on_the_host_does() -> Result<()> {
        let values = Tensor::new(&[1.5_f32, -2.0], device())?;
        for number in [-7.0_f32, 0.25, 9.0] {
            let results = |own: Scalar| {
                let mixed = own.affine(0.5, 1.0)?.clamp(-2.0, 3.0)?.exp()?.plus(&own)?;
                to_host(&Scalar::Host(0.5).plus(&mixed)?.times(&values)?)
            };
            let found = results(Scalar::Device(Tensor::new(number, device())?))?;
            assert_close("a scalar", &found, &results(Scalar::Host(number.into()))?);
        }
        Ok(())
    }
}
