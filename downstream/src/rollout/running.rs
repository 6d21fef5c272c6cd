//! Steps each environment through its skill.

use anyhow::{Context, Result};
use zpolicy_sim::{Notice, for_each_parallel};
use zpolicy_skills::KnownSteps;

use crate::episode::{Choice, Discount, SubEnv, Transition};
use crate::execution::{Controller, Played};

pub struct RunningSkill<'a, 'e> {
    env: &'a mut SubEnv<'e>,
    choice: Choice,
    controller: Box<dyn Controller + 'a>,
    action: Vec<f32>,
    known: Option<KnownSteps>,
    rewards: Vec<f32>,
    corrections: Vec<Transition>,
}

/// Environments in another process are all told their actions before any is waited for. That takes one round
/// if the actions are known, and otherwise one for each step. Our own run whole skills at their own pace.
pub fn run_skills(mut skills: Vec<RunningSkill>, discount: Discount, max_skills: usize) -> Result<()> {
    let is_remote = skills.iter().any(|skill| skill.env.environment.spec().can.whole_segments);
    while !skills.is_empty() {
        if is_remote {
            for_each_parallel(&mut skills, |_, skill| skill.in_episode(RunningSkill::plan))?;
            for RunningSkill { env, known, action, .. } in &mut skills {
                env.environment.expect(match known {
                    Some(KnownSteps { commands, has_targets }) => {
                        Notice::Steps { commands, has_targets: *has_targets }
                    }
                    None => Notice::Steps { commands: action, has_targets: false },
                });
            }
        }
        for_each_parallel(&mut skills, |_, skill| {
            let was_planned = is_remote && skill.known.is_none();
            skill.in_episode(if was_planned { RunningSkill::step } else { RunningSkill::run })?;
            if skill.is_over() {
                skill.record(discount, max_skills);
            }
            Ok(())
        })?;
        skills.retain(|skill| !skill.is_over());
    }
    Ok(())
}

impl<'a, 'e> RunningSkill<'a, 'e> {
    pub fn new(env: &'a mut SubEnv<'e>, choice: Choice, controller: Box<dyn Controller + 'a>) -> Self {
        let action = vec![0.0; env.pose.len()];
        Self { env, choice, controller, action, known: None, rewards: Vec::new(), corrections: Vec::new() }
    }

    fn in_episode(&mut self, work: fn(&mut Self) -> Result<()>) -> Result<()> {
        work(self).with_context(|| format!("in {}", self.env.episode.placement))
    }

    pub fn is_over(&self) -> bool {
        self.env.end.is_some() || self.controller.is_finished()
    }

    /// Works out all the actions, or else the next.
    fn plan(&mut self) -> Result<()> {
        self.known = self.controller.known_steps();
        if self.known.is_none() {
            self.act()?;
        }
        Ok(())
    }

    /// Works out the action that [`Self::step`] will take.
    pub fn act(&mut self) -> Result<&[f32]> {
        self.controller.act(self.env.environment, &mut self.action)?;
        Ok(&self.action)
    }

    /// Returns its segment as it was decoded, for a caller who plays that.
    pub fn decoded(&self) -> Option<&[f32]> {
        self.controller.played().map(|played| played.decoded)
    }

    /// Leaves the playing to that caller, and takes just the last two observations of the skill.
    pub fn skip(&mut self) -> Result<()> {
        [false, true].into_iter().try_for_each(|ends_skill| self.env.step(&self.action, ends_skill).map(drop))
    }

    fn run(&mut self) -> Result<()> {
        while !self.is_over() {
            self.act()?;
            self.step()?;
        }
        Ok(())
    }

    pub fn step(&mut self) -> Result<()> {
        let reward = self.env.step(&self.action, self.controller.is_finished())?;
        self.rewards.push(reward);
        if self.env.environment.is_overridden() {
            self.choice.was_overridden = true;
            self.controller.overridden_by(&self.env.environment.pose())?;
        }
        self.env.environment.lack().into_iter().try_for_each(|lack| self.controller.hold(lack))?;
        // A residual policy, if there is one, learns from single steps.
        self.corrections.extend(self.controller.take_correction().map(|step| Transition { reward, ..step }));
        Ok(())
    }

    pub fn record(&mut self, discount: Discount, max_skills: usize) {
        let Self { env, choice, controller, rewards, corrections, .. } = self;
        choice.tail = Vec::new();
        if let Some(Played { performed, held, .. }) = controller.played() {
            // Critics judge what the robot did, which a limit, a delay or a person may have changed.
            choice.segment.iter_mut().zip(performed).for_each(|(value, done)| *value = *done);
            choice.held = held.map(str::to_owned);
        }
        let cost = env.environment.spec().skill_cost;
        let segment = Transition {
            observation: std::mem::take(&mut env.episode.last),
            choice: std::mem::take(choice),
            steps: rewards.len(),
            reward: discount.sum_rewards(cost, rewards, env.ends_in_success()),
            undiscounted_reward: Discount::NONE.sum_rewards(cost, rewards, false),
            corrections: std::mem::take(corrections),
            bonus: 0.0,
        };
        env.add_segment(segment, max_skills);
    }
}
