//! A task that runs in our own MuJoCo: a model, and the named parts that reset, observe and reward it.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rand_chacha::ChaCha8Rng;

use super::parts::{Condition, Drive, Observation, Reset, RewardTerm};
use super::{Physics, TaskConfig};
use crate::environment::Spec;
use crate::expert::Plan;
use crate::kinematics::Chain;
use crate::mujoco::{Model, Simulation};
use crate::render::{Camera, Renderer, USUAL_GROUPS};
use crate::task_file::TaskFile;
use crate::tasks::TaskEntry;

/// Plans at least the given seconds ahead from a state, which it may change freely: the simulation
/// is a copy. The stream gives the same draws throughout an episode.
pub type Expert = Box<dyn Fn(&mut Simulation, &mut ChaCha8Rng, f64) -> Plan + Send + Sync>;

/// What a task's file supplies for its compiled model.
pub struct Parts {
    pub drives: Vec<Drive>,
    /// Each arm's side, such as `left`, and its joints.
    pub arms: Vec<(&'static str, Chain)>,
    pub resets: Vec<Reset>,
    pub observations: Vec<Observation>,
    pub rewards: Vec<RewardTerm>,
    pub success: Condition,
    pub skill_cost: f32,
    pub expert: Option<Expert>,
    pub camera: Camera,
}

/// Whether a model keeps the geoms that only show. Stepping is faster without them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Looks {
    Kept,
    Dropped,
}

pub enum Source {
    BuiltIn(&'static TaskEntry, Physics),
    File(Box<TaskFile>),
}

pub struct Scene {
    pub source: Source,
    pub spec: Spec,
    pub model: Arc<Model>,
    pub parts: Parts,
    /// One for each term of the reward, in training episodes.
    pub factors: Vec<f64>,
    pub substeps: usize,
    pub end_on_success: bool,
}

impl Scene {
    pub fn new(source: Source, model: Arc<Model>, config: &TaskConfig) -> Result<Self> {
        let (name, rate_hz, horizon, parts) = match &source {
            Source::BuiltIn(entry, _) => {
                (entry.name, entry.rate_hz, entry.horizon, (entry.parts)(&model, config.reward)?)
            }
            Source::File(file) => {
                (&*file.name, file.sheet.rate_hz, file.sheet.horizon, file.parts(&model, config.reward)?)
            }
        };
        let spec = Spec {
            name: name.to_owned(),
            observations: parts.observations.iter().map(|part| part.group.clone()).collect(),
            actions: parts.drives.iter().map(Drive::column).collect(),
            rate_hz,
            horizon: config.horizon.unwrap_or(horizon),
            skill_cost: parts.skill_cost,
        };
        let (timestep, substeps) = (model.timestep(), 1.0 / (rate_hz * model.timestep()));
        let whole = substeps.round().clamp(1.0, 1e5);
        ensure!(
            (substeps / whole - 1.0).abs() < 0.02,
            "at rate_hz = {rate_hz}, a control step is {substeps:.2} of the model's time steps of {timestep} s. \
             It must be a whole number up to 100000, as at rate_hz = {:.4}",
            1.0 / (whole * timestep)
        );
        let (factors, end_on_success) = (factors(&parts.rewards, &config.weights)?, config.end_on_success);
        Ok(Self { source, spec, model, parts, factors, substeps: whole as usize, end_on_success })
    }

    pub fn xml(&self) -> Result<String> {
        match &self.source {
            Source::BuiltIn(entry, physics) => Ok((entry.model)(*physics, Looks::Kept)),
            Source::File(file) => file.files.flattened(),
        }
    }

    pub fn renderer(&self) -> Result<Renderer> {
        let (model, groups) = match &self.source {
            Source::BuiltIn(..) => (Model::from_xml(&self.xml()?)?, USUAL_GROUPS),
            Source::File(file) => (file.files.compile()?, file.sheet.camera.shown_groups()),
        };
        Ok(Renderer::new(model, self.parts.camera, groups))
    }

    pub fn cure_for_instability(&self) -> &'static str {
        match self.source {
            Source::BuiltIn(..) => "try task.physics=exact or gentler actions",
            Source::File(_) => {
                "try a shorter timestep, integrator=\"implicitfast\" or lower gains in the model"
            }
        }
    }
}

fn factors(terms: &[RewardTerm], words: &[String]) -> Result<Vec<f64>> {
    let mut factors = vec![1.0; terms.len()];
    for word in words {
        let read = || {
            let (name, factor) = word.rsplit_once('=')?;
            let factor = factor.trim().parse::<f64>().ok().filter(|factor| factor.abs() <= 1e6)?;
            Some((terms.iter().position(|term| term.name == name.trim())?, factor))
        };
        let (index, factor) = read().with_context(|| {
            let names: Vec<_> = terms.iter().map(|term| &*term.name).collect();
            format!("task.weights has `{word}`. Write TERM=NUMBER, for the terms {}", names.join(", "))
        })?;
        factors[index] = factor;
    }
    Ok(factors)
}
