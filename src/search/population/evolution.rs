//! Who copies whom, and how settings mutate. These are pure functions of the seed and the scores.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::Stream;
use zpolicy_sim::Task;

use crate::config::{Config, Kind, Layer, find_key};
use crate::search::sweep::axes::{Interval, short};

/// A copied setting is multiplied or divided by a factor from this range, with this chance.
const FACTORS: [f64; 2] = [1.2, 2.5];
const MUTATION_CHANCE: f32 = 0.75;
/// For these settings, mutation acts on the distance from 1.
const NEAR_ONE: [&str; 2] = ["learner.discount", "learner.gae_lambda"];
const REWARD: &str = "reward.";

/// A setting, or `reward.TERM`, that may mutate.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Gene {
    pub name: String,
    /// What members start from. Without `first`, all but member 0 start with a mutation of it.
    usual: f64,
    first: Option<Interval>,
    bounds: [f64; 2],
    is_whole: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// One value for each gene.
    pub values: Vec<f64>,
    /// The member whose weights it started this generation from, which may be itself.
    pub parent: usize,
    /// Success and return on `val` at the generation's end, under the unmutated reward. `None` if it failed.
    pub score: Option<[f64; 2]>,
    /// The task's own score there, if it has one. It ranks before those.
    pub task_score: Option<f64>,
}

impl Member {
    fn new(values: Vec<f64>, parent: usize) -> Self {
        Self { values, parent, score: None, task_score: None }
    }

    fn rank(&self) -> (Option<f64>, Option<[f64; 2]>) {
        (self.task_score, self.score)
    }
}

impl Gene {
    /// Parses `NAME` or `NAME=RANGE`.
    pub fn parse(word: &str, config: &Config) -> Result<Self> {
        let (name, range) = word.split_once('=').unzip();
        let name = name.unwrap_or(word);
        let first = range.map(Interval::parse).transpose()?;
        let gene = match name.strip_prefix(REWARD) {
            Some(term) => {
                let task = Task::new(&config.task)?;
                let terms = task.reward_terms().into_iter().map(|(name, _)| name).collect_vec();
                ensure!(
                    terms.contains(&term),
                    "the reward has no term `{term}`. It has: {}",
                    terms.join(", ")
                );
                let given = |word: &String| {
                    word.rsplit_once('=').filter(|(name, _)| name.trim() == term)?.1.trim().parse().ok()
                };
                let usual = config.task.weights.iter().rev().find_map(given).unwrap_or(1.0);
                Self { name: name.to_owned(), usual, first, bounds: [1e-3, 1e3], is_whole: false }
            }
            None => {
                let key = find_key(name)?;
                let is_free =
                    key.name.starts_with("learner.") && !key.is_fixed && key.name != "learner.batch";
                let (Kind::Whole { low, high } | Kind::Real { low, high }, true) = (&key.kind, is_free)
                else {
                    bail!("only the learner's numbers can mutate, but for its batch, and reward.TERM")
                };
                let usual = Layer::of(config)?.0[&*key.name].as_f64().or(first.map(|first| first.low));
                let usual = usual.context("it is not set. Give it a value")?;
                let is_whole = matches!(key.kind, Kind::Whole { .. });
                Self { name: key.name.clone(), usual, first, bounds: [*low, *high], is_whole }
            }
        };
        let [low, high] = gene.bounds;
        ensure!(
            first.is_none_or(|first| first.low >= low && first.high <= high),
            "it must lie from {low} to {high}"
        );
        ensure!(
            first.is_some()
                || [4.0, 0.25].iter().any(|&factor| gene.mutate(gene.usual, factor) != gene.usual),
            "no factor would change its value of {}. Give it another, or a range",
            gene.usual
        );
        Ok(gene)
    }

    fn tidy(&self, value: f64) -> f64 {
        (if self.is_whole { value.round() } else { short(value) }).clamp(self.bounds[0], self.bounds[1])
    }

    fn mutate(&self, value: f64, factor: f64) -> f64 {
        self.tidy(if NEAR_ONE.contains(&&*self.name) { 1.0 - (1.0 - value) * factor } else { value * factor })
    }

    fn mutate_at_random(&self, value: f64, stream: &mut Stream) -> f64 {
        let factor = FACTORS[0] + (FACTORS[1] - FACTORS[0]) * f64::from(stream.uniform());
        let factor = if stream.below(2) == 0 { factor } else { factor.recip() };
        if stream.uniform() < MUTATION_CHANCE { self.mutate(value, factor) } else { value }
    }
}

/// The settings that these values stand for. `weights` are the base's own `task.weights`.
pub fn settings(genes: &[Gene], values: &[f64], weights: &[String]) -> Result<Layer> {
    let mut layer = Layer::default();
    let mut weights = weights.to_vec();
    for (gene, &value) in genes.iter().zip(values) {
        match gene.name.strip_prefix(REWARD) {
            Some(term) => weights.push(format!("{term}={value}")),
            None => layer.set(&gene.name, value)?,
        }
    }
    layer.set("task.weights", weights)?;
    Ok(layer)
}

pub fn founders(genes: &[Gene], count: usize, seed: u64) -> Vec<Member> {
    let founder = |index: usize| {
        let mut stream = Stream::new(seed, "founders", index as u64);
        let value = |gene: &Gene| match gene.first {
            Some(interval) => gene.tidy(interval.draw(&mut stream)),
            None if index == 0 => gene.usual,
            None => gene.mutate_at_random(gene.usual, &mut stream),
        };
        Member::new(genes.iter().map(value).collect(), index)
    };
    (0..count).map(founder).collect()
}

/// Members by number, the best first.
pub fn ranked(members: &[Member]) -> Vec<usize> {
    let rank = |index: &usize| members[*index].rank();
    (0..members.len())
        .sorted_by(|a, b| rank(b).partial_cmp(&rank(a)).unwrap_or(std::cmp::Ordering::Equal))
        .collect()
}

/// The worst `share` each copy one of as many best, if that did better, and mutate. The rest go on.
pub fn next_generation(genes: &[Gene], members: &[Member], share: f64, stream: &mut Stream) -> Vec<Member> {
    let order = ranked(members);
    let count = ((share * members.len() as f64).ceil() as usize).min(members.len() / 2);
    let mut next =
        members.iter().zip(0..).map(|(member, own)| Member::new(member.values.clone(), own)).collect_vec();
    for &loser in order.iter().rev().take(count) {
        let parent = order[stream.below(count)];
        if members[parent].rank() > members[loser].rank() {
            let values = genes
                .iter()
                .zip(&members[parent].values)
                .map(|(gene, &value)| gene.mutate_at_random(value, stream));
            next[loser] = Member::new(values.collect(), parent);
        }
    }
    next
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_worst_copy_only_the_best_and_values_stay_in_range() {
        let config = Config::new(&Layer::default()).unwrap();
        let genes = ["learner.discount=0.01:0.99", "learner.epochs", "reward.lift"]
            .map(|word| Gene::parse(word, &config).unwrap());
        let mut members = founders(&genes, 8, 0);
        let mut stream = Stream::new(0, "test", 0);
        assert_eq!(members[0].values[1..], [4.0, 1.0]);
        for _ in 0..200 {
            members.iter_mut().for_each(|member| member.score = Some([0.0, stream.normal().into()]));
            members[3].score = None;
            let order = ranked(&members);
            let next = next_generation(&genes, &members, 0.25, &mut stream);
            assert!(
                order[7] == 3 && order[6..].iter().all(|&loser| order[..2].contains(&next[loser].parent))
            );
            assert!(
                order[..6]
                    .iter()
                    .all(|&kept| next[kept].parent == kept && next[kept].values == members[kept].values)
            );
            next.iter().for_each(|member| _ = settings(&genes, &member.values, &[]).unwrap());
            members = next;
        }
    }
}
