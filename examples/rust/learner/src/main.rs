//! A learner in Rust: a clipped policy gradient that needs no critic. It ranks each skill's reward
//! to go among the other episodes', so the scale of the rewards does not matter.
//!
//!     cargo run --release -- train baxter-reach learner.name=ranked
//!
//! The program is the whole `zpolicy` command with one learner more. Runs, checkpoints, resuming,
//! evaluation and figures come with it.

use std::process::ExitCode;

use zpolicy::{Episode, Learner, Result};

const DEFAULTS: &str = "
    learner = { learning_rate = 0.002, discount = 0.6, epochs = 4, kl_weight = 0.01, decay_episodes = 4800 }
    train = { episodes = 4800, validate_every = 480 }
";
/// How far from 1 a skill's probability ratio may pay.
const CLIP: f32 = 0.2;
/// The batches over which steps grow to their full size, while the observation's scale settles.
const WARM_UP: f64 = 5.0;

#[derive(Default)]
struct Ranked {
    /// Later batches depend on it, so it is saved.
    batches: f64,
}

fn rewards_to_go(episode: &Episode) -> Vec<f32> {
    let mut later = 0.0;
    let mut returns = vec![0.0; episode.skills.len()];
    for (value, skill) in returns.iter_mut().zip(&episode.skills).rev() {
        later = skill.reward + skill.discount * later;
        *value = later;
    }
    returns
}

/// From −1 for the worst of `all` to 1 for the best.
fn rank(value: f32, all: &[f32]) -> f32 {
    let share = |test: fn(&f32, &f32) -> bool| all.iter().filter(|other| test(&value, other)).count() as f32;
    (share(f32::gt) - share(f32::lt)) / all.len() as f32
}

impl Learner for Ranked {
    fn weigh(&mut self, episodes: &[Episode], step: usize) -> Result<Vec<Vec<f32>>> {
        self.batches += f64::from(step == 0);
        let size = (self.batches / WARM_UP).min(1.0) as f32;
        let returns: Vec<_> = episodes.iter().map(rewards_to_go).collect();
        let weight = |episode: usize, skill: usize| {
            let rivals: Vec<_> = returns.iter().filter_map(|other| other.get(skill).copied()).collect();
            let advantage = rank(returns[episode][skill], &rivals);
            // The gradient of ratio × advantage is that of log p, with this weight.
            let ratio = episodes[episode].skills[skill].ratio;
            let has_moved_enough = (ratio - 1.0) * advantage.signum() > CLIP;
            if has_moved_enough { 0.0 } else { size * ratio * advantage }
        };
        let of_episode =
            |episode: usize| (0..returns[episode].len()).map(|skill| weight(episode, skill)).collect();
        Ok((0..episodes.len()).map(of_episode).collect())
    }

    fn save(&self) -> Vec<f64> {
        vec![self.batches]
    }

    fn load(&mut self, saved: &[f64]) -> Result<()> {
        self.batches = saved[0];
        Ok(())
    }
}

fn main() -> Result<ExitCode> {
    zpolicy::add_learner("ranked", DEFAULTS, |_seed| Ranked::default())?;
    Ok(zpolicy::main())
}
