//! Turns Ctrl-C, TERM and USR1 into a request to stop at the next safe point.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1};
use signal_hook::iterator::Signals;

/// Wrappers such as `timeout` pass a signal on twice, which must not count as impatience.
const ECHO: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub struct Interrupted(u8);

impl Interrupted {
    /// USR1 is a scheduler's warning that the time is nearly up.
    pub fn is_warning(&self) -> bool {
        i32::from(self.0) == SIGUSR1
    }

    /// The status with which a shell reports death by this signal.
    pub fn exit_status(&self) -> u8 {
        128 + self.0
    }
}

impl std::fmt::Display for Interrupted {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "stopped by signal {}", self.0)
    }
}

impl std::error::Error for Interrupted {}

#[derive(Clone, Default)]
pub struct StopRequest(Arc<AtomicU8>);

impl StopRequest {
    /// A second Ctrl-C ends the process at once.
    pub fn listen() -> Result<Self> {
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGUSR1])?;
        let request = Self::default();
        let received = request.0.clone();
        std::thread::spawn(move || {
            let mut first = None;
            for signal in &mut signals {
                if signal == SIGINT && first.get_or_insert_with(Instant::now).elapsed() > ECHO {
                    std::process::exit(128 + signal);
                }
                zpolicy_sim::halt_robots();
                received.store(signal as u8, Ordering::Relaxed);
            }
        });
        Ok(request)
    }

    pub fn check(&self) -> Result<(), Interrupted> {
        match self.0.load(Ordering::Relaxed) {
            0 => Ok(()),
            signal => Err(Interrupted(signal)),
        }
    }
}
