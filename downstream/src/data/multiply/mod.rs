//! Many demonstrations from a few, after MimicGen (Mandlekar et al. 2023): each grasp and release is
//! moved with its object, the hands go straight from one to the next, and what succeeds is kept.

mod carries;
mod imitator;
mod route;
mod scene;
#[cfg(test)]
mod tests;
mod tuning;

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::Serialize;
use zpolicy_kernels::Stream;
use zpolicy_sim::{Placement, Split, Task};
use zpolicy_skills::SkillsConfig;
use zpolicy_skills::demos::Demonstrations;

use crate::episode::Episode;
use crate::rollout::Rollouts;
use carries::{Carry, find_carries};
use imitator::{Imitator, Imitators};
use route::Style;
use scene::Scene;
use tuning::Tuning;

/// The most demonstrations to imitate. Each one costs trial episodes to score its recipes.
const MAX_SOURCES: usize = 10;
/// Placements on which every recipe is tried at first.
const TRIAL_EPISODES: u64 = 10;
/// Metres by which grasps are scattered then, and at most on a later try.
const SCATTER: f32 = 0.01;
/// A tidy recipe leaves more room at the goal, which its successes alone do not show.
const TIDY_WEIGHT: usize = 2;
const TRIES_FOR_A_PLACEMENT: usize = 12;
/// Placements that are tried side by side.
const CHUNK: usize = 50;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Multiplied {
    /// Episodes that were kept, one for a placement.
    pub episodes: usize,
    /// Kept episodes that succeeded at the first try, and so are all made the same way.
    pub first_tries: usize,
    /// Placements at which every try failed.
    pub given_up: usize,
    /// All simulated episodes, including those that scored the recipes.
    pub tries: usize,
    /// The control steps of all those tries.
    pub env_steps: usize,
}

impl Multiplied {
    /// The share of the placements tried that have an episode.
    pub fn coverage(&self) -> f64 {
        self.episodes as f64 / (self.episodes + self.given_up).max(1) as f64
    }

    pub fn warning(&self) -> Option<String> {
        let given_up = self.given_up;
        (given_up > 0)
            .then(|| format!("{given_up} placements were given up, so the episodes favour the easier ones"))
    }
}

/// Hands `count` traced successes to `each`, in the order of their placements. A placement that is
/// given up is replaced by a later one. There are fewer only if `count` placements are given up.
/// `source` must be at the task's rate. It stops if `go_on` fails.
pub fn multiply(
    task: &Arc<Task>,
    source: &Demonstrations,
    count: usize,
    config: &SkillsConfig,
    seed: u64,
    go_on: &dyn Fn() -> Result<()>,
    mut each: impl FnMut(Episode) -> Result<()>,
) -> Result<Multiplied> {
    let cannot = || format!("cannot multiply the demonstrations in {}", source.source);
    let tuning = Tuning::new(&task.hands().with_context(cannot)?.traits(), config);
    let shown = study(task, source, tuning).with_context(cannot)?;
    let mut trials =
        Trials { task, tuning, rollouts: Rollouts::traced(task), seed, go_on, tally: Multiplied::default() };
    let recipes = trials.best_recipes(&shown).with_context(cannot)?;
    while trials.tally.episodes < count && trials.tally.given_up < count {
        let first = trials.tally.episodes + trials.tally.given_up;
        let numbers = (first as u64..).take(CHUNK.min(count - trials.tally.episodes));
        trials.cover(&recipes, numbers.collect())?.into_iter().try_for_each(&mut each)?;
    }
    let Multiplied { episodes, given_up, .. } = trials.tally;
    ensure!(
        episodes > 0,
        "{}: all {given_up} placements were given up. Ask for more, or give other demonstrations",
        cannot()
    );
    Ok(trials.tally)
}

/// The carries of each episode that has some.
fn study(task: &Task, source: &Demonstrations, tuning: Tuning) -> Result<Vec<Vec<Carry>>> {
    let mut scene = Scene::new(task)?;
    let moments = source.episodes.iter().map(|episode| scene.moments(task, source, episode));
    let carries = moments.map_ok(|moments| find_carries(&moments, task.spec().rate_hz, tuning));
    let shown: Vec<_> = carries.filter_ok(|carries| !carries.is_empty()).take(MAX_SOURCES).try_collect()?;
    ensure!(!shown.is_empty(), "no gripper carries an object in them. Give demonstrations that succeed");
    Ok(shown)
}

/// A demonstration, and whether it is repeated in the tidy [`Style`].
type Recipe<'a> = (&'a [Carry], bool);

struct Trials<'a> {
    task: &'a Task,
    tuning: Tuning,
    rollouts: Rollouts,
    seed: u64,
    go_on: &'a dyn Fn() -> Result<()>,
    tally: Multiplied,
}

impl Trials<'_> {
    /// The recipes that work, the most forgiving first. Nearly every episode then comes from that one,
    /// and a learner has no two ways to average.
    fn best_recipes<'a>(&mut self, shown: &'a [Vec<Carry>]) -> Result<Vec<Recipe<'a>>> {
        let numbers = (0..TRIAL_EPISODES).collect_vec();
        let mut scored = Vec::new();
        for is_tidy in [true, false] {
            for carries in shown {
                let episodes = self.run((carries, is_tidy), SCATTER, "audition", &numbers)?;
                let successes = episodes.iter().filter(|episode| episode.success).count();
                let score = successes * if is_tidy { TIDY_WEIGHT } else { 1 };
                scored.extend((score > 0).then_some((score, (&carries[..], is_tidy))));
            }
        }
        ensure!(
            !scored.is_empty(),
            "no try succeeded, of the first {}. Check that the demonstrations themselves succeed, that they show {}, and that task.horizon leaves enough time",
            self.tally.tries,
            self.task.spec().name
        );
        scored.sort_by_key(|&(score, _)| Reverse(score));
        Ok(scored.into_iter().map(|(_, recipe)| recipe).collect())
    }

    /// A success for each of these placements that allows one. The best recipe has every other try.
    fn cover(&mut self, recipes: &[Recipe], mut numbers: Vec<u64>) -> Result<Vec<Episode>> {
        let mut kept = Vec::new();
        for attempt in 0..TRIES_FOR_A_PLACEMENT {
            let recipe = recipes[if attempt % 2 == 1 { 0 } else { attempt / 2 % recipes.len() }];
            let scatter = if attempt == 0 { 0.0 } else { SCATTER };
            let episodes = self.run(recipe, scatter, &format!("try {attempt}"), &numbers)?;
            let (successes, failures): (Vec<_>, Vec<_>) =
                episodes.into_iter().partition(|episode| episode.success);
            self.tally.first_tries += if attempt == 0 { successes.len() } else { 0 };
            numbers = failures.iter().map(|episode| episode.placement.episode).collect();
            kept.extend(successes);
        }
        self.tally.episodes += kept.len();
        self.tally.given_up += numbers.len();
        kept.sort_by_key(|episode| episode.placement.episode);
        Ok(kept)
    }

    fn run(
        &mut self,
        (carries, is_tidy): Recipe,
        scatter: f32,
        round: &str,
        numbers: &[u64],
    ) -> Result<Vec<Episode>> {
        (self.go_on)()?;
        let imitator = |&number: &u64| {
            let stream = Stream::new(self.seed, &format!("multiplying, {round}"), number);
            Imitator::new(self.task, carries, Style { is_tidy, scatter, tuning: self.tuning }, stream)
        };
        let mut agent = Imitators(numbers.iter().map(imitator).collect::<Result<_>>()?);
        let split = Split::Demonstration { seed: self.seed };
        let placements = numbers.iter().map(|&episode| Placement { split, episode }).collect_vec();
        let episodes = self.rollouts.run(&mut agent, &placements)?;
        self.tally.tries += episodes.len();
        self.tally.env_steps += episodes.iter().map(Episode::steps).sum::<usize>();
        Ok(episodes)
    }
}
