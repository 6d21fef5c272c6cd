//! A task that runs in our own MuJoCo: a model, and the named parts that reset, observe and reward it.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::parts::{Condition, Drive, Goal, Observation, Reset, RewardTerm};
use super::{Physics, TaskConfig};
use crate::environment::{End, ObservationGroup, Progress, Spec, Step};
use crate::expert::Plan;
use crate::kinematics::Chain;
use crate::mujoco::{Model, Simulation};
use crate::render::{Camera, Renderer, USUAL_GROUPS};
use crate::task_file::TaskFile;
use crate::tasks::Code;

/// The reward term that pays for each goal, and the observation group that flags those met.
pub const GOALS: &str = "goals";
const GOALS_MET: &str = "goals_met";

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
    pub success: Option<Condition>,
    /// In their order. If there are any, meeting them all is success, and their count is the score.
    pub goals: Vec<Goal>,
    /// For each observed column, the half width of its uniform noise. Empty if there is none.
    pub noise: Vec<f32>,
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
    BuiltIn(&'static str, &'static Code),
    File(Box<TaskFile>),
}

pub struct Scene {
    pub source: Source,
    pub spec: Spec,
    pub model: Arc<Model>,
    pub parts: Parts,
    /// One for each of [`Self::reward_terms`], in training episodes.
    factors: Vec<f64>,
    /// For each action, the observed column whose noise its pose shares.
    pose_columns: Vec<Option<usize>>,
    physics: Physics,
    pub substeps: usize,
    pub end_on_success: bool,
}

impl Scene {
    pub fn new(source: Source, model: Arc<Model>, config: &TaskConfig) -> Result<Self> {
        let (name, rate_hz, horizon, parts) = match &source {
            Source::BuiltIn(name, code) => {
                (*name, code.rate_hz, code.horizon, (code.parts)(&model, config.reward)?)
            }
            Source::File(file) => {
                (&*file.name, file.sheet.rate_hz, file.sheet.horizon, file.parts(&model, config)?)
            }
        };
        let mut observations: Vec<_> = parts.observations.iter().map(|part| part.group.clone()).collect();
        observations.extend((!parts.goals.is_empty()).then(|| ObservationGroup {
            name: GOALS_MET.to_owned(),
            columns: parts.goals.iter().map(|goal| format!("{GOALS_MET}.{}", goal.name)).collect(),
        }));
        let spec = Spec {
            name: name.to_owned(),
            observations,
            actions: parts.drives.iter().map(Drive::column).collect(),
            rate_hz,
            horizon: config.horizon.unwrap_or(horizon),
            skill_cost: parts.skill_cost,
            layouts: match &source {
                Source::BuiltIn(..) => Vec::new(),
                Source::File(file) => file.sheet.demonstrations.layouts.clone(),
            },
            can: crate::environment::Capabilities {
                model: true,
                fast_physics: match &source {
                    Source::BuiltIn(..) => true,
                    Source::File(file) => !file.sheet.patch(super::Physics::Fast).is_empty(),
                },
                snapshot: true,
                render: true,
                expert: parts.expert.is_some(),
                whole_segments: false,
                longer_horizon: true,
            },
            ..Spec::default()
        };
        let (timestep, substeps) = (model.timestep(), 1.0 / (rate_hz * model.timestep()));
        let whole = substeps.round().clamp(1.0, 1e5);
        ensure!(
            (substeps / whole - 1.0).abs() < 0.02,
            "at rate_hz = {rate_hz}, a control step is {substeps:.2} of the model's time steps of {timestep} s. \
             It must be a whole number up to 100000, as at rate_hz = {:.4}",
            1.0 / (whole * timestep)
        );
        let mut scene = Self {
            pose_columns: spec.actions.iter().map(|action| spec.position_column(&action.name)).collect(),
            factors: Vec::new(),
            physics: config.physics,
            substeps: whole as usize,
            end_on_success: config.end_on_success || !parts.goals.is_empty(),
            source,
            spec,
            model,
            parts,
        };
        scene.factors = factors(&scene.reward_terms(), &config.weights)?;
        Ok(scene)
    }

    /// The name and weight of each.
    pub fn reward_terms(&self) -> Vec<(&str, f64)> {
        let terms = self.parts.rewards.iter().map(|term| (term.name.as_str(), term.weight));
        terms.chain((!self.parts.goals.is_empty()).then_some((GOALS, 1.0))).collect()
    }

    /// One number for each column that has noise. It is a function of the key and the step, so a
    /// state can be observed any number of times.
    pub fn noise(&self, progress: Progress, steps: usize) -> Vec<f32> {
        if self.parts.noise.is_empty() {
            return Vec::new();
        }
        let mut stream = ChaCha8Rng::seed_from_u64(progress.noise_key);
        stream.set_stream(steps as u64);
        self.parts.noise.iter().map(|width| width * stream.random_range(-1.0..=1.0)).collect()
    }

    /// Appends the observation.
    pub fn observe(&self, simulation: &Simulation, noise: &[f32], goals_met: usize, out: &mut Vec<f32>) {
        let first = out.len();
        self.parts.observations.iter().for_each(|part| (part.write)(simulation, out));
        out[first..].iter_mut().zip(noise).for_each(|(value, noise)| *value += noise);
        out.extend((0..self.parts.goals.len()).map(|goal| f32::from(goal < goals_met)));
    }

    pub fn measure_pose(&self, simulation: &Simulation, noise: &[f32], pose: &mut [f32]) {
        for ((value, drive), column) in pose.iter_mut().zip(&self.parts.drives).zip(&self.pose_columns) {
            *value = drive.pose(simulation);
            column.and_then(|column| noise.get(column)).into_iter().for_each(|noise| *value += noise);
        }
    }

    /// The weighted sum of the terms that pay their change, or of those that pay their level.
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

    /// Judges the state after a step whose terms paid `reward`, and advances `goals_met`. A goal that
    /// already holds is met in the same step as the one before it.
    pub fn judge(
        &self,
        simulation: &Simulation,
        noise: &[f32],
        reward: f64,
        goals_met: &mut usize,
        is_training: bool,
    ) -> Step {
        let (goals, mut step) = (&self.parts.goals, Step { reward: reward as f32, ..Step::default() });
        if goals.is_empty() {
            step.success = self.parts.success.as_ref().is_some_and(|holds| holds(simulation));
            step.is_unjudged = self.parts.success.is_none();
        } else {
            let mut observation = Vec::new();
            self.observe(simulation, noise, *goals_met, &mut observation);
            let met =
                goals[*goals_met..].iter().take_while(|goal| (goal.holds)(simulation, &observation)).count();
            let factor = if is_training { self.factors[self.parts.rewards.len()] } else { 1.0 };
            *goals_met += met;
            step.reward = (reward + factor * met as f64) as f32;
            (step.success, step.score) = (*goals_met == goals.len(), Some(*goals_met as f32));
        }
        Step { end: (step.success && self.end_on_success).then_some(End::Terminal), ..step }
    }

    pub fn xml(&self) -> Result<String> {
        match &self.source {
            Source::BuiltIn(_, code) => Ok((code.model)(self.physics, Looks::Kept)),
            Source::File(file) => file.files.flattened(file.sheet.patch(self.physics)),
        }
    }

    /// Through one of the model's cameras, or else from the task's usual view.
    pub fn renderer(&self, camera: Option<&str>) -> Result<Renderer> {
        let (model, groups) = match &self.source {
            Source::BuiltIn(..) => (Model::from_xml(&self.xml()?)?, USUAL_GROUPS),
            Source::File(file) => {
                (file.files.compile(file.sheet.patch(self.physics))?, file.sheet.camera.shown_groups())
            }
        };
        let renderer = Renderer::new(model, self.parts.camera, groups);
        match camera {
            Some(name) => renderer.through(name).context("task.camera"),
            None => Ok(renderer),
        }
    }

    pub fn cure_for_instability(&self) -> &'static str {
        match self.source {
            Source::BuiltIn(..) => "try task.physics=exact or gentler actions",
            Source::File(ref file) if !file.sheet.patch(self.physics).is_empty() => "try task.physics=exact",
            Source::File(_) => {
                "try a shorter timestep, integrator=\"implicitfast\" or lower gains in the model"
            }
        }
    }
}

fn factors(terms: &[(&str, f64)], words: &[String]) -> Result<Vec<f64>> {
    let mut factors = vec![1.0; terms.len()];
    for word in words {
        let read = || {
            let (name, factor) = word.rsplit_once('=')?;
            let factor = factor.trim().parse::<f64>().ok().filter(|factor| factor.abs() <= 1e6)?;
            Some((terms.iter().position(|term| term.0 == name.trim())?, factor))
        };
        let (index, factor) = read().with_context(|| {
            let names: Vec<_> = terms.iter().map(|term| term.0).collect();
            format!("task.weights has `{word}`. Write TERM=NUMBER, for the terms {}", names.join(", "))
        })?;
        factors[index] = factor;
    }
    Ok(factors)
}
