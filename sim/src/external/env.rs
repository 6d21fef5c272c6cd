//! Runs a backend as an environment: it scales actions, checks observations and applies the time limit.

use std::io::Write;
use std::sync::{Arc, Once};

use anyhow::{Result, ensure};
use itertools::{Itertools, izip};

use super::{Backend, Report};
use crate::environment::{End, Environment, ImageSpec, Notice, Placement, Spec, Step, no_expert};

/// Says what the settings change of a simulator's own rewards and ends.
#[derive(Clone, Copy)]
pub struct Scoring {
    /// A step pays 1 if it succeeds, and otherwise nothing.
    pub is_sparse: bool,
    pub ends_on_success: bool,
}

pub struct ExternalEnv {
    spec: Arc<Spec>,
    backend: Box<dyn Backend>,
    scoring: Scoring,
    observation: Vec<f32>,
    /// It is in the backend's own form.
    latest_action: Vec<f32>,
    is_overridden: bool,
    lack: Option<String>,
    steps: usize,
}

impl ExternalEnv {
    pub fn new(spec: Arc<Spec>, backend: Box<dyn Backend>, scoring: Scoring) -> Self {
        Self {
            spec,
            backend,
            scoring,
            observation: Vec::new(),
            latest_action: Vec::new(),
            is_overridden: false,
            lack: None,
            steps: 0,
        }
    }

    fn start(&mut self, seed: u32) -> Result<()> {
        self.steps = 0;
        self.latest_action = self.spec.own_action(&vec![0.0; self.spec.actions.len()]);
        let observation = self.backend.reset(seed)?;
        self.accept_observation(observation, 0.0)
    }

    fn warn_of_cut(&self) {
        static WARNED: Once = Once::new();
        WARNED.call_once(|| {
            let _ = writeln!(
                std::io::stderr(),
                "warning: {} declares no time limit, and an episode was cut at {} steps. To let it run on, raise task.horizon",
                self.spec.name,
                self.steps
            );
        });
    }

    fn accept_observation(&mut self, mut observation: Vec<f32>, reward: f32) -> Result<()> {
        let name = &self.spec.name;
        let steps = self.steps;
        let given = observation.len();
        let size = self.spec.observation_size();
        ensure!(given == size, "{name} gave {given} observations at step {steps}, and declares {size}");
        self.lack = None;
        // An error would close the robot, which may let its arm fall.
        if self.spec.can.real && steps > 0 {
            let readings = izip!(self.spec.observation_names(), &mut observation, &self.observation);
            for (column, value, earlier) in readings.filter(|(_, value, _)| !value.is_finite()) {
                self.lack.get_or_insert_with(|| format!("{column} is {value}"));
                *value = *earlier;
            }
        }
        self.observation = observation;
        let columns = self.spec.observation_names().map(String::as_str);
        for (column, value) in columns.zip(&self.observation).chain([("the reward", &reward)]) {
            ensure!(
                value.is_finite(),
                "{name} gave {value} for {column} at step {steps}. Fix that in the environment"
            );
        }
        Ok(())
    }
}

impl Environment for ExternalEnv {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn expect(&mut self, notice: Notice) {
        match notice {
            Notice::Reset(placement) => self.backend.expect_reset(placement.seed()),
            Notice::Steps { commands, .. } => {
                let usable = commands
                    .chunks(self.spec.actions.len())
                    .take(self.spec.horizon.saturating_sub(self.steps))
                    .take_while(|action| !action.iter().any(|value| value.is_nan()));
                self.backend.expect_steps(usable.map(|action| self.spec.own_action(action)).collect());
            }
        }
    }

    fn reset(&mut self, placement: Placement) -> Result<()> {
        self.start(placement.seed())
    }

    fn reset_for_drawing(&mut self, seed: u32) -> Result<()> {
        self.backend.enable_drawing()?;
        self.start(seed)
    }

    fn draw(&mut self, width: usize, height: usize) -> Result<Vec<u8>> {
        self.backend.draw(width, height)
    }

    fn step(&mut self, action: &[f32]) -> Result<Step> {
        self.steps += 1;
        self.spec.check_action(action, self.steps)?;
        self.latest_action = self.spec.own_action(action);
        let Report { observation, step } = self.backend.step(&self.latest_action)?;
        self.accept_observation(observation, step.reward)?;
        self.is_overridden = false;
        if let Some(taken) = self.backend.intervention() {
            ensure!(
                taken.len() == self.latest_action.len(),
                "the intervene_action of {} is not {} finite numbers. Fix that in the environment",
                self.spec.name,
                self.latest_action.len()
            );
            self.latest_action = taken;
            self.is_overridden = true;
        }
        let succeeded = (step.success && self.scoring.ends_on_success).then_some(End::Terminal);
        let end = succeeded.or(step.end).or((self.steps >= self.spec.horizon).then_some(End::TimeLimit));
        if step.end.is_none() && end == Some(End::TimeLimit) && self.spec.guessed_horizon == Some(self.steps)
        {
            self.warn_of_cut();
        }
        let reward = if self.scoring.is_sparse { step.success.into() } else { step.reward };
        Ok(Step { reward, end, ..step })
    }

    fn observe(&self, observation: &mut Vec<f32>) {
        observation.extend(&self.observation);
    }

    fn images(&self) -> Result<Vec<u8>> {
        let name = &self.spec.name;
        let bytes = self.backend.images()?;
        let due: usize = self.spec.images.iter().map(ImageSpec::bytes).sum();
        ensure!(bytes.len() == due, "{name} gave {} bytes of images, and declares {due}", bytes.len());
        Ok(bytes)
    }

    fn tokens(&self) -> Result<Vec<u32>> {
        let tokens = self.backend.tokens();
        let own = &self.spec.tokens[..self.spec.tokens.len() - usize::from(self.spec.instructions.is_some())];
        let bounds = own.iter().flat_map(|part| std::iter::repeat_n(part.vocabulary, part.length));
        ensure!(
            tokens.len() == bounds.clone().count()
                && tokens.iter().zip(bounds).all(|(&token, bound)| (token as usize) < bound),
            "{} gave tokens that do not fit the lengths and vocabularies that it declares",
            self.spec.name
        );
        Ok(tokens)
    }

    fn instruction(&self) -> Option<String> {
        self.spec.given_instruction().or_else(|| self.backend.instruction())
    }

    fn true_state(&self) -> Vec<f32> {
        self.backend.true_state()
    }

    fn info(&self) -> Vec<(String, f64)> {
        self.backend.info()
    }

    fn is_overridden(&self) -> bool {
        self.is_overridden
    }

    fn lack(&self) -> Option<&str> {
        self.lack.as_deref()
    }

    fn expert_action(&mut self, action: &mut [f32]) -> Result<()> {
        let spec = &self.spec;
        ensure!(spec.can.expert, no_expert(spec));
        let mut own = self.backend.scripted_action()?;
        ensure!(
            own.len() == spec.own_action_size() && own.iter().all(|value| value.is_finite()),
            "the scripted_action of {} gave {own:?}, and an action is {} finite numbers. Fix that in the environment",
            spec.name,
            spec.own_action_size()
        );
        own.iter_mut().zip(&spec.first_choices).for_each(|(option, first)| *option -= first);
        action.copy_from_slice(&spec.action_from_own(&own));
        Ok(())
    }

    /// Its later actions cannot be known without taking them, so it holds the next one.
    fn expert_poses(&mut self, steps: usize) -> Result<Vec<f32>> {
        let mut action = vec![0.0; self.spec.actions.len()];
        self.expert_action(&mut action)?;
        Ok(self.spec.pose_of(&self.spec.own_action(&action)).repeat(steps))
    }

    fn measure_pose(&self, pose: &mut [f32]) {
        pose.iter_mut().set_from(self.spec.pose_of(&self.latest_action));
    }
}
