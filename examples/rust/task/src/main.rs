//! A task in Rust: push a puck across ice to a goal, and stop it there.
//!
//!     cargo run --release -- train puck --out runs/puck
//!     cargo run --release -- drive runs/puck
//!
//! The program is the whole `zpolicy` command with one task more. `drive` is its own addition.

use std::process::ExitCode;

use zpolicy::{Outcome, Policy, Result, Task, TaskInfo};

const RATE_HZ: f32 = 10.0;
const HORIZON: usize = 40;
/// In m/s².
const MAX_PUSH: f32 = 2.0;
/// The share of its speed that the puck keeps over a step.
const GLIDE: f32 = 0.9;
/// In metres.
const TOLERANCE: f32 = 0.1;
const EDGE: f32 = 3.0;

#[derive(Default)]
struct Puck {
    position: [f32; 2],
    velocity: [f32; 2],
    goal: [f32; 2],
}

impl Puck {
    fn offset(&self) -> [f32; 2] {
        [0, 1].map(|axis| self.goal[axis] - self.position[axis])
    }

    fn observation(&self) -> Vec<f32> {
        [self.velocity, self.offset()].concat()
    }
}

impl Task for Puck {
    fn reset(&mut self, seed: u64) -> Result<Vec<f32>> {
        // Steps of irrational sizes spread the seeds evenly over the square from −1 to 1.
        let spread = |step: f64| (2.0 * (seed as f64 * step).fract() - 1.0) as f32;
        *self = Self { goal: [2_f64.sqrt(), 3_f64.sqrt()].map(spread), ..Self::default() };
        Ok(self.observation())
    }

    fn step(&mut self, action: &[f32]) -> Result<Outcome> {
        for (axis, push) in action.iter().enumerate() {
            self.velocity[axis] = GLIDE * self.velocity[axis] + push / RATE_HZ;
            self.position[axis] += self.velocity[axis] / RATE_HZ;
        }
        let [x, y] = self.offset();
        let distance = x.hypot(y);
        // Never below 0, or falling off the edge would be a way to stop losing.
        let mut outcome = Outcome::new(self.observation(), 1.0 / (1.0 + 5.0 * distance));
        outcome.success = distance < TOLERANCE;
        outcome.terminated = self.position.iter().any(|place| place.abs() > EDGE);
        Ok(outcome)
    }
}

/// Runs a trained policy in a loop of our own, as on a real robot.
fn drive(run: &str) -> Result<()> {
    let mut policy = Policy::load(run, &[])?;
    let mut puck = Puck::default();
    let mut successes = 0;
    for seed in 0..20 {
        policy.reset();
        let mut latest = Outcome::new(puck.reset(seed)?, 0.0);
        while !latest.terminated
            && let Some(action) = policy.act(&latest.observation, &[])?
        {
            latest = puck.step(&action)?;
        }
        successes += usize::from(latest.success);
    }
    println!("{successes} of 20 pucks end at their goals");
    Ok(())
}

fn main() -> Result<ExitCode> {
    let info = TaskInfo::new("puck", RATE_HZ.into(), HORIZON)
        .observation("velocity", 2)
        .observation("offset", 2)
        .action("push_x", -MAX_PUSH, MAX_PUSH)
        .action("push_y", -MAX_PUSH, MAX_PUSH);
    zpolicy::add_task(info, || Ok(Puck::default()))?;
    match &std::env::args().collect::<Vec<_>>()[..] {
        [_, command, run] if command == "drive" => drive(run).map(|()| ExitCode::SUCCESS),
        _ => Ok(zpolicy::main()),
    }
}
