//! MPI as the transport between ranks.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Root, Source};
use zpolicy_downstream::Ranks;

use crate::process::{Interrupted, StopRequest, note};

struct World;

impl Ranks for World {
    fn rank(&self) -> usize {
        SimpleCommunicator::world().rank() as usize
    }

    fn size(&self) -> usize {
        SimpleCommunicator::world().size() as usize
    }

    fn sum(&self, values: &mut [f64]) {
        SimpleCommunicator::world().all_reduce_into(&values.to_vec()[..], values, SystemOperation::sum());
    }

    fn broadcast(&self, bytes: &mut Vec<u8>) {
        let world = SimpleCommunicator::world();
        let mut length = bytes.len() as u64;
        world.process_at_rank(0).broadcast_into(&mut length);
        bytes.resize(length as usize, 0);
        // Open MPI takes the address of an empty vector for MPI_IN_PLACE.
        if length > 0 {
            world.process_at_rank(0).broadcast_into(&mut bytes[..]);
        }
    }

    fn collect(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let world = SimpleCommunicator::world();
        if world.rank() > 0 {
            world.process_at_rank(0).send(bytes);
            return Vec::new();
        }
        (1..world.size()).map(|rank| world.process_at_rank(rank).receive_vec().0).collect()
    }
}

/// An error on any rank ends them all, since the others would wait for it for ever.
pub fn run<T>(work: impl FnOnce(Option<Arc<dyn Ranks>>) -> Result<T>) -> Result<T> {
    // Every rank is signalled, and only rank 0 may act on it.
    let _unheeded = StopRequest::listen()?;
    let _universe =
        mpi::initialize_with_threading(mpi::Threading::Funneled).context("MPI is already in use")?;
    ensure!(
        World.size() > 1,
        "{} processes were started, but MPI did not join them. Use mpirun, or srun --mpi=pmix",
        super::launched()
    );
    let guarded = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(Some(Arc::new(World)))));
    match guarded.unwrap_or_else(|_| Err(anyhow::anyhow!("it panicked"))) {
        Err(error) if !error.is::<Interrupted>() => {
            note(&format!("error on rank {}: {error:#}", World.rank()));
            SimpleCommunicator::world().abort(1)
        }
        result => {
            if World.rank() == 0 {
                World.broadcast(&mut Vec::new());
            }
            result
        }
    }
}
