//! What all of a task's environments share.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Assignment, Orders, Parts, Reads, RewardTerm, wording};
use crate::config::{Simulator, TaskConfig, split_name};
use crate::environment::{Capabilities, End, Progress, Spec, Step};
use crate::mujoco::{Model, ModelFiles, Simulation};
use crate::render::Renderer;
use crate::render::cameras::Rig;
use crate::warp::Warp;

/// Holds what a scene's model is compiled from.
pub struct Source {
    pub files: Arc<ModelFiles>,
    /// This MJCF is added to them.
    pub patch: String,
    /// The model that is stepped drops its visual geoms and textures, to be faster. It must then not vary.
    pub is_stripped: bool,
}

impl Source {
    fn stepped_patch(&self) -> String {
        self.patch.clone() + if self.is_stripped { r#"<compiler discardvisual="true"/>"# } else { "" }
    }

    /// Returns the model that is stepped.
    pub fn compile(&self) -> Result<Arc<Model>> {
        self.files.compile(&self.stepped_patch())
    }

    /// Returns the model that is drawn.
    fn drawn(&self, stepped: &Arc<Model>) -> Result<Arc<Model>> {
        if self.is_stripped { self.files.compile(&self.patch) } else { Ok(stepped.clone()) }
    }
}

/// It never changes once built.
pub struct Scene {
    pub source: Source,
    pub spec: Arc<Spec>,
    pub model: Arc<Model>,
    pub parts: Parts,
    pub orders: Orders,
    /// Training multiplies each of [`Parts::reward_terms`] by its factor.
    factors: Vec<f64>,
    /// Each action's measured pose shares the noise of this observed column.
    pose_columns: Vec<Option<usize>>,
    pub rig: Option<Arc<Rig>>,
    pub warp: Option<Arc<Warp>>,
    pub substeps: usize,
    pub delay: usize,
    pub end_on_success: bool,
}

impl Scene {
    /// `base` says what is known without the model: the name, the timing, the layouts and `can.fast_physics`.
    pub fn new(
        base: Spec,
        source: Source,
        model: Arc<Model>,
        parts: Parts,
        config: &TaskConfig,
    ) -> Result<Self> {
        let rate_hz = base.rate_hz;
        let orders = Orders::new(&parts.goals, config)?;
        let observations = parts.observations.iter().map(|part| part.group.clone());
        let physical = Self::physical_state(&Simulation::new(&model)?).len();
        let flags = if orders.is_set() { parts.goals.len() } else { 0 };
        let rig = match config.cameras[..] {
            [] => None,
            _ => Some(Rig::new(source.drawn(&model)?, parts.camera, &parts.groups, config)?),
        };
        let mut spec = Spec {
            images: rig.iter().flat_map(|rig| rig.images()).collect(),
            observations: observations.chain(orders.group(&parts.goals)).collect(),
            true_state: physical + 2 * flags,
            next_goal: physical..physical + flags,
            goal_values: parts
                .goals
                .iter()
                .filter(|_| !orders.is_set())
                .flat_map(|goal| goal.observed.clone())
                .collect(),
            members: if orders.fixed.is_none() { orders.members.clone() } else { Default::default() },
            actions: parts.drives.iter().map(|drive| drive.column.clone()).collect(),
            horizon: config.horizon.unwrap_or(base.horizon + config.delay),
            skill_cost: parts.skill_cost,
            can: Capabilities {
                model: true,
                snapshot: true,
                render: true,
                expert: parts.expert.is_some(),
                longer_horizon: true,
                whole_segments: config.simulator != Simulator::Mujoco,
                ..base.can
            },
            ..base
        };
        spec.instruct(config, &if orders.is_worded() { wording::pieces(&parts.goals) } else { Vec::new() })?;
        if let Some(sentence) =
            config.instruction.as_ref().filter(|_| orders.is_set() && config.goals.is_empty())
        {
            ensure!(
                !wording::named_in(&parts.goals, sentence)?.is_empty(),
                "task.instruction names none of the goals, so nothing would be scored. Reword it, or set task.goals"
            );
        }
        let timestep = model.timestep();
        let substeps = 1.0 / (rate_hz * timestep);
        let whole = substeps.round().clamp(1.0, 1e5);
        ensure!(
            (substeps / whole - 1.0).abs() < 0.02,
            "at rate_hz = {rate_hz}, a control step is {substeps:.2} of the model's time steps of {timestep} s. \
             It must be a whole number up to 100000, as at rate_hz = {:.4}",
            1.0 / (whole * timestep)
        );
        let substeps = whole as usize;
        let warp = (config.simulator == Simulator::Warp).then(|| {
            let wires = parts.drives.iter().enumerate().map(|(action, drive)| drive.wires(action)).collect();
            Warp::new(&model, source.files.clone(), source.stepped_patch(), wires, substeps, config)
        });
        Ok(Self {
            pose_columns: spec.actions.iter().map(|action| spec.position_column(&action.name)).collect(),
            factors: factors(&parts.reward_terms(), &config.weights)?,
            rig,
            warp: warp.transpose()?,
            substeps,
            delay: config.delay,
            end_on_success: config.end_on_success || !parts.goals.is_empty(),
            source,
            spec: Arc::new(spec),
            model,
            parts,
            orders,
        })
    }

    /// Computes what the task reads of a state that was set from outside.
    pub fn refresh(&self, simulation: &mut Simulation) -> Result<()> {
        if self.parts.reads > Reads::Joints {
            simulation.refresh()?;
        }
        self.sense(simulation)
    }

    /// Computes what the task reads beyond a refreshed state.
    pub fn sense(&self, simulation: &mut Simulation) -> Result<()> {
        if self.parts.reads == Reads::Forces { simulation.sense_forces() } else { Ok(()) }
    }

    /// Returns each column's noise. It depends only on the key and the step, so observing twice agrees.
    pub fn noise(&self, progress: Progress, steps: usize) -> Vec<f32> {
        if self.parts.noise.is_empty() {
            return Vec::new();
        }
        let mut rng = ChaCha8Rng::seed_from_u64(progress.noise_key);
        rng.set_stream(steps as u64);
        self.parts.noise.iter().map(|width| width * rng.random_range(-1.0..=1.0)).collect()
    }

    pub fn assignment(&self, progress: Progress) -> Assignment {
        self.orders.assignment(&self.parts.goals, progress)
    }

    /// Writes the observation, but for what it tells of the goals.
    pub fn observe(&self, simulation: &Simulation, noise: &[f32], out: &mut Vec<f32>) {
        let first = out.len();
        self.parts.observations.iter().for_each(|part| (part.write)(simulation, out));
        out[first..].iter_mut().zip(noise).for_each(|(value, noise)| *value += noise);
    }

    /// Returns that observation.
    pub fn observation(&self, simulation: &Simulation, noise: &[f32]) -> Vec<f32> {
        let mut observation = Vec::new();
        self.observe(simulation, noise, &mut observation);
        observation
    }

    /// Returns the positions and the fixtures, without noise.
    fn physical_state(simulation: &Simulation) -> Vec<f32> {
        simulation.positions().iter().chain(&simulation.fixtures()).map(|&value| value as f32).collect()
    }

    pub fn true_state(&self, simulation: &Simulation, assignment: &Assignment) -> Vec<f32> {
        let mut state = Self::physical_state(simulation);
        self.orders.true_state(assignment, &mut state);
        state
    }

    /// Picks each measured pose's noise from that of the observation.
    pub fn pose_noise(&self, noise: &[f32]) -> impl Iterator<Item = f32> {
        self.pose_columns
            .iter()
            .map(|column| column.and_then(|column| noise.get(column)).copied().unwrap_or(0.0))
    }

    /// Returns the weighted sum of the terms that pay their change, or of those that pay their level.
    pub fn sum_terms(
        &self,
        simulation: &Simulation,
        action: &[f32],
        pays_change: bool,
        is_training: bool,
    ) -> f64 {
        let terms = self.parts.rewards.iter().zip(&self.factors);
        let paid = |(term, &factor): (&RewardTerm, &f64)| {
            (if is_training { factor } else { 1.0 }) * term.weight * (term.measure)(simulation, action)
        };
        terms.filter(|(term, _)| term.pays_change == pays_change).map(paid).sum()
    }

    /// Judges the state after a step whose terms paid `reward`, and counts the goals that are met. A goal that
    /// already holds is met in the same step as the one before it.
    pub fn judge(
        &self,
        simulation: &Simulation,
        noise: &[f32],
        reward: f64,
        Assignment { order, met, .. }: &mut Assignment,
        is_training: bool,
    ) -> Step {
        let goals = &self.parts.goals;
        let mut step = Step { reward: reward as f32, ..Step::default() };
        if goals.is_empty() {
            step.success = self.parts.success.as_ref().is_some_and(|holds| holds(simulation));
            step.is_unjudged = self.parts.success.is_none();
        } else {
            let observation = self.observation(simulation, noise);
            let gained = order[*met..]
                .iter()
                .take_while(|&&goal| (goals[goal].holds)(simulation, &observation))
                .count();
            let factor = if is_training { self.factors[self.parts.rewards.len()] } else { 1.0 };
            *met += gained;
            step.reward = (reward + factor * gained as f64) as f32;
            step.success = *met == order.len();
            step.score = Some(*met as f32);
        }
        let has_failed = self.parts.has_failed(simulation);
        step.success &= !has_failed;
        Step { end: (has_failed || step.success && self.end_on_success).then_some(End::Terminal), ..step }
    }

    /// Renders through one of the model's cameras, or else from the task's usual view.
    pub fn renderer(&self, camera: Option<&str>) -> Result<Renderer> {
        let renderer = Renderer::new(self.source.drawn(&self.model)?, self.parts.camera, &self.parts.groups);
        match camera {
            Some(name) => renderer.through(name).context("task.camera"),
            None => Ok(renderer),
        }
    }
}

fn factors(terms: &[(&str, f64)], words: &[String]) -> Result<Vec<f64>> {
    let mut factors = vec![1.0; terms.len()];
    for word in words {
        let read = || {
            let (name, factor) = split_name(word);
            let factor = factor.trim().parse::<f64>().ok().filter(|factor| factor.abs() <= 1e6)?;
            Some((terms.iter().position(|term| Some(term.0) == name)?, factor))
        };
        let (index, factor) = read().with_context(|| {
            let names = terms.iter().map(|term| term.0).join(", ");
            format!("task.weights has `{word}`. Write TERM=NUMBER, for the terms {names}")
        })?;
        factors[index] = factor;
    }
    Ok(factors)
}
