//! Adam with gradient clipping and PyTorch's defaults, whose state can be saved.

use anyhow::{Result, ensure};
use candle_core::{DType, Tensor};

use crate::fused::sum_of_squares;
use crate::launch::kernel;
use crate::{Parameters, stateful};

const BETAS: [f64; 2] = [0.9, 0.999];
const EPSILON: f32 = 1e-8;

pub struct Adam {
    /// [2, weights]: running means of the gradient and of its square.
    moments: Tensor,
    steps: f64,
}

#[derive(Clone, Copy)]
pub struct AdamStep {
    pub learning_rate: f64,
    /// A longer gradient is scaled down to this.
    pub max_norm: Option<f64>,
}

impl Adam {
    pub fn new(parameters: &Parameters) -> Result<Self> {
        Ok(Self {
            moments: Tensor::zeros((2, parameters.count()), DType::F32, parameters.device())?,
            steps: 0.0,
        })
    }

    /// Applies a vector from [`Parameters::gradient`] and returns its norm before clipping. One
    /// that is not finite is refused, and changes nothing.
    pub fn step(&mut self, parameters: &Parameters, gradient: &Tensor, settings: AdamStep) -> Result<f64> {
        let count = self.moments.dim(1)?;
        ensure!(
            gradient.dims1()? == count && parameters.count() == count,
            "the gradient is another network's"
        );
        let norm = f64::from(sum_of_squares(gradient)?.to_scalar::<f32>()?).sqrt();
        ensure!(norm.is_finite(), "the gradient is {}", if norm.is_nan() { "NaN" } else { "infinite" });
        let clip = settings.max_norm.map_or(1.0, |max_norm| (max_norm / (norm + 1e-6)).min(1.0));
        let scalars = [clip, 1.0 - BETAS[0], 1.0 - BETAS[1]].map(|value| value as f32);
        adam_moments().on(count, &[gradient]).scalars(&scalars).update(&self.moments)?;

        self.steps += 1.0;
        let [first_bias, second_bias] = BETAS.map(|beta| 1.0 - beta.powf(self.steps));
        let scalars =
            [(settings.learning_rate / first_bias) as f32, second_bias.sqrt().recip() as f32, EPSILON];
        let (first, second, mut offset) = (self.moments.get(0)?, self.moments.get(1)?, 0);
        for (_, weight) in parameters.iter() {
            let threads = weight.elem_count();
            let inputs = [&first.narrow(0, offset, threads)?, &second.narrow(0, offset, threads)?];
            adam_weights().on(threads, &inputs).scalars(&scalars).update(weight)?;
            offset += threads;
        }
        Ok(norm)
    }
}

stateful!(Adam, adam => { "moments": adam.moments, "steps": adam.steps });

kernel! {
    fn adam_moments(call, out) {
        let ([gradient, ..], [clip, first_rate, second_rate, _]) = (call.inputs, call.scalars);
        let (first, second) = out.split_at_mut(gradient.len());
        // The moments of an idle weight decay into subnormal numbers, which are very slow.
        let flushed = |value: f32| if value.abs() < 1e-30 { 0.0 } else { value };
        for ((first, second), gradient) in first.iter_mut().zip(second).zip(gradient) {
            let gradient = gradient * clip;
            *first = flushed(*first + first_rate * (gradient - *first));
            *second = flushed(*second + second_rate * (gradient * gradient - *second));
        }
    }
}

kernel! {
    fn adam_weights(call, out) {
        let ([first, second, ..], [rate, correction, epsilon, _]) = (call.inputs, call.scalars);
        for ((weight, first), second) in out.iter_mut().zip(first).zip(second) {
            *weight -= rate * first / (second.sqrt() * correction + epsilon);
        }
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;
    use crate::fused::plain;
    use crate::testing::{assert_close, device, random};
    use crate::{State, Stateful, to_host};

    const SETTINGS: AdamStep = AdamStep { learning_rate: 0.1, max_norm: Some(5.0) };

    fn network() -> Parameters {
        let init = candle_nn::Init::Uniform { lo: -1.0, up: 1.0 };
        let make = |vb: candle_nn::VarBuilder| {
            Ok([vb.get_with_hints((17, 31), "a", init)?, vb.get_with_hints(3, "b", init)?])
        };
        Parameters::build(0, device(), make).unwrap().0
    }

    fn weights(parameters: &Parameters) -> Vec<f32> {
        parameters.iter().flat_map(|(_, weight)| to_host(weight).unwrap()).collect()
    }

    #[test]
    fn steps_match_the_plain_form_and_continue_from_a_saved_state() {
        let parameters = network();
        let mut adam = Adam::new(&parameters).unwrap();
        let start = Tensor::new(weights(&parameters), &Device::Cpu).unwrap();
        let mut expected = [start.clone(), start.zeros_like().unwrap(), start.zeros_like().unwrap()];
        for (step, scale) in (1..).zip([0.0, 0.01, 1.0, 1e12, 1e-20, 0.1]) {
            let gradient = random(&format!("step {step}"), parameters.count(), scale);
            adam.step(&parameters, &gradient.to_device(device()).unwrap(), SETTINGS).unwrap();
            expected = plain::adam(expected, &gradient, step, 0.1, 5.0).unwrap();
            assert_close("weights", &weights(&parameters), &to_host(&expected[0]).unwrap());

            let mut saved = State::default();
            adam.save_as("adam", &mut saved).unwrap();
            adam = Adam::new(&parameters).unwrap();
            adam.load_from("adam", &saved).unwrap();
        }
    }

    #[test]
    fn a_nan_gradient_is_refused_and_changes_nothing() {
        let parameters = network();
        let gradient = random("gradient", parameters.count(), f32::NAN).to_device(device()).unwrap();
        let error = Adam::new(&parameters).unwrap().step(&parameters, &gradient, SETTINGS).unwrap_err();
        assert_eq!(error.to_string(), "the gradient is NaN");
        assert_eq!(weights(&parameters), weights(&network()));
    }
}
