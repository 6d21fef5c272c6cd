//! Adam with gradient clipping and PyTorch's defaults, whose state can be saved.

mod at_once;
mod in_pieces;

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor};

use crate::{Parameters, Scalar, State, Stateful, stateful};

const BETAS: [f64; 2] = [0.9, 0.999];
const EPSILON: f32 = 1e-8;

pub struct Adam {
    moments: Moments,
    steps: f64,
}

#[derive(Clone, Copy)]
pub struct AdamStep {
    pub learning_rate: f64,
    /// A longer gradient is scaled down to this.
    pub max_norm: Option<f64>,
}

/// One step's numbers.
#[derive(Clone, Copy)]
struct Rates {
    max_norm: f32,
    /// How far each moment moves toward its new term.
    of_moments: [f32; 2],
    /// The learning rate and a factor on the root of the second moment, which undo the moments' bias toward zero.
    of_weights: f32,
    correction: f32,
}

impl Adam {
    pub fn new(parameters: &Parameters) -> Result<Self> {
        let zeros = piece_sizes(parameters)
            .into_iter()
            .map(|size| Tensor::zeros((2, size), DType::F32, parameters.device()));
        Ok(Self { moments: Moments(zeros.collect::<Result<_, _>>()?), steps: 0.0 })
    }

    /// Applies a vector from [`Parameters::gradient`] and returns its norm before clipping. One that is not finite
    /// changes no weight. The CPU refuses it at once, and a GPU, which is not waited for, in [`Self::check_steps`].
    pub fn step(&mut self, parameters: &Parameters, gradient: &Tensor, settings: AdamStep) -> Result<Scalar> {
        ensure!(
            gradient.dims1()? == parameters.count()
                && piece_sizes(parameters).into_iter().eq(self.moments.0.iter().map(|pair| pair.dims()[1])),
            "the gradient is another network's"
        );
        let rates = Rates::new(settings, self.steps + 1.0);
        let norm = match parameters.device() {
            Device::Cpu => in_pieces::step(parameters, &self.moments.0, gradient, rates)?,
            _ => at_once::step(parameters, &self.moments.0[0], gradient, rates)?,
        };
        self.steps += 1.0;
        Ok(norm)
    }

    /// Waits for a GPU, and fails if any optimiser has met a gradient there that is not finite, since the last call.
    pub fn check_steps(device: &Device) -> Result<()> {
        if device.is_cpu() { Ok(()) } else { at_once::check_steps(device) }
    }
}

impl Rates {
    fn new(settings: AdamStep, step: f64) -> Self {
        let [first_bias, second_bias] = BETAS.map(|beta| 1.0 - beta.powf(step));
        Self {
            max_norm: settings.max_norm.unwrap_or(f64::INFINITY) as f32,
            of_moments: BETAS.map(|beta| (1.0 - beta) as f32),
            of_weights: (settings.learning_rate / first_bias) as f32,
            correction: second_bias.sqrt().recip() as f32,
        }
    }
}

fn check_norm(norm: f64) -> Result<()> {
    ensure!(norm.is_finite(), "the gradient is {}", if norm.is_nan() { "NaN" } else { "infinite" });
    Ok(())
}

fn piece_sizes(parameters: &Parameters) -> Vec<usize> {
    match parameters.device() {
        Device::Cpu => parameters.weights().flat_map(in_pieces::pieces).map(|piece| piece.len()).collect(),
        _ => vec![parameters.count()],
    }
}

stateful!(Adam, adam => { "moments": adam.moments, "steps": adam.steps });

/// For each piece of the weights, [2, its size]: running means of the gradient and of its square.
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

#[cfg(test)]
mod tests {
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
        let error = norm.and_then(|_| Adam::check_steps(device())).unwrap_err();
        assert_eq!(error.to_string(), "the gradient is NaN");
        assert_eq!(weights(&parameters), weights(&network()));
    }

    #[test]
    fn the_form_for_a_gpu_matches_the_plain_one_and_tells_of_a_refusal_once() -> Result<()> {
        let make = |vb: candle_nn::VarBuilder| {
            (0..45).try_for_each(|index| Ok(vb.get(index + 1, &index.to_string()).map(drop)?))
        };
        let (parameters, ()) = Parameters::build(0, device(), make)?;
        let count = parameters.count();
        let moments = Tensor::zeros((2, count), DType::F32, device())?;
        let mut expected = [(); 3].map(|()| Tensor::zeros(count, DType::F32, &Device::Cpu).unwrap());
        for (step, scale) in (1..).zip([0.01, 1.0, f32::NAN]) {
            let gradient = random(&format!("step {step}"), count, scale);
            let rates = Rates::new(SETTINGS, step.into());
            let norm = at_once::step(&parameters, &moments, &gradient.to_device(device())?, rates)?;
            assert_close(
                "the norm",
                &[norm.read()? as f32],
                &[gradient.sqr()?.sum_all()?.sqrt()?.to_scalar()?],
            );
            assert_eq!(at_once::check_steps(device()).is_err(), scale.is_nan());
            if !scale.is_nan() {
                expected = plain::adam(expected, &gradient, step, 0.1, 5.0)?;
            }
            assert_close("weights", &weights(&parameters), &to_host(&expected[0])?);
        }
        at_once::check_steps(device())
    }
}
