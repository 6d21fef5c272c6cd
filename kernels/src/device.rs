//! Where tensors live.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use candle_core::{Device, Tensor};
use rayon::prelude::*;

/// Opens `cpu`, `cuda` or `cuda:N`.
pub fn open_device(name: &str) -> Result<Device> {
    open_in_turn(name, 0)
}

/// Opens the device for local process number `turn`. Processes take the GPUs in turn, from the named one.
pub fn open_in_turn(name: &str, turn: usize) -> Result<Device> {
    let ordinal = match name.to_ascii_lowercase().as_str() {
        "cpu" => return Ok(Device::Cpu),
        "cuda" => Some(0),
        other => other.strip_prefix("cuda:").and_then(|number| number.parse::<u16>().ok()),
    };
    let Some(ordinal) = ordinal else { bail!("`{name}` is not a device. Use cpu, or cuda:N such as cuda:0") };
    if !cfg!(feature = "cuda") {
        bail!("this build cannot use {name}. Rebuild with `--features cuda`, or use --device cpu");
    }
    // A scheduler may show each process only its own GPU, so they are counted by opening them.
    let ordinal = usize::from(ordinal);
    let count = (0..=turn).take_while(|&step| step == 0 || Device::new_cuda(ordinal + step).is_ok()).count();
    crate::gpu::open(ordinal + turn % count)
        .with_context(|| format!("cannot open {name}. Check the GPUs with nvidia-smi, or use --device cpu"))
}

/// candle would split its work by the number of threads, and a sum would then depend on that. Our own
/// operations split theirs by their sizes.
/// candle reads only the environment, so call this first in `main`.
#[allow(unsafe_code)]
pub fn keep_tensor_work_on_calling_thread() {
    for name in ["RAYON_NUM_THREADS", "CANDLE_NUM_THREADS"] {
        // SAFETY: no other thread exists yet to read the environment.
        unsafe { std::env::set_var(name, "1") };
    }
}

/// Call it at each step of a tight loop. An idle thread of the pool falls asleep between two operations, and
/// takes about as long to wake as a small one lasts. This has a few of them watch for work instead.
pub fn keep_threads_awake() {
    const PATIENCE: Duration = Duration::from_micros(500);
    const MAX_WATCHERS: usize = 7;
    static WATCHERS: AtomicUsize = AtomicUsize::new(0);
    let caller = std::thread::current().id();
    let wanted = MAX_WATCHERS.min(rayon::current_num_threads() - 1);
    for _ in WATCHERS.fetch_max(wanted, Ordering::Relaxed)..wanted {
        rayon::spawn(move || {
            let mut worked = Instant::now();
            while std::thread::current().id() != caller && worked.elapsed() < PATIENCE {
                match rayon::yield_now() {
                    Some(rayon::Yield::Executed) => worked = Instant::now(),
                    _ => std::thread::yield_now(),
                }
            }
            WATCHERS.fetch_sub(1, Ordering::Relaxed);
        });
    }
}

/// Runs two independent pieces of work, on two threads if one is free. A GPU takes them in turn, so that its
/// commands come in the same order at each step.
pub fn both<A: Send, B: Send>(
    device: &Device,
    first: impl FnOnce() -> Result<A> + Send,
    second: impl FnOnce() -> Result<B> + Send,
) -> Result<(A, B)> {
    let (first, second) = if device.is_cpu() { rayon::join(first, second) } else { (first(), second()) };
    Ok((first?, second?))
}

/// Does the same for any number of pieces, and returns the first error in their order.
pub fn each<T: Sync, R: Send>(
    device: &Device,
    items: &[T],
    work: impl Fn(usize, &T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let work = |(index, item)| work(index, item);
    if !device.is_cpu() {
        return items.iter().enumerate().map(work).collect();
    }
    let results: Vec<_> = items.par_iter().enumerate().map(work).collect();
    results.into_iter().collect()
}

/// A tensor's values, row by row.
pub fn to_host(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(tensor.detach().flatten_all()?.to_vec1()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_or_absent_device_is_explained() {
        assert!(open_device("CPU").unwrap().is_cpu());
        for name in ["gpu", "cuda:", "cuda:-1", "cuda:99999999999"] {
            assert!(open_device(name).unwrap_err().to_string().contains("is not a device"));
        }
        let error = open_device("cuda:4000").unwrap_err().to_string();
        assert!(error.contains("cuda:4000") && error.contains("--device cpu"), "{error}");
    }
}
