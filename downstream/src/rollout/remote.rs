//! A trained policy for a caller who steps the robot: what it is given is checked here, and its episodes are counted.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use zpolicy_sim::{ActionColumn, Spec};

use super::coroutine::Coroutine;
use super::mirror::Sensed;
use super::pilot::Pilot;
use crate::agents::Hierarchy;

/// In real time, a pause this long begins a new episode, since the arm may have been moved meanwhile.
pub const PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default)]
pub struct Pacing {
    /// It goes on past its horizon, until the caller or its own stop ends it.
    pub endless: bool,
    /// No step but the first waits for a segment. The next one is computed while the present one runs.
    pub realtime: bool,
}

enum Running {
    Stepped(Coroutine),
    Played(Box<Pilot>),
    Ended,
}

pub struct RemoteControl {
    hierarchy: Arc<Hierarchy>,
    pacing: Pacing,
    instruction: Option<String>,
    running: Running,
    steps: usize,
    latest_call: Instant,
    /// It is in the simulator's own form.
    latest_action: Vec<f32>,
}

impl RemoteControl {
    /// The policy of a data set alone has no horizon.
    pub fn new(hierarchy: Arc<Hierarchy>, pacing: Pacing) -> Result<Self> {
        let spec = &hierarchy.spec;
        ensure!(
            spec.tokens.len() == usize::from(spec.instructions.is_some()),
            "{} observes tokens of its own, which a policy that is stepped from outside does not take",
            spec.name
        );
        let mut control = Self {
            pacing: Pacing { endless: pacing.endless || spec.can.only_data, ..pacing },
            instruction: spec.given_instruction(),
            running: Running::Ended,
            steps: 0,
            latest_call: Instant::now(),
            latest_action: Vec::new(),
            hierarchy,
        };
        control.reset();
        Ok(control)
    }

    /// Describes what the caller measures.
    pub fn spec(&self) -> &Spec {
        &self.hierarchy.spec
    }

    pub fn hierarchy(&self) -> &Arc<Hierarchy> {
        &self.hierarchy
    }

    /// The policy reads this sentence from its next skill on.
    pub fn instruct(&mut self, sentence: &str) -> Result<()> {
        let known =
            self.spec().instructions.as_ref().context("the policy was trained without instructions")?;
        known.tokens(sentence).with_context(|| format!("the instruction {sentence:?}"))?;
        self.instruction = Some(sentence.to_owned());
        Ok(())
    }

    pub fn reset(&mut self) {
        let limit = self.hierarchy.policy.config.max_skills.filter(|_| !self.pacing.endless);
        let max_skills = limit.unwrap_or(usize::MAX);
        self.running = match Pilot::new(&self.hierarchy, max_skills, !self.pacing.realtime) {
            Some(pilot) => Running::Played(pilot.into()),
            None => Running::Stepped(Coroutine::new(&self.hierarchy, max_skills)),
        };
        self.steps = 0;
        self.latest_action = self.spec().own_action(&vec![0.0; self.spec().actions.len()]);
    }

    /// Says why the latest action holds the pose, if it does.
    pub fn held(&self) -> Option<&str> {
        if let Running::Played(pilot) = &self.running { pilot.held() } else { None }
    }

    /// Counts the actions that follow from one observation.
    pub fn chunk(&self) -> usize {
        if let Running::Played(pilot) = &self.running { pilot.chunk() } else { 1 }
    }

    /// `pose` may be empty if every action is direct, or is for a joint whose position is observed. `frame` gives the
    /// images end to end, or is an error if one is missing. The action is in the simulator's own form.
    pub fn act(
        &mut self,
        observation: &[f32],
        pose: &[f32],
        frame: Result<impl FnOnce() -> Result<Vec<u8>>>,
    ) -> Result<Option<Vec<f32>>> {
        self.check(observation, pose)?;
        let pause = std::mem::replace(&mut self.latest_call, Instant::now()).elapsed();
        let is_long = pause > PAUSE + Duration::from_secs_f64(self.spec().rate_hz.recip());
        if self.pacing.realtime && self.steps > 0 && is_long && matches!(self.running, Running::Played(_)) {
            self.reset();
        }
        let hierarchy = self.hierarchy.clone();
        let spec = &hierarchy.spec;
        let mut names = spec.observation_names().map(|name| hierarchy.skills.description.recorded_name(name));
        let frame = match observation.iter().chain(pose).position(|value| !value.is_finite()) {
            Some(at) => Err(anyhow!("{} is missing or not finite", names.nth(at).unwrap_or("the pose"))),
            None => frame,
        };
        let latest = spec.pose_of(&self.latest_action);
        let measured = |index: usize| match spec.actions[index].actuation {
            direct if direct.is_direct() => latest[index],
            _ if pose.is_empty() => {
                spec.position_column(&spec.actions[index].name).map_or(0.0, |column| observation[column])
            }
            _ => pose[index],
        };
        let sensed = frame.map(|frame| {
            || {
                Ok(Sensed {
                    observation: observation.to_vec(),
                    pose: (0..spec.actions.len()).map(measured).collect(),
                    frame: frame()?,
                    instruction: self.instruction.clone(),
                })
            }
        });

        let action = match &mut self.running {
            Running::Ended => None,
            _ if !self.pacing.endless && self.steps >= spec.horizon => None,
            Running::Played(pilot) => {
                pilot.act(sensed)?.map(|row| hierarchy.direct_action(&row, latest.clone()))
            }
            Running::Stepped(coroutine) => {
                let acted = coroutine.act(sensed?()?);
                acted.inspect_err(|_| self.running = Running::Ended)?.map(|action| spec.own_action(&action))
            }
        };
        self.steps += 1;
        self.latest_call = Instant::now();
        match &action {
            Some(action) => self.latest_action.clone_from(action),
            None => self.running = Running::Ended,
        }
        Ok(action)
    }

    fn check(&self, observation: &[f32], pose: &[f32]) -> Result<()> {
        let spec = self.spec();
        ensure!(
            self.instruction.is_some() || spec.instructions.is_none(),
            "the policy follows an instruction. Call instruct first, or set task.instruction"
        );
        let size = spec.observation_size();
        ensure!(
            observation.len() == size,
            "the observation has {} numbers, and the policy takes {size}",
            observation.len()
        );
        let is_known = |action: &ActionColumn| {
            action.actuation.is_direct() || spec.position_column(&action.name).is_some()
        };
        ensure!(
            pose.len() == spec.actions.len() || pose.is_empty() && spec.actions.iter().all(is_known),
            "the pose has {} numbers, and needs {}: each joint's angle, and 1 for an open gripper or 0",
            pose.len(),
            spec.actions.len()
        );
        Ok(())
    }
}
