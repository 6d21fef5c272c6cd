//! The steps of the one rollout loop as a coroutine, for a caller who chooses z. Each episode starts anew on its own.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{self, Poll, Waker};

use anyhow::{Context, Result, ensure};
use zpolicy_sim::{Placement, Task, for_each_parallel};
use zpolicy_skills::ActionRule;

use super::coroutine::pause;
use super::method::{begin_skills, observe};
use super::running::run_skills;
use crate::agents::{Agent, Draws, Hierarchy, PolicyAgent, choices_of};
use crate::episode::{Discount, Ending, Episode, SubEnv};
use crate::python::{Observations, Reader};

struct Order {
    /// An environment that has a placement starts an episode there, and the others run their z.
    placements: Vec<Option<Placement>>,
    z: Vec<f32>,
    keeps_episodes: bool,
}

pub struct Outcome {
    pub seen: Observations,
    /// For each environment: the reward, the control steps, success, terminated, truncated, whether it has a score, and that.
    pub rows: Vec<[f32; 7]>,
    /// The episodes that have just ended, if they are asked for.
    pub ended: Vec<Episode>,
}

pub struct Driven {
    pub reader: Reader,
    have_ended: Vec<bool>,
    /// There is none after an error.
    episodes: Option<Pin<Box<dyn Future<Output = Result<()>> + Send>>>,
    orders: Sender<Order>,
    outcomes: Receiver<Outcome>,
}

impl Driven {
    /// `discount` is that inside a skill, which only the kept episodes' rewards have.
    pub fn new(
        task: Arc<Task>,
        mut hierarchy: Hierarchy,
        rule: ActionRule,
        discount: Discount,
        count: usize,
    ) -> Result<Self> {
        let name = &task.spec().name;
        ensure!(task.can().is_simulated(), "{name} is no simulation, so it has no copies to step");
        ensure!(
            !task.can().only_lockstep,
            "the worlds of {name} can only be reset together. Set task.worlds=none"
        );
        ensure!(rule == ActionRule::Tracking, "this needs skills.actions=tracking");
        hierarchy.wants_prior = true;
        let reader = hierarchy.reader()?;
        let (orders, ordered) = channel();
        let (told, outcomes) = channel();
        let episodes = Box::pin(episodes(task, hierarchy, discount, ordered, told));
        Ok(Self { reader, have_ended: vec![true; count], episodes: Some(episodes), orders, outcomes })
    }

    /// `z` is [environments × latent]. An episode that has ended needs a placement, as all do at first.
    pub fn advance(
        &mut self,
        placements: Vec<Option<Placement>>,
        z: Vec<f32>,
        keeps_episodes: bool,
    ) -> Result<Outcome> {
        ensure!(
            placements.len() == self.have_ended.len()
                && z.len() == placements.len() * self.reader.latent.size(),
            "each environment needs one seed or None, and one z"
        );
        ensure!(
            placements
                .iter()
                .zip(&self.have_ended)
                .all(|(placement, &has_ended)| placement.is_some() || !has_ended),
            "no episode is running, so call reset before step"
        );
        let mut episodes = self.episodes.take().context("the environments have failed. Make new ones")?;
        self.orders.send(Order { placements, z, keeps_episodes }).ok();
        if let Poll::Ready(end) = episodes.as_mut().poll(&mut task::Context::from_waker(Waker::noop())) {
            end?;
        }
        self.episodes = Some(episodes);
        let outcome = self.outcomes.try_recv()?;
        self.have_ended = outcome
            .rows
            .iter()
            .map(|[_, _, _, terminated, truncated, ..]| terminated + truncated > 0.0)
            .collect();
        Ok(outcome)
    }
}

async fn episodes(
    task: Arc<Task>,
    hierarchy: Hierarchy,
    discount: Discount,
    orders: Receiver<Order>,
    outcomes: Sender<Outcome>,
) -> Result<()> {
    let reader = hierarchy.reader()?;
    let mut order = orders.try_recv()?;
    let first = Vec::from_iter(order.placements.iter().flatten().copied());
    let mut environments = first.iter().map(|_| task.environment()).collect::<Result<Vec<_>>>()?;
    let mut envs = Vec::from_iter(environments.iter_mut().map(|own| SubEnv::idle(&mut **own)));
    let mut agent = PolicyAgent::new(&hierarchy, Draws::Prior);
    agent.wrappers.clear();
    agent.begin(&first)?;
    let max_skills = agent.max_skills();
    loop {
        let Order { placements, z, keeps_episodes } = order;
        for (env, placement) in envs.iter_mut().zip(&placements) {
            env.is_done = placement.is_some();
        }
        if placements.iter().any(Option::is_none) {
            let skills = begin_skills(&mut agent, &mut envs, choices_of(&z, reader.latent))?;
            run_skills(skills, discount, max_skills)?;
        }
        if placements.iter().any(Option::is_some) {
            for (index, (env, placement)) in envs.iter_mut().zip(&placements).enumerate() {
                if let Some(placement) = *placement {
                    env.begin(placement);
                    agent.restart(index);
                }
            }
            let reset =
                |index: usize, env: &mut SubEnv| placements[index].map_or(Ok(()), |_| env.reset(None, false));
            for_each_parallel(&mut envs, reset)?;
        }
        observe(&mut agent, &mut envs)?;

        let seen = envs.iter().map(|env| (env.episode.segments.len(), &env.episode.last));
        let ended = envs.iter().filter(|env| env.is_done && keeps_episodes);
        let outcome = Outcome {
            seen: reader.observations(seen, hierarchy.policy.normaliser()),
            rows: envs.iter().map(row).collect(),
            ended: ended.map(|env| env.episode.clone()).collect(),
        };
        outcomes.send(outcome).ok();
        pause().await;
        order = orders.try_recv()?;
    }
}

fn row(SubEnv { episode, is_done, .. }: &SubEnv) -> [f32; 7] {
    let last = episode.segments.last();
    let is_terminal = episode.ending == Ending::Terminal;
    [
        last.map_or(0.0, |skill| skill.undiscounted_reward),
        last.map_or(0.0, |skill| skill.steps as f32),
        episode.success.into(),
        (*is_done && is_terminal).into(),
        (*is_done && !is_terminal).into(),
        episode.score.is_some().into(),
        episode.score.unwrap_or_default(),
    ]
}
