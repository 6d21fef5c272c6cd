//! One run on many processes. Rank 0 owns the folder and tells the others when to update.

#[cfg(feature = "mpi")]
mod world;

use std::sync::Arc;

use anyhow::Result;
use zpolicy_downstream::Ranks;
use zpolicy_downstream::checkpoint::Checkpoint;
use zpolicy_kernels::Device;

use crate::run::trained::{Request, trained};
use crate::run::{Run, Summary};

/// How many processes `mpirun` or `srun` started.
pub fn launched() -> usize {
    let count = |name: &str| std::env::var(name).ok()?.parse().ok();
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"].into_iter().find_map(count).unwrap_or(1)
}

/// This process's number among those on its machine.
pub fn local_rank() -> usize {
    let number = |name: &str| std::env::var(name).ok()?.parse().ok();
    let names = ["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"];
    names.into_iter().find_map(number).filter(|_| launched() > 1).unwrap_or(0)
}

/// Trains the run that `begin` starts or resumes. Only rank 0 calls that, and gets a summary.
pub fn train(begin: impl FnOnce() -> Result<Run>, device: &Device) -> Result<Option<Summary>> {
    if launched() <= 1 {
        return begin()?.train().map(Some);
    }
    let work = |ranks: Option<Arc<dyn Ranks>>| match ranks {
        Some(ranks) if ranks.rank() > 0 => follow(ranks, device).map(|()| None),
        ranks => {
            let mut run = begin()?;
            ranks.map_or(Ok(()), |ranks| run.lead(ranks))?;
            run.train().map(Some)
        }
    };
    #[cfg(feature = "mpi")]
    return world::run(work);
    #[cfg(not(feature = "mpi"))]
    {
        crate::process::console::note(
            "warning: this build has no MPI, so each process trains alone. Rebuild with `--features mpi`",
        );
        work(None)
    }
}

/// Rank 0 sends a checkpoint, and then a byte before each update. An empty message is the end.
pub fn follow(ranks: Arc<dyn Ranks>, device: &Device) -> Result<()> {
    let receive = || {
        let mut bytes = Vec::new();
        ranks.broadcast(&mut bytes);
        (!bytes.is_empty()).then_some(bytes)
    };
    let Some(checkpoint) = receive().map(|bytes| Checkpoint::from_bytes(&bytes)).transpose()? else {
        return Ok(());
    };
    let mut trainer = trained(&checkpoint, &Request::default(), device)?.trainer;
    trainer.join(ranks.clone())?;
    while receive().is_some() {
        trainer.update()?;
    }
    Ok(())
}
