//! A trained policy for a caller who steps the robot. The one rollout loop runs on a thread of its
//! own, over an environment that mirrors what the caller measures. So it acts just as in evaluation.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use zpolicy_sim::{ActionColumn, End, Environment, Placement, Spec, Split, Step};

use super::Trainer;
use crate::agents::Draws;
use crate::rollout::Rollouts;

#[derive(Default)]
struct Sensed {
    observation: Vec<f32>,
    pose: Vec<f32>,
    frame: Vec<u8>,
    instruction: Option<String>,
    begins_episode: bool,
}

type Reply = Result<Option<Vec<f32>>>;

pub struct RemoteControl {
    /// It describes what the caller measures, before any frozen encoder.
    pub spec: Spec,
    instruction: Option<String>,
    senses: Sender<Sensed>,
    replies: Receiver<Reply>,
    /// It is in the simulator's own form, and empty before an episode's first step.
    latest_action: Vec<f32>,
    has_ended: bool,
}

impl RemoteControl {
    /// `load` runs on the policy's thread, which ends when this is dropped.
    pub fn start(load: impl FnOnce() -> Result<Trainer> + Send + 'static) -> Result<Self> {
        let (senses, sensed) = channel();
        let (reply, replies) = channel();
        let (ready, loaded) = channel();
        std::thread::spawn(move || match load() {
            Ok(trainer) => {
                let _ = ready.send(Ok(trainer.task().spec().clone()));
                serve(&trainer, sensed, reply);
            }
            Err(error) => _ = ready.send(Err(error)),
        });
        let spec: Spec = loaded.recv()??;
        ensure!(
            spec.tokens.len() == usize::from(spec.instructions.is_some()),
            "{} observes tokens of its own, which a policy that is stepped from outside does not take",
            spec.name
        );
        Ok(Self {
            instruction: spec.given_instruction(),
            spec,
            senses,
            replies,
            latest_action: Vec::new(),
            has_ended: false,
        })
    }

    /// The policy reads this sentence from its next skill on.
    pub fn instruct(&mut self, sentence: &str) -> Result<()> {
        let known = self.spec.instructions.as_ref().context("the policy was trained without instructions")?;
        known.tokens(sentence).with_context(|| format!("the instruction {sentence:?}"))?;
        self.instruction = Some(sentence.to_owned());
        Ok(())
    }

    pub fn reset(&mut self) {
        (self.latest_action, self.has_ended) = Default::default();
    }

    /// `pose` may be empty if every action is direct, or is for a joint whose position is observed. `frame` holds
    /// the images end to end. The action is in the simulator's own form.
    pub fn act(&mut self, observation: &[f32], pose: &[f32], frame: Vec<u8>) -> Reply {
        ensure!(
            self.instruction.is_some() || self.spec.instructions.is_none(),
            "the policy follows an instruction. Call instruct first, or set task.instruction"
        );
        let size = self.spec.observation_size();
        let actions = &self.spec.actions;
        ensure!(
            observation.len() == size,
            "the observation has {} numbers, and the policy takes {size}",
            observation.len()
        );
        let observed = |action: &ActionColumn| self.spec.position_column(&action.name);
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
        if self.has_ended {
            return Ok(None);
        }
        let resting = || self.spec.own_action(&vec![0.0; actions.len()]);
        let latest = self.spec.pose_of(&if self.latest_action.is_empty() {
            resting()
        } else {
            self.latest_action.clone()
        });
        let measured = |index: usize| match actions[index].actuation {
            direct if direct.is_direct() => latest[index],
            _ if pose.is_empty() => observed(&actions[index]).map_or(0.0, |column| observation[column]),
            _ => pose[index],
        };
        let pose = (0..actions.len()).map(measured).collect();
        let begins_episode = self.latest_action.is_empty();
        let _ = self.senses.send(Sensed {
            observation: observation.to_vec(),
            pose,
            frame,
            instruction: self.instruction.clone(),
            begins_episode,
        });
        let reply = self.replies.recv().context("the policy has stopped")?;
        self.has_ended = !matches!(reply, Ok(Some(_)));
        let Some(action) = reply? else { return Ok(None) };
        self.latest_action = self.spec.own_action(&action);
        Ok(Some(self.latest_action.clone()))
    }
}

fn serve(trainer: &Trainer, sensed: Receiver<Sensed>, replies: Sender<Reply>) {
    let spec = trainer.task().spec().clone();
    let cut_in = Arc::new(Mutex::new(None));
    let mirror = Mirror {
        spec,
        sensed,
        replies: replies.clone(),
        cut_in: cut_in.clone(),
        now: Sensed::default(),
        steps: 0,
    };
    let mut rollouts = Rollouts::over(trainer.task(), Box::new(mirror));
    loop {
        let placement = Placement { split: Split::Val, episode: 0 };
        let ran =
            trainer.agent(Draws::Greedy, false).and_then(|mut agent| rollouts.run(&mut agent, &[placement]));
        let was_reset = cut_in.lock().unwrap_or_else(PoisonError::into_inner).is_some();
        if ran.as_ref().is_err_and(anyhow::Error::is::<std::sync::mpsc::RecvError>) {
            return;
        }
        if !was_reset {
            let _ = replies.send(ran.map(|_| None));
        }
    }
}

struct Mirror {
    spec: Spec,
    sensed: Receiver<Sensed>,
    replies: Sender<Reply>,
    /// The start of a new episode that came in the middle of one.
    cut_in: Arc<Mutex<Option<Sensed>>>,
    now: Sensed,
    steps: usize,
}

impl Environment for Mirror {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn reset(&mut self, _: Placement) -> Result<()> {
        let waiting = self.cut_in.lock().unwrap_or_else(PoisonError::into_inner).take();
        (self.now, self.steps) = (waiting.map_or_else(|| self.sensed.recv(), Ok)?, 0);
        Ok(())
    }

    fn step(&mut self, action: &[f32]) -> Result<Step> {
        if action.iter().any(|value| value.is_nan()) {
            bail!("the policy's action is NaN. Check the observation's order and units");
        }
        let _ = self.replies.send(Ok(Some(action.to_vec())));
        let next = self.sensed.recv()?;
        self.steps += 1;
        let end = if next.begins_episode {
            *self.cut_in.lock().unwrap_or_else(PoisonError::into_inner) = Some(next);
            Some(End::Terminal)
        } else {
            self.now = next;
            (self.steps >= self.spec.horizon).then_some(End::TimeLimit)
        };
        Ok(Step { end, ..Step::default() })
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
