//! Steps that repeat, which a GPU replays as graphs, against the same steps on the CPU.

use anyhow::Result;
use candle_core::{DType, Device, Tensor};
use candle_nn::Module;

use crate::fused::{Activation, mean_squared_error};
use crate::testing::{assert_close, device, random};
use crate::{Adam, AdamStep, Mlp, Parameters, end_step, to_host};

/// Nothing is read until the end, so the host runs ahead. Step 25 has another batch size, and step 30 another factor.
fn train(device: &Device) -> Result<Vec<f32>> {
    let (parameters, network) =
        Parameters::build(0, device, |vb| Ok(Mlp::new(7, &[40, 3], Activation::Tanh, vb)?))?;
    let mut adam = Adam::new(&parameters)?;
    let mut total = Tensor::zeros((), DType::F32, device)?;
    for step in 0..40 {
        let rows = if step == 25 { 9 } else { 600 };
        let inputs = random(&format!("inputs {step}"), (rows, 7), 1.0).to_device(device)?;
        let targets = inputs.matmul(&random("map", (7, 3), 0.2).to_device(device)?)?;
        let loss = mean_squared_error(
            &network.forward(&inputs)?,
            &(targets * if step == 30 { -3.0 } else { 1.0 })?,
        )?;
        let settings = AdamStep { learning_rate: 0.1 / (5.0 + f64::from(step)), max_norm: None };
        adam.step(&parameters, &parameters.gradient(&loss)?, settings)?;
        total = (total + loss.detach())?;
        end_step(device)?;
    }
    let all = parameters.weights().chain([&total]).map(to_host);
    Ok(all.collect::<Result<Vec<_>>>()?.concat())
}

#[test]
fn each_step_has_its_own_batch_rate_and_factors_and_a_second_run_the_same_bits() -> Result<()> {
    let found = train(device())?;
    assert_close("the weights and the losses", &found, &train(&Device::Cpu)?);
    assert_eq!(found, train(device())?);
    Ok(())
}

#[test]
fn tensors_of_every_size_keep_their_values_in_memory_that_was_used_before() -> Result<()> {
    for count in [0, 1, 5, 2049, 40_000, 600_000, 9_000_000].into_iter().flat_map(|count| [count; 2]) {
        let values = Vec::from_iter((1..=count).map(|value| value as f32));
        let zeros = Tensor::zeros(count, DType::F32, device())?;
        let copy = Tensor::from_slice(&values, count, device())?.copy()?;
        assert!(to_host(&(copy + zeros)?)? == values, "{count} values");
    }
    Ok(())
}
