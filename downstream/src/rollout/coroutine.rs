//! The steps of the one rollout loop as a coroutine, for a caller who steps the robot. So a policy acts just as in
//! evaluation, on the caller's thread.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{self, Poll, Waker};

use anyhow::{Result, ensure};
use zpolicy_sim::Placement;

use super::method::next_skills;
use super::mirror::{Mirror, NOT_A_NUMBER, Sensed, forget_last_skill};
use crate::agents::{Agent, Draws, Hierarchy, PolicyAgent};
use crate::episode::{Discount, SubEnv};

/// Each poll takes one of the senses, and gives one action or ends the episode.
pub struct Coroutine {
    episode: Pin<Box<dyn Future<Output = Result<()>> + Send>>,
    senses: Sender<Sensed>,
    actions: Receiver<Vec<f32>>,
}

impl Coroutine {
    pub fn new(hierarchy: &Arc<Hierarchy>, max_skills: usize) -> Self {
        let (senses, sensed) = channel();
        let (acted, actions) = channel();
        Self { episode: Box::pin(episode(hierarchy.clone(), sensed, acted, max_skills)), senses, actions }
    }

    /// Returns an action within ±1, or `None` as the episode ends. It must not be asked again after that or an error.
    pub fn act(&mut self, sensed: Sensed) -> Result<Option<Vec<f32>>> {
        self.senses.send(sensed)?;
        match self.episode.as_mut().poll(&mut task::Context::from_waker(Waker::noop())) {
            Poll::Ready(end) => end.map(|()| None),
            Poll::Pending => Ok(Some(self.actions.try_recv()?)),
        }
    }
}

/// Returns to the caller until the next poll.
pub(super) fn pause() -> impl Future<Output = ()> {
    let mut has_paused = false;
    std::future::poll_fn(move |_| {
        if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending }
    })
}

async fn episode(
    hierarchy: Arc<Hierarchy>,
    sensed: Receiver<Sensed>,
    actions: Sender<Vec<f32>>,
    max_skills: usize,
) -> Result<()> {
    let mut mirror = Mirror::new(&hierarchy.spec, sensed)?;
    let mut envs = [SubEnv::new(&mut mirror, Placement::default(), None)];
    let mut agent = PolicyAgent::new(&hierarchy, Draws::Greedy);
    agent.begin(&[Placement::default()])?;
    loop {
        let Some(mut skill) = next_skills(&mut agent, &mut envs, &mut |_| Ok(()))?.pop() else {
            return Ok(());
        };
        while !skill.is_over() {
            let action = skill.act()?.to_vec();
            ensure!(!action.iter().any(|value| value.is_nan()), NOT_A_NUMBER);
            actions.send(action)?;
            // The caller steps the robot, measures it, and polls again.
            pause().await;
            skill.step()?;
        }
        skill.record(Discount::NONE, max_skills);
        drop(skill);
        forget_last_skill(&mut envs[0]);
    }
}
