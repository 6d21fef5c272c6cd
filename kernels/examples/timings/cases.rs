//! What is timed, at about the sizes of a default run. `scripts/gpu/time_pytorch.py` mirrors it.

use anyhow::{Context, Result};
use candle_core::{Device, Shape, Tensor, Var};
use zpolicy_kernels::fused::{self, Activation, ColumnMap, Gaussian, LstmState, Sample};
use zpolicy_kernels::{Adam, AdamStep, Parameters, State};

use crate::plain;

const EPISODES: usize = 32;
const SKILLS: usize = 10;

/// Does the work once, and returns its outputs and then its gradients.
pub type Form = Box<dyn FnMut() -> Result<Vec<Tensor>>>;

pub struct Case {
    pub operation: &'static str,
    pub sizes: Vec<(&'static str, usize)>,
    pub fused: Form,
    pub plain: Form,
}

pub fn all(device: &Device) -> Result<Vec<Case>> {
    let cases = [
        linear,
        layer_norm,
        lstm,
        gaussian,
        divergence,
        softmax,
        stop_head,
        differences,
        losses,
        squared_error,
        adam,
    ];
    cases.iter().map(|case| case(device)).collect()
}

/// Values that Python can make too.
fn wave(shape: impl Into<Shape>, frequency: f64, height: f64, device: &Device) -> Result<Tensor> {
    let shape = shape.into();
    let values = (1..=shape.elem_count()).map(|index| (height * (frequency * index as f64).sin()) as f32);
    Ok(Tensor::from_vec(values.collect(), shape, device)?)
}

fn variable(shape: impl Into<Shape>, frequency: f64, height: f64, device: &Device) -> Result<Tensor> {
    Ok(Var::from_tensor(&wave(shape, frequency, height, device)?)?.into_inner())
}

/// A forward pass, and then a backward pass from the sum of the outputs to each variable.
fn passes<const N: usize>(
    inputs: &[Tensor; N],
    forward: impl Fn(&[Tensor; N]) -> candle_core::Result<Vec<Tensor>> + 'static,
) -> Form {
    let inputs = inputs.clone();
    Box::new(move || {
        let mut results = forward(&inputs)?;
        if inputs.iter().any(Tensor::is_variable) {
            let first = if results[0].rank() == 0 { results[0].clone() } else { results[0].sum_all()? };
            let total = results[1..].iter().try_fold(first, |total, output| total + output.sum_all()?)?;
            let gradients = total.backward()?;
            for input in inputs.iter().filter(|input| input.is_variable()) {
                results.push(gradients.get(input).context("a variable got no gradient")?.clone());
            }
        }
        Ok(results)
    })
}

fn linear(device: &Device) -> Result<Case> {
    let rows = 128;
    let width = 128;
    let inputs = [
        variable((rows, width), 1.1, 1.0, device)?,
        variable((width, width), 1.2, 0.1, device)?,
        variable(width, 1.3, 0.1, device)?,
    ];
    Ok(Case {
        operation: "linear",
        sizes: vec![("rows", rows), ("width", width)],
        fused: passes(&inputs, |[x, w, b]| Ok(vec![fused::linear(x, w, b, Activation::Tanh)?])),
        plain: passes(&inputs, |[x, w, b]| Ok(vec![plain::linear(x, w, b, Activation::Tanh)?])),
    })
}

fn layer_norm(device: &Device) -> Result<Case> {
    let rows = 128;
    let width = 128;
    let inputs = [variable((rows, width), 1.1, 1.0, device)?];
    Ok(Case {
        operation: "layer_norm_relu",
        sizes: vec![("rows", rows), ("width", width)],
        fused: passes(&inputs, |[x]| Ok(vec![fused::layer_norm_relu(x)?])),
        plain: passes(&inputs, |[x]| Ok(vec![plain::layer_norm_relu(x)?])),
    })
}

/// With the input's projection, which PyTorch's LSTM cannot leave out.
fn lstm(device: &Device) -> Result<Case> {
    let width = 64;
    let inputs = [
        wave((SKILLS * EPISODES, width), 1.1, 1.0, device)?,
        variable((4 * width, width), 1.2, 0.1, device)?,
        variable((4 * width, width), 1.3, 0.1, device)?,
        variable(4 * width, 1.4, 0.1, device)?,
    ];
    let start = move |x: &Tensor| LstmState::zeros(EPISODES, width, x.device());
    Ok(Case {
        operation: "lstm",
        sizes: vec![("steps", SKILLS), ("batch", EPISODES), ("width", width)],
        fused: passes(&inputs, move |[x, w, recurrent, b]| {
            Ok(vec![fused::lstm(&fused::linear(x, w, b, Activation::None)?, recurrent, &start(x)?)?.0])
        }),
        plain: passes(&inputs, move |[x, w, recurrent, b]| {
            Ok(vec![plain::lstm(&plain::linear(x, w, b, Activation::None)?, recurrent, &start(x)?)?.0])
        }),
    })
}

fn divergence(device: &Device) -> Result<Case> {
    let shape = (128, 8);
    let inputs = [
        variable(shape, 1.1, 1.0, device)?,
        variable(shape, 1.2, 1.0, device)?,
        wave(shape, 1.3, 1.0, device)?,
        wave(shape, 1.4, 1.0, device)?,
    ];
    let of = |pair: &[Tensor]| Gaussian { mean: pair[0].clone(), spread: pair[1].clone(), scale: 1.0 };
    Ok(Case {
        operation: "divergence",
        sizes: vec![("rows", shape.0), ("width", shape.1)],
        fused: passes(&inputs, move |t| Ok(vec![of(t).divergence_from(&of(&t[2..]))?])),
        plain: passes(&inputs, move |t| Ok(vec![plain::divergence(&of(t), &of(&t[2..]))?])),
    })
}

fn softmax(device: &Device) -> Result<Case> {
    let rows = 128;
    let width = 128;
    let inputs = [variable((rows, width), 1.1, 1.0, device)?];
    Ok(Case {
        operation: "softmax",
        sizes: vec![("rows", rows), ("width", width)],
        fused: passes(&inputs, |[x]| {
            Ok(vec![fused::softmax(x)?, fused::log_softmax(x)?, fused::one_hot_max(x)?])
        }),
        plain: passes(&inputs, |[x]| plain::softmax(x).map(Vec::from)),
    })
}

fn gaussian(device: &Device) -> Result<Case> {
    let shape = (SKILLS * EPISODES, 4);
    let inputs = [
        variable(shape, 1.1, 1.0, device)?,
        variable(shape, 1.2, 1.0, device)?,
        wave(shape, 1.3, 1.0, device)?,
    ];
    let of =
        |mean: &Tensor, spread: &Tensor| Gaussian { mean: mean.clone(), spread: spread.clone(), scale: 1.0 };
    let all = |out: Sample| vec![out.z, out.log_probability, out.kl];
    Ok(Case {
        operation: "gaussian",
        sizes: vec![("rows", shape.0), ("width", shape.1)],
        fused: passes(&inputs, move |[mean, spread, noise]| of(mean, spread).sample(noise).map(all)),
        plain: passes(&inputs, move |[mean, spread, noise]| {
            plain::gaussian(&of(mean, spread), noise, true).map(all)
        }),
    })
}

fn stop_head(device: &Device) -> Result<Case> {
    let rows = SKILLS * EPISODES;
    let inputs = [variable((rows, 2), 1.1, 1.0, device)?, wave(rows, 1.2, 1.0, device)?];
    Ok(Case {
        operation: "stop_head",
        sizes: vec![("rows", rows)],
        fused: passes(&inputs, |[logits, threshold]| {
            Ok(vec![fused::stop_head(logits, threshold)?.log_probability])
        }),
        plain: passes(&inputs, |[logits, threshold]| Ok(plain::stop_head(logits, threshold)?[..1].to_vec())),
    })
}

/// Forward only, as a rollout uses it. The columns are reversed, and the last action is a gripper.
fn differences(device: &Device) -> Result<Case> {
    let length = 5;
    let actions = 8;
    let inputs =
        [wave((EPISODES, length, actions), 1.1, 1.0, device)?, wave((EPISODES, actions), 1.2, 1.0, device)?];
    let entries: Vec<_> = (0..actions).rev().map(|column| (column, (column > 0).then_some(0.5))).collect();
    let map = ColumnMap::new(&entries, device)?;
    Ok(Case {
        operation: "reference_differences",
        sizes: vec![("segments", EPISODES), ("length", length), ("actions", actions)],
        fused: passes(&inputs, move |[poses, start]| {
            Ok(vec![fused::reference_differences(poses, start, &map)?])
        }),
        plain: passes(&inputs, move |[poses, start]| {
            Ok(vec![plain::reference_differences(poses, start, &entries)?])
        }),
    })
}

/// [skills, episodes], for episodes of every length from 1 up.
fn mask(device: &Device) -> Result<Tensor> {
    let values = (0..SKILLS * EPISODES).map(|cell| f32::from(cell / EPISODES <= cell % EPISODES % SKILLS));
    Ok(Tensor::from_vec(values.collect(), (SKILLS, EPISODES), device)?)
}

fn losses(device: &Device) -> Result<Case> {
    let term = |frequency| variable(SKILLS * EPISODES, frequency, 1.0, device);
    let advantage = |frequency| wave((SKILLS, EPISODES), frequency, 1.0, device);
    let weights = Tensor::stack(&[advantage(1.4)?, advantage(1.5)?, mask(device)?], 0)?;
    let inputs = [term(1.1)?, term(1.2)?, term(1.3)?, weights];
    Ok(Case {
        operation: "episode_losses",
        sizes: vec![("skills", SKILLS), ("episodes", EPISODES)],
        fused: passes(&inputs, |[z, stop, kl, weights]| {
            Ok(vec![fused::episode_losses([z, stop, kl], weights)?])
        }),
        plain: passes(&inputs, |[z, stop, kl, weights]| {
            Ok(vec![plain::episode_losses([z, stop, kl], weights)?])
        }),
    })
}

fn squared_error(device: &Device) -> Result<Case> {
    let shape = (128, 40);
    let inputs = [variable(shape, 1.1, 1.0, device)?, wave(shape, 1.2, 1.0, device)?];
    Ok(Case {
        operation: "mean_squared_error",
        sizes: vec![("rows", shape.0), ("width", shape.1)],
        fused: passes(&inputs, |[found, target]| Ok(vec![fused::mean_squared_error(found, target)?])),
        plain: passes(&inputs, |[found, target]| Ok(vec![plain::mean_squared_error(found, target)?])),
    })
}

/// One clipped step. It returns the new weights.
fn adam(device: &Device) -> Result<Case> {
    const RATE: f64 = 0.01;
    let count = 40_000;
    let start = wave(count, 1.1, 0.01, device)?;
    let gradient = wave(count, 1.2, 1.0, device)?;
    let (parameters, weights) = Parameters::build(0, device, |vb| Ok(vb.get(count, "weights")?))?;
    let mut state = State::default();
    state.put("weights", &start)?;
    parameters.load(&state)?;
    let mut optimiser = Adam::new(&parameters)?;
    let same_gradient = gradient.clone();
    let mut plain_state = [start.clone(), start.zeros_like()?, start.zeros_like()?];
    let mut steps = 0;
    Ok(Case {
        operation: "adam",
        sizes: vec![("weights", count)],
        fused: Box::new(move || {
            optimiser.step(&parameters, &gradient, AdamStep { learning_rate: RATE, max_norm: Some(1.0) })?;
            Ok(vec![weights.clone()])
        }),
        plain: Box::new(move || {
            steps += 1;
            plain_state = plain::adam(plain_state.clone(), &same_gradient, steps, RATE, 1.0)?;
            Ok(plain_state[..1].to_vec())
        }),
    })
}
