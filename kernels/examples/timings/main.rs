//! Times each fused operation beside its plain form in candle.
//!
//! `timings DEVICE [RESULTS.json]`. `scripts/gpu/time_pytorch.py` adds PyTorch to that file's rows.

mod bench;
mod cases;
// Convolutions are timed as part of a whole encoder, by scripts/results/pixels.py.
#[allow(dead_code)]
#[path = "../../src/fused/plain.rs"]
mod plain;

use anyhow::{Context, Result};
// `plain` finds these in its parent.
use zpolicy_kernels::fused::{Activation, Gaussian, LstmState, Sample, Window};
use zpolicy_kernels::{keep_tensor_work_on_calling_thread, open_device};

fn main() -> Result<()> {
    keep_tensor_work_on_calling_thread();
    let mut arguments = std::env::args().skip(1);
    let device = open_device(&arguments.next().context("usage: timings cpu|cuda:N [RESULTS.json]")?)?;
    let mut bench = bench::Bench { device, rows: Vec::new() };
    println!("| operation | fused, µs | unfused candle, µs |\n| --- | ---: | ---: |");
    cases::layers(&mut bench)?;
    cases::distributions(&mut bench)?;
    cases::differences(&mut bench)?;
    cases::losses(&mut bench)?;
    cases::adam(&mut bench)?;
    if let Some(path) = arguments.next() {
        std::fs::write(&path, serde_json::to_vec(&bench.rows)?)
            .with_context(|| format!("cannot write {path}"))?;
    }
    Ok(())
}
