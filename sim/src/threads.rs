//! The threads that step environments.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use rayon::prelude::*;

/// A panic in one thread does not shut the others out.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts the pool, with the calling thread as a member. `None` takes every core.
pub fn start_threads(threads: Option<usize>) -> Result<()> {
    let threads = threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .use_current_thread()
        .build_global()
        .with_context(|| format!("cannot start {threads} threads. Lower --threads"))
}

/// Runs `work` as if the pool had one thread, and leaves the real pool free.
pub fn on_one_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    rayon::ThreadPoolBuilder::new().num_threads(1).build()?.install(work)
}

/// Runs `work` on a thread of the pool. A caller outside it would sleep and be woken for each parallel part.
pub fn in_pool<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    rayon::scope(|_| work())
}

pub fn thread_count() -> usize {
    rayon::current_num_threads()
}

/// Runs `work` on every item, one item to a job, since an episode that grasps costs several times
/// one that does not. The error is the first item's that failed, whichever thread met it first.
pub fn for_each_parallel<T: Send>(
    items: &mut [T],
    work: impl Fn(usize, &mut T) -> Result<()> + Sync,
) -> Result<()> {
    if let [only] = items {
        // A lone episode may wait on its caller, and must not hold a thread of the pool.
        return work(0, only);
    }
    let jobs = items.par_iter_mut().enumerate().with_max_len(1);
    jobs.map(|(index, item)| work(index, item)).reduce(|| Ok(()), Result::and)
}
