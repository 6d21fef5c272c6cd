//! Runs a scene as an environment, with an `mjData` of its own.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::drive::advance;
use super::{Assignment, Plan, RATE_HZ, Scene};
use crate::environment::{
    End, Environment, Notice, Placement, Progress, Snapshot, Spec, Split, Step, no_expert,
};
use crate::mujoco::Simulation;
use crate::render::cameras::Cameras;
use crate::warp::World;
use crate::worker::WorkerFault;

const MAX_EXPERT_STEPS: usize = 100_000;

pub struct MujocoEnv {
    scene: Arc<Scene>,
    simulation: Simulation,
    /// If there is one, it takes the physics steps, and `simulation` only holds their result.
    world: Option<World>,
    cameras: Option<RefCell<Cameras>>,
    rng: ChaCha8Rng,
    steps: usize,
    progress: Progress,
    assignment: Assignment,
    /// This noise is added to the present observation.
    noise: Vec<f32>,
    is_training: bool,
    /// This is the latest weighted sum of the terms that pay their change, as in potential-based shaping.
    potential: f64,
    /// The expert keeps this plan for as long as the action that it `advised` is taken, or the arms are near it.
    followed: Option<Plan>,
    advised: Vec<f32>,
    was_overruled: bool,
    /// `expert_poses` last read from this plan.
    pose_plan: Option<Plan>,
}

impl MujocoEnv {
    pub fn new(scene: Arc<Scene>) -> Result<Self> {
        let placement = Placement::val(0);
        let mut environment = Self {
            cameras: scene.rig.as_ref().map(Cameras::new).transpose()?.map(RefCell::new),
            simulation: Simulation::new(&scene.model)?,
            world: None,
            scene,
            rng: placement.rng(),
            steps: 0,
            progress: Progress::default(),
            assignment: Assignment::default(),
            noise: Vec::new(),
            is_training: false,
            potential: 0.0,
            followed: None,
            advised: Vec::new(),
            was_overruled: false,
            pose_plan: None,
        };
        environment.reset(placement)?;
        Ok(environment)
    }

    /// MuJoCo Warp then takes its physics steps, if the scene has one.
    pub fn on_warp(self) -> Self {
        Self { world: self.scene.warp.clone().map(World::new), ..self }
    }

    pub fn simulation(&self) -> &Simulation {
        &self.simulation
    }

    fn start_at(&mut self, steps: usize, progress: Progress) -> Result<()> {
        let assignment = self.scene.assignment(progress);
        let met = progress.goals_met;
        let goals = assignment.order.len();
        ensure!(met <= goals, "the state has met {met} goals, and the task has {goals}");
        self.assignment = assignment;
        self.progress = progress;
        self.noise = self.scene.noise(progress, steps);
        self.simulation.refresh()?;
        self.scene.sense(&mut self.simulation)?;
        self.steps = steps;
        self.potential = self.sum_terms(true, &[]);
        self.followed = None;
        self.pose_plan = None;
        self.world.iter_mut().for_each(World::forget);
        Ok(())
    }

    /// Takes the physics steps of one control step.
    fn advance(&mut self, action: &[f32]) -> Result<()> {
        if self.world.as_ref().is_some_and(|world| world.steps.is_empty()) {
            self.expect(Notice::Steps { commands: action, has_targets: false });
        }
        let Scene { parts, substeps, .. } = &*self.scene;
        let Some(world) = &mut self.world else {
            let pose = self.pose();
            advance(&mut self.simulation, &parts.drives, action, &pose, *substeps)?;
            return self.scene.sense(&mut self.simulation);
        };
        world.advance(&mut self.simulation)?;
        self.scene.refresh(&mut self.simulation)
    }

    fn plan(&self, steps: usize) -> Result<Plan> {
        let expert = self.scene.parts.expert.as_ref().ok_or_else(|| no_expert(&self.scene.spec))?;
        let mut scratch = self.simulation.fork()?;
        scratch.refresh()?;
        let mut plan = expert(&mut scratch, &mut self.rng.clone(), steps as f64 / RATE_HZ);
        plan.first_step = self.steps;
        Ok(plan)
    }

    fn sum_terms(&self, pays_change: bool, action: &[f32]) -> f64 {
        self.scene.sum_terms(&self.simulation, action, pays_change, self.is_training)
    }
}

impl Environment for MujocoEnv {
    fn spec(&self) -> &Spec {
        &self.scene.spec
    }

    fn expect(&mut self, notice: Notice) {
        let (Some(world), Notice::Steps { commands, has_targets }) = (&mut self.world, notice) else {
            return;
        };
        let scene = &self.scene;
        let mut segment = Vec::new();
        for (command, steps) in commands.chunks_exact(scene.spec.actions.len()).zip(self.steps..) {
            segment.extend(command);
            segment.extend(scene.pose_noise(&scene.noise(self.progress, steps)));
        }
        world.send(&self.simulation, segment, has_targets);
    }

    fn reset(&mut self, placement: Placement) -> Result<()> {
        self.rng = placement.rng();
        self.is_training = matches!(placement.split, Split::Train { .. });
        self.simulation.reset();
        for reset in &self.scene.parts.resets {
            reset(&mut self.simulation, &mut self.rng);
        }
        let noise_key = if self.scene.parts.noise.is_empty() { 0 } else { self.rng.random() };
        let order_key = self.scene.orders.draw_key(placement, &mut self.rng);
        self.start_at(0, Progress { goals_met: 0, noise_key, order_key })
    }

    fn step(&mut self, action: &[f32]) -> Result<Step> {
        self.scene.spec.check_action(action, self.steps + 1)?;
        self.was_overruled |= self.advised != action;
        let held = (self.steps < self.scene.delay).then(|| self.scene.spec.resting_action());
        let action = held.as_deref().unwrap_or(action);
        let advanced = self.advance(action);
        let spec = &self.scene.spec;
        self.steps += 1;
        advanced.map_err(|error| match error.is::<WorkerFault>() {
            true => error,
            false => error.context(format!(
                "{} failed at step {}; {}",
                spec.name, self.steps, self.scene.parts.instability_hint
            )),
        })?;

        let potential = self.sum_terms(true, action);
        let reward = self.sum_terms(false, action) + potential - self.potential;
        self.potential = potential;
        self.noise = self.scene.noise(self.progress, self.steps);
        let step =
            self.scene.judge(&self.simulation, &self.noise, reward, &mut self.assignment, self.is_training);
        self.progress.goals_met = self.assignment.met;
        Ok(Step { end: step.end.or((self.steps >= spec.horizon).then_some(End::TimeLimit)), ..step })
    }

    fn observe(&self, observation: &mut Vec<f32>) {
        self.scene.observe(&self.simulation, &self.noise, observation);
        self.scene.orders.observe(&self.assignment, observation);
    }

    fn instruction(&self) -> Option<String> {
        self.spec().given_instruction().or_else(|| self.assignment.sentence.clone())
    }

    fn images(&self) -> Result<Vec<u8>> {
        self.cameras
            .as_ref()
            .map_or(Ok(Vec::new()), |cameras| cameras.borrow_mut().draw(&self.simulation.state()))
    }

    fn true_state(&self) -> Vec<f32> {
        self.scene.true_state(&self.simulation, &self.assignment)
    }

    fn measure_pose(&self, pose: &mut [f32]) {
        let drives = self.scene.parts.drives.iter().zip(self.scene.pose_noise(&self.noise));
        for (value, (drive, noise)) in pose.iter_mut().zip(drives) {
            *value = drive.pose(&self.simulation) + noise;
        }
    }

    fn expert_action(&mut self, action: &mut [f32]) -> Result<()> {
        let measured = self.pose();
        let spec = &self.scene.spec;
        let holds = |plan: &Plan| {
            plan.covers(self.steps) && (!self.was_overruled || plan.is_near(spec, self.steps, &measured))
        };
        let kept = self.followed.take().filter(holds);
        self.was_overruled &= kept.is_some();
        let plan = kept.map_or_else(|| self.plan(1), Ok)?;
        self.followed.insert(plan).act(spec, self.steps, &measured, action);
        self.advised = action.to_vec();
        Ok(())
    }

    fn expert_poses(&mut self, steps: usize) -> Result<Vec<f32>> {
        ensure!(
            steps <= MAX_EXPERT_STEPS,
            "the expert plans up to {MAX_EXPERT_STEPS} steps ahead, not {steps}"
        );
        let spec = &self.scene.spec;
        let now = self.steps;
        let measured = self.pose();
        let holds = |plan: &Plan| plan.covers(now + steps) && plan.is_near(spec, now, &measured);
        let plan = self.pose_plan.take().filter(holds).map_or_else(|| self.plan(steps), Ok)?;
        Ok(self.pose_plan.insert(plan).poses(spec, now..now + steps))
    }

    fn snapshot(&self) -> Option<Snapshot> {
        Some(Snapshot { steps: self.steps, state: self.simulation.state(), progress: self.progress })
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.simulation.set_state(&snapshot.state)?;
        self.start_at(snapshot.steps, snapshot.progress)
    }
}
