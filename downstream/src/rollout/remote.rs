//! A trained policy for a caller who steps the robot. The steps of the one rollout loop run as a coroutine, over an
//! environment that mirrors what the caller measures. So it acts just as in evaluation, on the caller's thread.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{self, Poll, Waker};

use anyhow::{Context, Result, ensure};
use zpolicy_sim::{ActionColumn, End, Environment, Placement, Spec, Step};

use super::method::next_skills;
use crate::agents::{Agent, Draws, Hierarchy, PolicyAgent};
use crate::episode::{Discount, SubEnv};

#[derive(Default)]
struct Sensed {
    observation: Vec<f32>,
    pose: Vec<f32>,
    frame: Vec<u8>,
    instruction: Option<String>,
}

/// Each poll takes one of the senses, and gives one action or ends the episode.
struct Running {
    episode: Pin<Box<dyn Future<Output = Result<()>> + Send>>,
    senses: Sender<Sensed>,
    actions: Receiver<Vec<f32>>,
}

pub struct RemoteControl {
    hierarchy: Arc<Hierarchy>,
    instruction: Option<String>,
    /// It is `None` once the episode has ended.
    running: Option<Running>,
    /// It is in the simulator's own form.
    latest_action: Vec<f32>,
}

impl RemoteControl {
    pub fn new(hierarchy: Hierarchy) -> Result<Self> {
        let spec = &hierarchy.spec;
        ensure!(
            spec.tokens.len() == usize::from(spec.instructions.is_some()),
            "{} observes tokens of its own, which a policy that is stepped from outside does not take",
            spec.name
        );
        let instruction = spec.given_instruction();
        let mut control =
            Self { hierarchy: Arc::new(hierarchy), instruction, running: None, latest_action: Vec::new() };
        control.reset();
        Ok(control)
    }

    /// Describes what the caller measures.
    pub fn spec(&self) -> &Spec {
        &self.hierarchy.spec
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
        let (senses, sensed) = channel();
        let (acted, actions) = channel();
        let episode = Box::pin(episode(self.hierarchy.clone(), sensed, acted));
        self.running = Some(Running { episode, senses, actions });
        self.latest_action = self.spec().own_action(&vec![0.0; self.spec().actions.len()]);
    }

    /// `pose` may be empty if every action is direct, or is for a joint whose position is observed. `frame` holds
    /// the images end to end. The action is in the simulator's own form.
    pub fn act(&mut self, observation: &[f32], pose: &[f32], frame: Vec<u8>) -> Result<Option<Vec<f32>>> {
        let spec = &self.hierarchy.spec;
        ensure!(
            self.instruction.is_some() || spec.instructions.is_none(),
            "the policy follows an instruction. Call instruct first, or set task.instruction"
        );
        let size = spec.observation_size();
        let actions = &spec.actions;
        ensure!(
            observation.len() == size,
            "the observation has {} numbers, and the policy takes {size}",
            observation.len()
        );
        let observed = |action: &ActionColumn| spec.position_column(&action.name);
        ensure!(
            pose.len() == actions.len()
                || pose.is_empty()
                    && actions
                        .iter()
                        .all(|action| action.actuation.is_direct() || observed(action).is_some()),
            "the pose has {} numbers, and needs {}: each joint's angle, and 1 for an open gripper or 0",
            pose.len(),
            actions.len()
        );
        ensure!(
            observation.iter().chain(pose).all(|value| value.is_finite()),
            "the observation or the pose is not finite"
        );
        let Some(mut running) = self.running.take() else { return Ok(None) };
        let latest = spec.pose_of(&self.latest_action);
        let measured = |index: usize| match actions[index].actuation {
            direct if direct.is_direct() => latest[index],
            _ if pose.is_empty() => observed(&actions[index]).map_or(0.0, |column| observation[column]),
            _ => pose[index],
        };
        let pose = (0..actions.len()).map(measured).collect();
        running.senses.send(Sensed {
            observation: observation.to_vec(),
            pose,
            frame,
            instruction: self.instruction.clone(),
        })?;
        if let Poll::Ready(end) = running.episode.as_mut().poll(&mut task::Context::from_waker(Waker::noop()))
        {
            return end.map(|()| None);
        }
        self.latest_action = spec.own_action(&running.actions.try_recv()?);
        self.running = Some(running);
        Ok(Some(self.latest_action.clone()))
    }
}

async fn episode(
    hierarchy: Arc<Hierarchy>,
    sensed: Receiver<Sensed>,
    actions: Sender<Vec<f32>>,
) -> Result<()> {
    let mut mirror = Mirror { spec: &hierarchy.spec, now: sensed.try_recv()?, sensed, steps: 0 };
    let mut envs = [SubEnv::new(&mut mirror, Placement::default(), None)];
    let mut agent = PolicyAgent::new(&hierarchy, Draws::Greedy);
    agent.begin(&[Placement::default()])?;
    let max_skills = agent.max_skills();
    loop {
        let Some(mut skill) = next_skills(&mut agent, &mut envs, &mut |_| Ok(()))?.pop() else {
            return Ok(());
        };
        while !skill.is_over() {
            let action = skill.act()?.to_vec();
            ensure!(
                !action.iter().any(|value| value.is_nan()),
                "the policy's action is NaN. Check the observation's order and units"
            );
            actions.send(action)?;
            // The caller steps the robot, measures it, and polls again.
            let mut is_measured = false;
            std::future::poll_fn(|_| {
                if std::mem::replace(&mut is_measured, true) { Poll::Ready(()) } else { Poll::Pending }
            })
            .await;
            skill.step()?;
        }
        skill.record(Discount::NONE, max_skills);
    }
}

struct Mirror<'a> {
    spec: &'a Spec,
    sensed: Receiver<Sensed>,
    now: Sensed,
    steps: usize,
}

impl Environment for Mirror<'_> {
    fn spec(&self) -> &Spec {
        self.spec
    }

    fn reset(&mut self, _: Placement) -> Result<()> {
        Ok(())
    }

    fn step(&mut self, _: &[f32]) -> Result<Step> {
        self.now = self.sensed.try_recv()?;
        self.steps += 1;
        Ok(Step { end: (self.steps >= self.spec.horizon).then_some(End::TimeLimit), ..Step::default() })
    }

    fn observe(&self, observation: &mut Vec<f32>) {
        observation.extend(&self.now.observation);
    }

    fn images(&self) -> Result<Vec<u8>> {
        Ok(self.now.frame.clone())
    }

    fn instruction(&self) -> Option<String> {
        self.now.instruction.clone()
    }

    fn measure_pose(&self, pose: &mut [f32]) {
        pose.copy_from_slice(&self.now.pose);
    }
}
