//! What a real robot needs beside its environment: its rate, a way to halt, and a person who judges its episodes.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use super::{Backend, Report};
use crate::environment::{End, Step};
use crate::threads::lock;
use crate::worker::WorkerFault;

/// While it waits for a person, it looks this often whether it was halted.
const POLL: Duration = Duration::from_millis(50);
/// A worker gives each number of a person's action under this key and its index.
const INTERVENTION: &str = "intervene_action.";

static IS_HALTED: AtomicBool = AtomicBool::new(false);
/// The lines that a person types, if there is a terminal.
static TYPED: LazyLock<Option<Mutex<Receiver<String>>>> = LazyLock::new(|| {
    std::io::stdin().is_terminal().then(|| {
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            std::io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Mutex::new(lines)
    })
});

/// No real robot of this process takes another step or reset.
pub fn halt_robots() {
    IS_HALTED.store(true, Ordering::Relaxed);
}

fn check_not_halted() -> Result<()> {
    ensure!(!IS_HALTED.load(Ordering::Relaxed), WorkerFault::from(anyhow!("the robot was halted")));
    Ok(())
}

pub struct Robot {
    backend: Box<dyn Backend>,
    period: Duration,
    next_step: Instant,
    /// Whether the environment has told success. It is then trusted to set its scene up too.
    judges_itself: bool,
}

impl Robot {
    pub fn new(backend: Box<dyn Backend>, rate_hz: f64) -> Self {
        let period = Duration::from_secs_f64(rate_hz.recip());
        Self { backend, period, next_step: Instant::now(), judges_itself: false }
    }

    fn wait_for_person(lines: &Receiver<String>) -> Result<()> {
        // A key that came too late for the last episode must not start this one.
        lines.try_iter().for_each(drop);
        let _ = writeln!(
            std::io::stderr(),
            "\nSet the scene up and press Enter. Then Enter ends the episode as a success, and f with Enter as a failure"
        );
        loop {
            check_not_halted()?;
            match lines.recv_timeout(POLL) {
                Ok(_) => return Ok(()),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => halt_robots(),
            }
        }
    }

    /// A step that is late moves all later ones, so that none is hurried.
    fn keep_rate(&mut self) {
        std::thread::sleep(self.next_step.saturating_duration_since(Instant::now()));
        let now = Instant::now();
        let is_late = now > self.next_step + self.period / 4;
        self.next_step = if is_late { now } else { self.next_step } + self.period;
    }
}

impl Backend for Robot {
    fn reset(&mut self, seed: u32) -> Result<Vec<f32>> {
        if let Some(lines) = TYPED.as_ref().filter(|_| !self.judges_itself) {
            Self::wait_for_person(&lock(lines))?;
        }
        check_not_halted()?;
        self.backend.reset(seed)
    }

    fn step(&mut self, action: &[f32]) -> Result<Report> {
        self.keep_rate();
        check_not_halted()?;
        let mut report = self.backend.step(action)?;
        let step = &mut report.step;
        self.judges_itself |= !step.is_unjudged;
        ensure!(
            self.judges_itself || TYPED.is_some(),
            "the robot reports no success, and no person can, since the input is no terminal. Run it in a terminal, \
             or give is_success in its info"
        );
        step.is_unjudged = false;
        if let Some(line) = TYPED.as_ref().and_then(|lines| lock(lines).try_recv().ok()) {
            let success = line.trim().is_empty();
            *step = Step { success, reward: success.into(), end: Some(End::Terminal), ..*step };
        }
        Ok(report)
    }

    fn images(&self) -> Result<Vec<u8>> {
        self.backend.images()
    }

    fn true_state(&self) -> Vec<f32> {
        self.backend.true_state()
    }

    fn instruction(&self) -> Option<String> {
        self.backend.instruction()
    }

    fn info(&self) -> Vec<(String, f64)> {
        Vec::from_iter(self.backend.info().into_iter().filter(|(key, _)| !key.starts_with(INTERVENTION)))
    }

    fn intervention(&self) -> Option<Vec<f32>> {
        let numbers = self.backend.info().into_iter().filter(|(key, _)| key.starts_with(INTERVENTION));
        Some(Vec::from_iter(numbers.map(|(_, value)| value as f32))).filter(|action| !action.is_empty())
    }
}
