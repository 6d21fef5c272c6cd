//! What is timed, at about the sizes of a default run. `scripts/gpu/time_pytorch.py` mirrors it.

use anyhow::Result;
use candle_core::Tensor;
use serde_json::json;
use zpolicy_kernels::fused::{self, Activation, ColumnMap, Gaussian, LstmState, Sample};
use zpolicy_kernels::{Adam, AdamStep, Parameters, State};

use crate::bench::Bench;
use crate::plain;

const EPISODES: usize = 32;
const SKILLS: usize = 10;
/// A layer has this many rows, and is as wide.
const SIDE: usize = 128;

pub fn layers(bench: &mut Bench) -> Result<()> {
    let square = &json!({ "rows": SIDE, "width": SIDE });
    let x = &bench.variable((SIDE, SIDE), 1.1, 1.0)?;
    let w = &bench.variable((SIDE, SIDE), 1.2, 0.1)?;
    let b = &bench.variable(SIDE, 1.3, 0.1)?;
    bench.passes(
        "linear",
        square,
        &[x, w, b],
        &|| Ok([fused::linear(x, w, b, Activation::Tanh)?]),
        &|| Ok([plain::linear(x, w, b, Activation::Tanh)?]),
    )?;
    bench.passes("layer_norm_relu", square, &[x], &|| Ok([fused::layer_norm_relu(x)?]), &|| {
        Ok([plain::layer_norm_relu(x)?])
    })?;
    bench.passes(
        "softmax",
        square,
        &[x],
        &|| Ok([fused::softmax(x)?, fused::log_softmax(x)?, fused::one_hot_max(x)?]),
        &|| plain::softmax(x),
    )?;

    // With the input's projection, which PyTorch's LSTM cannot leave out.
    let width = 64;
    let x = &bench.wave((SKILLS * EPISODES, width), 1.1, 1.0)?;
    let w = &bench.variable((4 * width, width), 1.2, 0.1)?;
    let recurrent = &bench.variable((4 * width, width), 1.3, 0.1)?;
    let b = &bench.variable(4 * width, 1.4, 0.1)?;
    let start = || LstmState::zeros(EPISODES, width, x.device());
    bench.passes(
        "lstm",
        &json!({ "steps": SKILLS, "batch": EPISODES, "width": width }),
        &[w, recurrent, b],
        &|| Ok([fused::lstm(&fused::linear(x, w, b, Activation::None)?, recurrent, &start()?)?.0]),
        &|| Ok([plain::lstm(&plain::linear(x, w, b, Activation::None)?, recurrent, &start()?)?.0]),
    )
}

fn gaussian(bench: &Bench, shape: (usize, usize)) -> Result<Gaussian> {
    Ok(Gaussian {
        mean: bench.variable(shape, 1.1, 1.0)?,
        spread: bench.variable(shape, 1.2, 1.0)?,
        scale: 1.0,
    })
}

pub fn distributions(bench: &mut Bench) -> Result<()> {
    let rows = SKILLS * EPISODES;
    let own = gaussian(bench, (rows, 4))?;
    let noise = bench.wave((rows, 4), 1.3, 1.0)?;
    let all = |out: Sample| [out.z, out.log_probability, out.kl];
    bench.passes(
        "gaussian",
        &json!({ "rows": rows, "width": 4 }),
        &[&own.mean, &own.spread],
        &|| own.sample(&noise).map(all),
        &|| plain::gaussian(&own, &noise, true).map(all),
    )?;

    let shape = (SIDE, 8);
    let own = gaussian(bench, shape)?;
    let other =
        Gaussian { mean: bench.wave(shape, 1.3, 1.0)?, spread: bench.wave(shape, 1.4, 1.0)?, scale: 1.0 };
    bench.passes(
        "divergence",
        &json!({ "rows": shape.0, "width": shape.1 }),
        &[&own.mean, &own.spread],
        &|| Ok([own.divergence_from(&other)?]),
        &|| Ok([plain::divergence(&own, &other)?]),
    )?;

    let logits = &bench.variable((rows, 2), 1.1, 1.0)?;
    let threshold = &bench.wave(rows, 1.2, 1.0)?;
    bench.passes(
        "stop_head",
        &json!({ "rows": rows }),
        &[logits],
        &|| Ok([fused::stop_head(logits, threshold)?.log_probability]),
        &|| plain::stop_head(logits, threshold).map(|[first, ..]| [first]),
    )
}

/// Forward only, as a rollout uses it. The columns are reversed, and the last action is a gripper.
pub fn differences(bench: &mut Bench) -> Result<()> {
    let length = 5;
    let actions = 8;
    let poses = &bench.wave((EPISODES, length, actions), 1.1, 1.0)?;
    let start = &bench.wave((EPISODES, actions), 1.2, 1.0)?;
    let entries: Vec<_> = (0..actions).rev().map(|column| (column, (column > 0).then_some(0.5))).collect();
    let map = ColumnMap::new(&entries, &bench.device)?;
    bench.time(
        "reference_differences",
        &json!({ "segments": EPISODES, "length": length, "actions": actions }),
        &mut || Ok(vec![fused::reference_differences(poses, start, &map)?]),
        &mut || Ok(vec![plain::reference_differences(poses, start, &entries)?]),
    )
}

pub fn losses(bench: &mut Bench) -> Result<()> {
    let shape = (SKILLS, EPISODES);
    let term = |frequency| bench.variable(SKILLS * EPISODES, frequency, 1.0);
    let terms = [&term(1.1)?, &term(1.2)?, &term(1.3)?];
    // The episodes have every length from 1 up.
    let mask = (0..SKILLS * EPISODES).map(|cell| f32::from(cell / EPISODES <= cell % EPISODES % SKILLS));
    let mask = Tensor::from_vec(mask.collect(), shape, &bench.device)?;
    let weights = Tensor::stack(&[bench.wave(shape, 1.4, 1.0)?, bench.wave(shape, 1.5, 1.0)?, mask], 0)?;
    bench.passes(
        "episode_losses",
        &json!({ "skills": SKILLS, "episodes": EPISODES }),
        &terms,
        &|| Ok([fused::episode_losses(terms, &weights)?]),
        &|| Ok([plain::episode_losses(terms, &weights)?]),
    )?;

    let shape = (SIDE, 40);
    let found = &bench.variable(shape, 1.1, 1.0)?;
    let target = &bench.wave(shape, 1.2, 1.0)?;
    bench.passes(
        "mean_squared_error",
        &json!({ "rows": shape.0, "width": shape.1 }),
        &[found],
        &|| Ok([fused::mean_squared_error(found, target)?]),
        &|| Ok([plain::mean_squared_error(found, target)?]),
    )
}

/// One clipped step. It returns the new weights.
pub fn adam(bench: &mut Bench) -> Result<()> {
    const RATE: f64 = 0.01;
    let count = 40_000;
    let start = bench.wave(count, 1.1, 0.01)?;
    let gradient = bench.wave(count, 1.2, 1.0)?;
    let (parameters, weights) = Parameters::build(0, &bench.device, |vb| Ok(vb.get(count, "weights")?))?;
    parameters.load(&State([("weights".into(), start.clone())].into()))?;
    let mut optimiser = Adam::new(&parameters)?;
    let mut plain_state = [start.clone(), start.zeros_like()?, start.zeros_like()?];
    let mut steps = 0;
    bench.time(
        "adam",
        &json!({ "weights": count }),
        &mut || {
            optimiser.step(&parameters, &gradient, AdamStep { learning_rate: RATE, max_norm: Some(1.0) })?;
            Ok(vec![weights.clone()])
        },
        &mut || {
            steps += 1;
            plain_state = plain::adam(plain_state.clone(), &gradient, steps, RATE, 1.0)?;
            Ok(plain_state[..1].to_vec())
        },
    )
}
