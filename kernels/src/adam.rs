//! Adam with gradient clipping and PyTorch's defaults, whose state can be saved.

use std::ops::Range;

use anyhow::{Result, ensure};
use candle_core::{DType, Tensor};
use rayon::prelude::*;

use crate::fused::sum_of_squares;
use crate::launch::kernel;
use crate::{Parameters, Scalar, State, Stateful, stateful};

const BETAS: [f64; 2] = [0.9, 0.999];
const EPSILON: f32 = 1e-8;
/// With fewer weights, a step is over before another thread could start.
const MIN_SHARED: usize = 50_000;
/// The CPU takes a large weight in pieces, whose moments stay in the cache from one kernel to the next.
const PIECE: usize = 1 << 14;

pub struct Adam {
    /// For each piece of each weight, [2, its size]: running means of the gradient and of its square.
    moments: Moments,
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
        let zeros = parameters
            .weights()
            .flat_map(pieces)
            .map(|piece| Tensor::zeros((2, piece.len()), DType::F32, parameters.device()));
        Ok(Self { moments: Moments(zeros.collect::<Result<_, _>>()?), steps: 0.0 })
    }

    /// Applies a vector from [`Parameters::gradient`] and returns its norm before clipping. One that is not finite
    /// changes no weight. The CPU refuses it, and on a GPU, which is not waited for, the norm tells.
    pub fn step(&mut self, parameters: &Parameters, gradient: &Tensor, settings: AdamStep) -> Result<Scalar> {
        let sizes = parameters.weights().flat_map(pieces).map(|piece| piece.len());
        ensure!(
            gradient.dims1()? == parameters.count()
                && sizes.eq(self.moments.0.iter().map(|pair| pair.dims()[1])),
            "the gradient is another network's"
        );
        let square = &sum_of_squares(gradient)?;
        let norm = Scalar::of(square)?.sqrt()?;
        norm.at_hand().map_or(Ok(()), Self::check_norm)?;
        let decays = [settings.max_norm.unwrap_or(f64::INFINITY), 1.0 - BETAS[0], 1.0 - BETAS[1]]
            .map(|value| value as f32);
        self.steps += 1.0;
        let [first_bias, second_bias] = BETAS.map(|beta| 1.0 - beta.powf(self.steps));
        let rates =
            [(settings.learning_rate / first_bias) as f32, second_bias.sqrt().recip() as f32, EPSILON];

        let mut jobs = Vec::new();
        let mut offset = 0;
        let mut moments = &self.moments.0[..];
        for weight in parameters.weights() {
            jobs.push((weight, moments.split_off(..pieces(weight).count()).unwrap_or_default(), offset));
            offset += weight.elem_count();
        }
        let job_size = if offset >= MIN_SHARED && gradient.device().is_cpu() { 1 } else { jobs.len().max(1) };
        jobs.par_iter().with_min_len(job_size).with_max_len(job_size).try_for_each(
            |&(weight, moments, offset)| {
                let flat = weight.detach().flatten_all()?;
                pieces(weight).zip(moments).try_for_each(|(piece, moments)| {
                    let threads = piece.len();
                    let gradient = gradient.narrow(0, offset + piece.start, threads)?;
                    adam_moments().on(threads, &[&gradient, square]).scalars(&decays).update(moments)?;
                    let own = flat.narrow(0, piece.start, threads)?;
                    adam_weights()
                        .on(threads, &[&moments.get(0)?, &moments.get(1)?, square])
                        .scalars(&rates)
                        .update(&own)
                })
            },
        )?;
        Ok(norm)
    }

    pub fn check_norm(norm: f64) -> Result<()> {
        ensure!(norm.is_finite(), "the gradient is {}", if norm.is_nan() { "NaN" } else { "infinite" });
        Ok(())
    }
}

fn pieces(weight: &Tensor) -> impl Iterator<Item = Range<usize>> + use<> {
    let count = weight.elem_count();
    let size = if weight.device().is_cpu() { PIECE } else { count.max(1) };
    (0..count).step_by(size).map(move |start| start..count.min(start + size))
}

stateful!(Adam, adam => { "moments": adam.moments, "steps": adam.steps });

/// They are apart so that threads can update them at once, and are stored as one [2, weights] tensor.
struct Moments(Vec<Tensor>);

impl Stateful for Moments {
    fn save_as(&self, name: &str, state: &mut State) -> Result<()> {
        Tensor::cat(&self.0, 1)?.save_as(name, state)
    }

    fn load_from(&mut self, name: &str, state: &State) -> Result<()> {
        let mut all = Tensor::cat(&self.0, 1)?;
        let mut offset = 0;
        all.load_from(name, state)?;
        for pair in &mut self.0 {
            *pair = all.narrow(1, offset, pair.dim(1)?)?.force_contiguous()?;
            offset += pair.dim(1)?;
        }
        Ok(())
    }
}

kernel! {
    fn adam_moments(call, out) {
        let [gradient, square, ..] = call.inputs;
        let [max_norm, first_rate, second_rate, _] = call.scalars;
        let clip = (max_norm / (square[0].sqrt() + 1e-6)).min(1.0);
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
        let [first, second, ..] = call.inputs;
        let [rate, correction, epsilon, _] = call.scalars;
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
    use crate::to_host;

    const SETTINGS: AdamStep = AdamStep { learning_rate: 0.1, max_norm: Some(5.0) };

    fn network() -> Parameters {
        let init = candle_nn::Init::Uniform { lo: -1.0, up: 1.0 };
        let make = |vb: candle_nn::VarBuilder| {
            Ok([vb.get_with_hints((170, 131), "a", init)?, vb.get_with_hints(3, "b", init)?])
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
        let norm = Adam::new(&parameters).unwrap().step(&parameters, &gradient, SETTINGS);
        let error = norm.and_then(|norm| Adam::check_norm(norm.read()?)).unwrap_err();
        assert_eq!(error.to_string(), "the gradient is NaN");
        assert_eq!(weights(&parameters), weights(&network()));
    }
}
