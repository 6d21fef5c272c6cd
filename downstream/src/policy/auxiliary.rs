//! Auxiliary tasks, whose losses train the encoder and a belief. Below, φ is an observation's features, h the belief
//! and k the task's number of skills.
//!
//! - `inverse` tells zₜ from φₜ, φₜ₊ₖ and the last h.
//! - `time` tells how many skills, up to k, lie between two φ, from those and the last h.
//! - `contrastive` picks φₜ₊ₖ out of the batch from hₜ and the z between, as in CPC|A (Guo et al. 2018).
//! - `state` tells the true state at t + k from hₜ.
//! - `goal` tells the next goal of the episode's order from hₜ.

use anyhow::{Context, Result, bail, ensure};
use candle_core::{DType, Tensor};
use candle_nn::{Module, VarBuilder};
use zpolicy_kernels::fused::{Activation, log_softmax, mean_squared_error};
use zpolicy_kernels::{Latent, Linear, Mlp, Stream};

use super::{ObservationSpace, PolicyConfig};
use crate::episode::Episode;

const WIDTH: usize = 64;
const MAX_TASKS: usize = 16;
const MAX_SKILLS: usize = 100;
/// A contrastive task compares at most this many rows with each other.
const MAX_CONTRASTED: usize = 256;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Inverse,
    Time,
    Contrastive,
    State,
    Goal,
}

/// Each kind has a name, a metric and its usual k.
const KINDS: [(Kind, &str, &str, usize); 5] = [
    (Kind::Inverse, "inverse", "inverse_loss", 1),
    (Kind::Time, "time", "time_loss", 8),
    (Kind::Contrastive, "contrastive", "contrastive_loss", 1),
    (Kind::State, "state", "state_loss", 0),
    (Kind::Goal, "goal", "goal_loss", 0),
];

#[derive(Clone, Copy)]
pub struct AuxiliaryTask {
    kind: Kind,
    pub metric: &'static str,
    skills: usize,
    pub weight: f64,
}

impl AuxiliaryTask {
    /// Reads `policy.auxiliary`, and refuses a task that the observation or the episodes cannot serve.
    pub fn parse_all(config: &PolicyConfig, space: &ObservationSpace) -> Result<Vec<Self>> {
        let words = &config.auxiliary;
        ensure!(words.len() <= MAX_TASKS, "policy.auxiliary takes up to {MAX_TASKS} tasks. Remove some");
        let read = |word: &str| {
            let (word, weight) = word.split_once('=').unwrap_or((word, "1"));
            let (name, skills) =
                word.split_once(':').map_or((word, None), |(name, skills)| (name, Some(skills)));
            let &(kind, _, metric, usual) =
                KINDS.iter().find(|kind| kind.1.eq_ignore_ascii_case(name.trim()))?;
            let skills = skills.map_or(Some(usual), |text| text.trim().parse().ok())?;
            let weight = weight.trim().parse().ok().filter(|weight| (0.0..=1000.0).contains(weight))?;
            (usual.min(1)..=MAX_SKILLS).contains(&skills).then_some(Self { kind, metric, skills, weight })
        };
        let parse = |word: &String| {
            let task = read(word).with_context(|| {
                let names = KINDS.map(|kind| kind.1).join(", ");
                format!("policy.auxiliary has `{word}`. Write NAME[:SKILLS][=WEIGHT], with 1 to {MAX_SKILLS} skills, a weight of 0 to 1000, and one of {names}")
            })?;
            ensure!(
                task.kind != Kind::State || space.true_state > 0,
                "policy.auxiliary has `{word}`, and the task has no true state. For gym:ID, set task.state_key"
            );
            ensure!(
                task.kind != Kind::Goal || !space.next_goal.is_empty(),
                "policy.auxiliary has `{word}`, which needs orders of goals in task.set. Remove it"
            );
            let ahead = if task.kind == Kind::Time { 1 } else { task.skills };
            if let Some(most) = config.max_skills.filter(|&most| ahead >= most) {
                bail!(
                    "policy.auxiliary has `{word}`, which needs {} skills in an episode, and there are {most}. Lower its SKILLS, or raise policy.max_skills",
                    ahead + 1
                );
            }
            Ok(task)
        };
        words.iter().map(parse).collect()
    }

    pub fn reads_state(&self) -> bool {
        matches!(self.kind, Kind::State | Kind::Goal)
    }
}

pub struct AuxiliaryHead {
    pub task: AuxiliaryTask,
    head: Mlp,
    latent: Latent,
    next_goal: std::ops::Range<usize>,
}

impl AuxiliaryHead {
    pub fn new(
        task: AuxiliaryTask,
        [features, belief]: [usize; 2],
        latent: Latent,
        space: &ObservationSpace,
        vb: VarBuilder,
    ) -> Result<Self> {
        let (inputs, outputs) = match task.kind {
            Kind::Inverse => (2 * features + belief, latent.size()),
            Kind::Time => (2 * features + belief, 1),
            Kind::Contrastive => (belief + task.skills * latent.size(), features),
            Kind::State => (belief, space.true_state),
            Kind::Goal => (belief, space.next_goal.len()),
        };
        let head = Mlp::new(inputs, &[WIDTH], Activation::Relu, vb.clone())?.then(Linear::new(
            WIDTH,
            outputs,
            vb.pp("output"),
        )?);
        Ok(Self { task, head, latent, next_goal: space.next_goal.clone() })
    }

    /// Returns `None` if every episode is too short for the task. Each tensor has a row for each skill and episode, skill
    /// by skill, and `state` is normalised.
    pub fn loss(
        &self,
        episodes: &[&Episode],
        features: &Tensor,
        belief: &Tensor,
        state: Option<&Tensor>,
        stream: &mut Stream,
    ) -> Result<Option<Tensor>> {
        let AuxiliaryTask { kind, skills, .. } = self.task;
        let device = features.device();
        // Each is an episode's number, a skill's, and a later skill's.
        let mut pairs = Vec::new();
        for (number, episode) in episodes.iter().enumerate() {
            for skill in 0..episode.segments.len() {
                let later = skill + if kind == Kind::Time { 1 + stream.below(skills) } else { skills };
                pairs.extend((later < episode.segments.len()).then_some([number, skill, later]));
            }
        }
        if pairs.is_empty() {
            return Ok(None);
        }
        if kind == Kind::Contrastive {
            stream.shuffle(&mut pairs);
            pairs.truncate(MAX_CONTRASTED);
        }
        let rows = |of: &Tensor, skill: &dyn Fn(&[usize; 3]) -> usize| {
            of.index_select(
                &Tensor::from_iter(
                    pairs.iter().map(|pair| (skill(pair) * episodes.len() + pair[0]) as u32),
                    device,
                )?,
                0,
            )
        };
        let [now, later] = [1, 2].map(|end| move |pair: &[usize; 3]| pair[end]);
        let table = |row: &dyn Fn(&[usize; 3]) -> Vec<f32>| {
            Tensor::new(Vec::from_iter(pairs.iter().map(row)), device)
        };
        let z = |count: usize| {
            table(&|&[number, skill, _]| {
                episodes[number].segments[skill..][..count]
                    .iter()
                    .flat_map(|segment| &segment.choice.z)
                    .copied()
                    .collect()
            })
        };
        let last = |pair: &[usize; 3]| episodes[pair[0]].segments.len() - 1;
        let inputs = match kind {
            Kind::Inverse | Kind::Time => {
                vec![rows(features, &now)?, rows(features, &later)?, rows(belief, &last)?]
            }
            Kind::Contrastive => vec![rows(belief, &now)?, z(skills)?],
            Kind::State | Kind::Goal => vec![rows(belief, &now)?],
        };
        let outputs = self.head.forward(&Tensor::cat(&inputs, 1)?)?;
        let cross_entropy =
            |logits: &Tensor, labels: Tensor| (log_softmax(logits)? * labels)?.sum(1)?.mean_all()?.neg();
        Ok(Some(match (kind, self.latent) {
            (Kind::Inverse, Latent::Code(_)) => cross_entropy(&outputs, z(1)?)?,
            (Kind::Inverse, _) => mean_squared_error(&outputs, &z(1)?)?,
            (Kind::Time, _) => mean_squared_error(
                &outputs,
                &table(&|pair| vec![(pair[2] - pair[1]) as f32 / skills as f32])?,
            )?,
            (Kind::Contrastive, _) => cross_entropy(
                &outputs.matmul(&rows(features, &later)?.t()?)?,
                Tensor::eye(pairs.len(), DType::F32, device)?,
            )?,
            (Kind::State, _) => {
                mean_squared_error(&outputs, &rows(state.context("the true state was not kept")?, &later)?)?
            }
            (Kind::Goal, _) => cross_entropy(
                &outputs,
                table(&|pair| episodes[pair[0]].observation(pair[2]).state[self.next_goal.clone()].to_vec())?,
            )?,
        }))
    }
}
