//! Runs a scene as an environment, with an `mjData` of its own.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::drive::advance;
use super::expert::Plan;
use super::orders::Assignment;
use super::{Scene, Segment, Stepper};
use crate::environment::{
    End, Environment, Notice, Placement, Progress, Snapshot, Spec, Split, Step, no_expert,
};
use crate::mujoco::Simulation;
use crate::render::Cameras;
use crate::worker::WorkerFault;

const MAX_EXPERT_STEPS: usize = 100_000;

pub struct MujocoEnv {
    scene: Arc<Scene>,
    simulation: Simulation,
    /// If there is one, it takes the physics steps, and `simulation` only holds their result.
    stepper: Option<Box<dyn Stepper>>,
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
    followed: Option<FollowedPlan>,
    /// `expert_poses` last read from this plan, which began at this step.
    pose_plan: Option<(Plan, usize)>,
}

/// The expert keeps this plan for as long as its actions are taken or the arms are near it.
struct FollowedPlan {
    plan: Plan,
    first_step: usize,
    latest_action: Vec<f32>,
    was_overruled: bool,
}

impl MujocoEnv {
    pub fn new(scene: Arc<Scene>) -> Result<Self> {
        let placement = Placement { split: Split::Val, episode: 0 };
        let simulation = Simulation::new(&scene.model)?;
        let mut environment = Self {
            cameras: scene.rig.as_ref().map(Cameras::new).transpose()?.map(RefCell::new),
            scene,
            simulation,
            stepper: None,
            rng: placement.rng(),
            steps: 0,
            progress: Progress::default(),
            assignment: Assignment::default(),
            noise: Vec::new(),
            is_training: false,
            potential: 0.0,
            followed: None,
            pose_plan: None,
        };
        environment.reset(placement)?;
        Ok(environment)
    }

    pub fn stepped_by(self, stepper: Box<dyn Stepper>) -> Self {
        Self { stepper: Some(stepper), ..self }
    }

    pub fn simulation(&self) -> &Simulation {
        &self.simulation
    }

    fn start_at(&mut self, steps: usize, progress: Progress) -> Result<()> {
        let assignment = self.scene.assignment(progress);
        let met = progress.goals_met;
        ensure!(
            met <= assignment.order.len(),
            "the state has met {met} goals, and the task has {}",
            assignment.order.len()
        );
        self.assignment = assignment;
        (self.progress, self.noise) = (progress, self.scene.noise(progress, steps));
        self.simulation.refresh()?;
        self.scene.sense(&mut self.simulation)?;
        (self.steps, self.potential, self.followed) = (steps, self.sum_terms(true, &[]), None);
        self.pose_plan = None;
        self.stepper.iter_mut().for_each(|stepper| stepper.forget());
        Ok(())
    }

    /// Takes the physics steps of one control step.
    fn advance(&mut self, action: &[f32]) -> Result<()> {
        if self.stepper.as_ref().is_some_and(|stepper| !stepper.has_steps()) {
            self.expect(Notice::Steps { commands: action, has_targets: false });
        }
        let Scene { parts, substeps, .. } = &*self.scene;
        let Some(stepper) = &mut self.stepper else {
            let pose = self.pose();
            advance(&mut self.simulation, &parts.drives, action, &pose, *substeps)?;
            return self.scene.sense(&mut self.simulation);
        };
        stepper.advance(&mut self.simulation)?;
        self.scene.refresh(&mut self.simulation)
    }

    fn plan(&self, steps: usize) -> Result<Plan> {
        let expert = self.scene.parts.expert.as_ref().ok_or_else(|| no_expert(&self.scene.spec))?;
        let mut scratch = Simulation::new(self.simulation.model())?;
        scratch.set_state(&self.simulation.state())?;
        scratch.refresh()?;
        let seconds = steps as f64 / self.scene.spec.rate_hz;
        Ok(expert(&mut scratch, &mut self.rng.clone(), seconds))
    }

    fn pose(&self) -> Vec<f32> {
        let mut pose = vec![0.0; self.scene.spec.actions.len()];
        self.measure_pose(&mut pose);
        pose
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
        let (Some(stepper), Notice::Steps { commands, has_targets }) = (&mut self.stepper, notice) else {
            return;
        };
        let scene = &self.scene;
        let mut segment = Segment { commands: Vec::new(), has_targets };
        for (command, steps) in commands.chunks_exact(scene.spec.actions.len()).zip(self.steps..) {
            segment.commands.extend(command);
            segment.commands.extend(scene.pose_noise(&scene.noise(self.progress, steps)));
        }
        stepper.send(&self.simulation, segment);
    }

    fn reset(&mut self, placement: Placement) -> Result<()> {
        (self.rng, self.is_training) = (placement.rng(), matches!(placement.split, Split::Train { .. }));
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
        if let Some(followed) = &mut self.followed {
            followed.was_overruled |= followed.latest_action != action;
        }
        let held = (self.steps < self.scene.delay).then(|| self.scene.spec.resting_action());
        let action = held.as_deref().unwrap_or(action);
        let advanced = self.advance(action);
        let spec = &self.scene.spec;
        self.steps += 1;
        advanced.map_err(|error| match error.is::<WorkerFault>() {
            true => error,
            false => error.context(format!(
                "{} failed at step {}; {}",
                spec.name,
                self.steps,
                self.scene.instability_hint()
            )),
        })?;

        let potential = self.sum_terms(true, action);
        let reward = self.sum_terms(false, action) + potential - self.potential;
        (self.potential, self.noise) = (potential, self.scene.noise(self.progress, self.steps));
        let met = (&self.assignment.order[..], &mut self.progress.goals_met);
        let step = self.scene.judge(&self.simulation, &self.noise, reward, met, self.is_training);
        Ok(Step { end: step.end.or((self.steps >= spec.horizon).then_some(End::TimeLimit)), ..step })
    }

    fn observe(&self, observation: &mut Vec<f32>) {
        self.scene.observe(&self.simulation, &self.noise, observation);
        self.scene.orders.observe(&self.assignment, self.progress.goals_met, observation);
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
        self.scene.true_state(&self.simulation, &self.assignment, self.progress.goals_met)
    }

    fn measure_pose(&self, pose: &mut [f32]) {
        self.scene.measure_pose(&self.simulation, &self.noise, pose);
    }

    fn expert_action(&mut self, action: &mut [f32]) -> Result<()> {
        let measured = self.pose();
        let spec = &self.scene.spec;
        let steps = self.steps;
        let holds = |FollowedPlan { plan, first_step, was_overruled, .. }: &FollowedPlan| {
            plan.covers(spec, steps - first_step)
                && (!was_overruled || plan.is_near(spec, steps - first_step, &measured))
        };
        let (plan, first_step, was_overruled) = match self.followed.take().filter(holds) {
            Some(followed) => (followed.plan, followed.first_step, followed.was_overruled),
            None => (self.plan(1)?, steps, false),
        };
        plan.act(spec, steps - first_step, &measured, action);
        self.followed =
            Some(FollowedPlan { plan, first_step, latest_action: action.to_vec(), was_overruled });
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
        let holds = |(plan, first): &(Plan, usize)| {
            plan.covers(spec, now - first + steps) && plan.is_near(spec, now - first, &measured)
        };
        let (plan, first) = match self.pose_plan.take().filter(holds) {
            Some(pose_plan) => pose_plan,
            None => (self.plan(steps)?, now),
        };
        let poses = plan.poses(spec, now - first..now - first + steps);
        self.pose_plan = Some((plan, first));
        Ok(poses)
    }

    fn snapshot(&self) -> Option<Snapshot> {
        Some(Snapshot { steps: self.steps, state: self.simulation.state(), progress: self.progress })
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.simulation.set_state(&snapshot.state)?;
        self.start_at(snapshot.steps, snapshot.progress)
    }
}
