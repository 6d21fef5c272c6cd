//! Checks that two forms of an operation agree, and times them.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use candle_core::{Device, Shape, Tensor, Var};
use serde_json::{Value, json};
use zpolicy_kernels::to_host;

const REPEATS: usize = 1000;

/// Does the work once, and returns its outputs and then its gradients.
type Form<'a> = &'a mut dyn FnMut() -> Result<Vec<Tensor>>;

type Forward<'a, const N: usize> = &'a dyn Fn() -> candle_core::Result<[Tensor; N]>;

pub struct Bench {
    pub device: Device,
    pub rows: Vec<Value>,
}

impl Bench {
    /// Values that Python can make too.
    pub fn wave(&self, shape: impl Into<Shape>, frequency: f64, height: f64) -> Result<Tensor> {
        let shape = shape.into();
        let values = (1..=shape.elem_count()).map(|index| (height * (frequency * index as f64).sin()) as f32);
        Ok(Tensor::from_vec(values.collect(), shape, &self.device)?)
    }

    pub fn variable(&self, shape: impl Into<Shape>, frequency: f64, height: f64) -> Result<Tensor> {
        Ok(Var::from_tensor(&self.wave(shape, frequency, height)?)?.into_inner())
    }

    /// Times a forward pass, and then a backward pass from the sum of the outputs to each variable.
    pub fn passes<const N: usize>(
        &mut self,
        operation: &str,
        sizes: &Value,
        variables: &[&Tensor],
        fused: Forward<N>,
        plain: Forward<N>,
    ) -> Result<()> {
        let run = |forward: Forward<N>| {
            let mut results = Vec::from(forward()?);
            let first = if results[0].rank() == 0 { results[0].clone() } else { results[0].sum_all()? };
            let total = results[1..].iter().try_fold(first, |total, output| total + output.sum_all()?)?;
            let gradients = total.backward()?;
            for variable in variables {
                results.push(gradients.get(variable).context("a variable got no gradient")?.clone());
            }
            Ok(results)
        };
        self.time(operation, sizes, &mut || run(fused), &mut || run(plain))
    }

    pub fn time(&mut self, operation: &str, sizes: &Value, fused: Form, plain: Form) -> Result<()> {
        let found = fingerprint(fused)?;
        let expected = fingerprint(plain)?;
        let is_close = |(found, expected): (&f64, &f64)| (found - expected).abs() <= 1e-4 * expected;
        ensure!(
            found.len() == expected.len() && found.iter().zip(&expected).all(is_close),
            "the two forms of {operation} disagree: {found:?} and {expected:?}"
        );
        let fused_us = self.fastest_us(fused)?;
        let plain_us = self.fastest_us(plain)?;
        println!("| {operation} | {fused_us:.1} | {plain_us:.1} |");
        self.rows.push(json!({
            "operation": operation,
            "sizes": sizes,
            "fused_us": fused_us,
            "plain_us": plain_us,
            "fingerprint": found,
        }));
        Ok(())
    }

    /// The minimum, because other work on the machine can only add time.
    fn fastest_us(&self, form: Form) -> Result<f64> {
        let mut fastest = Duration::MAX;
        for _ in 0..REPEATS {
            let start = Instant::now();
            form()?;
            self.device.synchronize()?;
            fastest = fastest.min(start.elapsed());
        }
        Ok(fastest.as_secs_f64() * 1e6)
    }
}

/// The sum of each result's magnitudes, which shows that the timed forms do the same work.
fn fingerprint(form: Form) -> Result<Vec<f64>> {
    form()?
        .iter()
        .map(|result| Ok(to_host(result)?.iter().map(|value| f64::from(value.abs())).sum()))
        .collect()
}
