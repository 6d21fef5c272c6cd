//! One run on many processes. Rank 0 owns the folder and tells the others when to update.

#[cfg(feature = "mpi")]
mod world;

use std::sync::Arc;

use anyhow::Result;
use zpolicy_downstream::Ranks;
use zpolicy_downstream::checkpoint::Checkpoint;
use zpolicy_kernels::Device;

use crate::config::Config;
use crate::process::launched;
use crate::run::{Run, Summary};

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
        crate::process::note(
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
    let mut trainer = Config::stored(&checkpoint.header.config)?.trainer(checkpoint.skills(device)?)?;
    trainer.load(&checkpoint.tensors, checkpoint.header.standing.counters)?;
    trainer.join(ranks.clone())?;
    while receive().is_some() {
        trainer.update()?;
    }
    Ok(())
}
