//! Times each fused operation beside its plain form in candle.
//!
//! `timings DEVICE [RESULTS.json]`. `scripts/gpu/time_pytorch.py` adds PyTorch to that file's rows.

mod cases;
// Convolutions are timed as part of a whole encoder, by scripts/results/pixels.py.
#[allow(dead_code)]
#[path = "../../src/fused/plain.rs"]
mod plain;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
// `plain` finds these in its parent.
use zpolicy_kernels::fused::{Activation, Gaussian, LstmState, Sample, Window};
use zpolicy_kernels::{Device, keep_tensor_work_on_calling_thread, open_device, to_host};

use cases::{Case, Form};

const REPEATS: usize = 1000;

#[derive(Serialize)]
struct Row {
    operation: &'static str,
    sizes: serde_json::Map<String, serde_json::Value>,
    fused_us: f64,
    plain_us: f64,
    fingerprint: Vec<f64>,
}

fn main() -> Result<()> {
    keep_tensor_work_on_calling_thread();
    let mut arguments = std::env::args().skip(1);
    let device = open_device(&arguments.next().context("usage: timings cpu|cuda:N [RESULTS.json]")?)?;
    let rows = cases::all(&device)?.into_iter().map(|case| measure(case, &device));
    let rows = rows.collect::<Result<Vec<_>>>()?;

    println!("| operation | fused, µs | unfused candle, µs |\n| --- | ---: | ---: |");
    for Row { operation, fused_us, plain_us, .. } in &rows {
        println!("| {operation} | {fused_us:.1} | {plain_us:.1} |");
    }
    if let Some(path) = arguments.next() {
        std::fs::write(&path, serde_json::to_vec(&rows)?).with_context(|| format!("cannot write {path}"))?;
    }
    Ok(())
}

fn measure(Case { operation, sizes, mut fused, mut plain }: Case, device: &Device) -> Result<Row> {
    let found = fingerprint(&mut fused)?;
    let expected = fingerprint(&mut plain)?;
    let is_close = |(found, expected): (&f64, &f64)| (found - expected).abs() <= 1e-4 * expected;
    ensure!(
        found.len() == expected.len() && found.iter().zip(&expected).all(is_close),
        "the two forms of {operation} disagree: {found:?} and {expected:?}"
    );
    let fused_us = fastest_us(&mut fused, device)?;
    let plain_us = fastest_us(&mut plain, device)?;
    let sizes = sizes.into_iter().map(|(name, size)| (name.to_owned(), size.into())).collect();
    Ok(Row { operation, sizes, fused_us, plain_us, fingerprint: found })
}

/// The sum of each result's magnitudes, which shows that the timed forms do the same work.
fn fingerprint(form: &mut Form) -> Result<Vec<f64>> {
    form()?
        .iter()
        .map(|result| Ok(to_host(result)?.iter().map(|value| f64::from(value.abs())).sum()))
        .collect()
}

/// The minimum, because other work on the machine can only add time.
fn fastest_us(form: &mut Form, device: &Device) -> Result<f64> {
    let mut fastest = Duration::MAX;
    for _ in 0..REPEATS {
        let start = Instant::now();
        form()?;
        device.synchronize()?;
        fastest = fastest.min(start.elapsed());
    }
    Ok(fastest.as_secs_f64() * 1e6)
}
