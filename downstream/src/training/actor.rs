//! Whoever collects episodes of training: the trainer itself, another rank, or an asynchronous thread.

use std::ops::Range;

use anyhow::Result;
use zpolicy_kernels::{State, Stream};
use zpolicy_sim::{Diverged, Placement, Split};
use zpolicy_skills::Skills;

use super::Setup;
use super::curriculum::Curriculum;
use crate::agents::{Draws, Hierarchy, PolicyAgent, Reward, Rewarding};
use crate::distributed::ProcessGroup;
use crate::episode::{Batch, Counters, SubEnv};
use crate::exploration::Explorer;
use crate::python::Raised;
use crate::rollout::{Rollouts, method};
use crate::update::{KlTarget, Learner, UpdateContext};

pub struct Actor {
    pub setup: Setup,
    pub hierarchy: Hierarchy,
    pub learner: Box<dyn Learner>,
    pub rollouts: Rollouts,
    pub(super) reward: Option<Reward>,
    pub(super) curriculum: Curriculum,
    pub(super) counters: Counters,
}

/// Says where an update failed. Any cause but an exception in the user's code is a divergence.
pub(super) fn in_update(error: anyhow::Error, update: u64) -> anyhow::Error {
    match error.is::<Raised>() {
        true => error.context(format!("in update {update}")),
        false => error.context(Diverged(format!("training diverged in update {update}"))),
    }
}

impl Actor {
    pub(super) fn new(setup: Setup, skills: Skills) -> Result<Self> {
        let Setup { task, policy, learner, seed, .. } = &setup;
        let mut rollouts = Rollouts::new(task);
        rollouts.discount = learner.discount_inside(&skills);
        let mut hierarchy =
            Hierarchy::new(task.spec(), || Ok(task.clone()), skills, &setup.skills, policy, *seed)?;
        hierarchy.wants_prior |= learner.kl_target == KlTarget::Prior || learner.reward.is_some();
        if learner.curiosity > 0.0 {
            hierarchy.explorer = Some(Explorer::new(&hierarchy.policy, *seed)?);
        }
        learner.equip(&mut hierarchy, *seed)?;
        learner.set_exploration(&mut hierarchy, Counters::default());
        Ok(Self {
            learner: setup.build_learner(learner, &hierarchy.policy, Some(&hierarchy))?,
            reward: learner.open_reward(&hierarchy, *seed)?,
            curriculum: Curriculum::new(learner.demo_starts, *seed),
            counters: Counters::default(),
            setup,
            hierarchy,
            rollouts,
        })
    }

    pub(super) fn set_counters(&mut self, counters: Counters) {
        self.counters = counters;
        self.setup.learner.set_exploration(&mut self.hierarchy, counters);
    }

    /// Saves all that acting depends on.
    pub(super) fn save(&self) -> Result<State> {
        let mut state = self.hierarchy.save()?;
        state.nest("curriculum", self.curriculum.save()?);
        self.reward.iter().try_for_each(|reward| reward.object.save_as("reward", &mut state))?;
        Ok(state)
    }

    pub(super) fn load(&mut self, state: &State, counters: Counters) -> Result<()> {
        self.set_counters(counters);
        self.curriculum.load(&state.part("curriculum"))?;
        self.reward.iter().try_for_each(|reward| reward.object.load_from("reward", state))?;
        self.hierarchy.load(state)
    }

    /// Runs the training episodes that have these numbers. If it `learns`, it keeps to `learner.update_every`.
    pub(super) fn play(&mut self, numbers: Range<u64>, learns: bool) -> Result<Batch> {
        let Self { setup, hierarchy, learner, rollouts, reward, curriculum, counters } = self;
        let split = Split::Train { seed: setup.seed };
        let placements = Vec::from_iter(numbers.map(|episode| Placement { split, episode }));
        let starts = placements.iter().map(|&placement| curriculum.start(&setup.task, placement));
        let starts = starts.collect::<Result<Vec<_>>>()?;

        let batch = Batch { version: counters.updates, episodes: Vec::new() };
        let mut agent = PolicyAgent::new(hierarchy, Draws::Sampled { seed: setup.seed });
        if let Some(steps @ 1..) = setup.learner.patience {
            agent.patience = steps.div_ceil(setup.skills.min_length.unwrap_or(setup.skills.stride()));
        }
        let context = setup.context(hierarchy, &batch, *counters, ProcessGroup::alone());
        agent.wrappers.extend(learner.wrapper(&context)?);
        if let Some(reward) = reward {
            let stream = Stream::new(setup.seed, "rewarding", counters.updates);
            let normaliser = hierarchy.policy.normaliser();
            agent.wrappers.push(Box::new(Rewarding { reward, normaliser, stream, paid: Vec::new() }));
        }
        let mut updates = 0;
        let mut between_skills = |envs: &[SubEnv]| {
            let Some(replay) = learner.replay().filter(|_| learns) else { return Ok(()) };
            let Some(period) = replay.config.update_every else { return Ok(()) };
            let begun = envs.iter().map(|env| &env.episode);
            let due = (begun.clone().map(|episode| episode.steps()).sum::<usize>() / period) as u64;
            if updates < due {
                replay.running = begun.collect();
            }
            while updates < due {
                updates += 1;
                // Each gets random streams of its own, under a version that no batch will have.
                let batch = &Batch { version: counters.updates + (updates << 40), episodes: Vec::new() };
                method::update(&mut **learner, &UpdateContext { batch, ..context }, None)
                    .map_err(|error| in_update(error, counters.updates + 1))?;
            }
            Ok(())
        };
        let starts = Vec::from_iter(starts.iter().map(Option::as_ref));
        let episodes = rollouts.run_from(&starts, &mut agent, &placements, &mut between_skills)?;
        learner.replay().into_iter().for_each(|replay| replay.running = Default::default());
        Ok(Batch { episodes, ..batch })
    }
}
