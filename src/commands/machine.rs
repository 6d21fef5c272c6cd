//! The flags that say where work runs. They are not settings, so a run does not store them.

use anyhow::Result;
use zpolicy_kernels::{Device, open_in_turn};
use zpolicy_sim::start_threads;

#[derive(clap::Args)]
pub struct Machine {
    /// Threads for the physics. Results do not depend on it [default: every core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Where the networks run
    #[arg(long, value_name = "cpu|cuda:N", default_value = "cpu")]
    device: String,
}

impl Machine {
    pub fn start(&self) -> Result<Device> {
        start_threads(self.threads.map(usize::from))?;
        open_in_turn(&self.device, crate::process::local_rank())
    }
}
