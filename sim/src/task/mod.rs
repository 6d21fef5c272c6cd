//! A task: a model, and the named parts that reset, observe and reward it.

mod bare;
mod config;
mod episode;
pub mod parts;

use std::sync::Arc;

use anyhow::Result;
use rand_chacha::ChaCha8Rng;

pub use bare::BarePhysics;
pub use config::{Physics, RewardKind, TaskConfig};

use crate::environment::{Environment, Placement, Snapshot, Spec, Split};
use crate::expert::Plan;
use crate::hands::Hands;
use crate::kinematics::Chain;
use crate::mujoco::{Model, Simulation};
use crate::render::{Camera, Renderer};
use crate::tasks::{TaskEntry, find_task};
use parts::{Condition, Drive, Observation, Reset, RewardTerm};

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
    pub expert: Expert,
    pub camera: Camera,
}

/// Whether a model keeps the geoms that only show. Stepping is faster without them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Looks {
    Kept,
    Dropped,
}

pub struct Task {
    entry: &'static TaskEntry,
    config: TaskConfig,
    spec: Spec,
    model: Arc<Model>,
    parts: Parts,
    substeps: usize,
}

impl Task {
    pub fn new(config: &TaskConfig) -> Result<Arc<Self>> {
        let entry = find_task(&config.name)?;
        let model = Model::from_xml(&(entry.model)(config.physics, Looks::Dropped))?;
        let parts = (entry.parts)(&model, config.reward)?;
        let spec = Spec {
            name: entry.name.to_owned(),
            observations: parts.observations.iter().map(|part| part.group.clone()).collect(),
            actions: parts.drives.iter().map(Drive::column).collect(),
            rate_hz: entry.rate_hz,
            horizon: config.horizon.unwrap_or(entry.horizon),
            skill_cost: parts.skill_cost,
        };
        let substeps = (1.0 / (entry.rate_hz * model.timestep())).round() as usize;
        Ok(Arc::new(Self { entry, config: config.clone(), spec, model, parts, substeps }))
    }

    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    pub fn config(&self) -> &TaskConfig {
        &self.config
    }

    /// The name and weight of each term of the reward.
    pub fn reward_terms(&self) -> Vec<(&str, f64)> {
        self.parts.rewards.iter().map(|term| (term.name.as_str(), term.weight)).collect()
    }

    /// The model as MJCF.
    pub fn xml(&self) -> String {
        (self.entry.model)(self.config.physics, Looks::Kept)
    }

    pub fn environment(self: &Arc<Self>) -> Result<Box<dyn Environment>> {
        Ok(Box::new(episode::Episode::new(self.clone())?))
    }

    pub fn hands(&self) -> Result<Hands> {
        let mut scratch = Simulation::new(&self.model)?;
        let mut stream = Placement { split: Split::Val, episode: 0 }.stream();
        self.parts.resets.iter().for_each(|reset| reset(&mut scratch, &mut stream));
        Hands::new(scratch, &self.parts.arms, &self.spec)
    }

    /// The names of the positions that follow the time in [`Self::flat_state`].
    pub fn position_names(&self) -> Vec<String> {
        self.model.position_names()
    }

    pub fn renderer(&self) -> Result<Renderer> {
        Ok(Renderer::new(Model::from_xml(&self.xml())?, self.parts.camera))
    }

    /// The time, positions and velocities in a snapshot's state, as robosuite stores them.
    pub fn flat_state<'a>(&self, state: &'a [f64]) -> &'a [f64] {
        &state[..self.model.flat_state_size()]
    }

    /// Each of some recorded states, whose positions are looked up by name, and whether the goal
    /// holds in it. `None` if the recording lacks one of the model's positions.
    pub fn pose_recording(
        &self,
        rows: usize,
        column: impl Fn(&str) -> Option<Vec<f64>>,
    ) -> Result<Option<Vec<(Snapshot, bool)>>> {
        let names = self.model.position_names();
        let Some(columns) = names.iter().map(|name| column(name)).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let mut simulation = Simulation::new(&self.model)?;
        let judge = |row: usize| {
            simulation.positions_mut().iter_mut().zip(&columns).for_each(|(q, column)| *q = column[row]);
            simulation.refresh_frames();
            (Snapshot { steps: row, state: simulation.state() }, (self.parts.success)(&simulation))
        };
        Ok(Some((0..rows).map(judge).collect()))
    }
}
