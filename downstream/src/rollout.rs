//! The one rollout loop. Episodes advance together a skill at a time: the agent chooses for all of
//! them at once, and then each skill runs on a physics thread.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use zpolicy_sim::{End, Environment, Notice, Placement, Snapshot, Task, for_each_parallel};

use crate::agents::{Agent, Skill};
use crate::episode::{Ending, Episode, Segment, Situation, Trace};
use crate::learners::Discount;

/// Wall-clock time by stage, summed over all calls.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeSpent {
    pub resetting: Duration,
    pub choosing: Duration,
    pub stepping: Duration,
    pub learning: Duration,
}

/// Environments, kept from one batch to the next.
pub struct Rollouts {
    task: Arc<Task>,
    environments: Vec<Box<dyn Environment>>,
    /// Whether episodes keep their [`Trace`].
    pub traced: bool,
    /// For the rewards inside a skill.
    pub discount: Discount,
    pub time: TimeSpent,
    /// Past this moment, episodes end as at a time limit, once a quarter of their horizon has run.
    pub deadline: Option<Instant>,
}

impl Rollouts {
    pub fn new(task: &Arc<Task>) -> Self {
        Self {
            task: task.clone(),
            environments: Vec::new(),
            traced: false,
            discount: Discount::NONE,
            time: TimeSpent::default(),
            deadline: None,
        }
    }

    /// With an environment that stands in for the task's own.
    pub fn over(task: &Arc<Task>, environment: Box<dyn Environment>) -> Self {
        Self { environments: vec![environment], ..Self::new(task) }
    }

    /// Episodes that a long list runs side by side. It is fixed, since a matrix product may round
    /// differently in a batch of another size. Another simulator's environments may be large.
    pub fn side_by_side(&self) -> usize {
        if self.task.is_outside() { 16 } else { 50 }
    }

    /// One episode for each placement, in their order.
    pub fn run(&mut self, agent: &mut dyn Agent, placements: &[Placement]) -> Result<Vec<Episode>> {
        self.run_from(&[], agent, placements)
    }

    /// An episode that has a state in `starts` goes on from that, under its placement's rules.
    pub fn run_from(
        &mut self,
        starts: &[Option<&Snapshot>],
        agent: &mut dyn Agent,
        placements: &[Placement],
    ) -> Result<Vec<Episode>> {
        if self.traced || starts.iter().any(Option::is_some) {
            self.task.check_has_model()?;
        }
        while self.environments.len() < placements.len() {
            self.environments.push(self.task.environment()?);
        }
        let mut clock = Instant::now();
        let mut lap = || {
            let previous = std::mem::replace(&mut clock, Instant::now());
            clock - previous
        };
        let lanes = self.environments.iter_mut().zip(placements);
        let mut lanes: Vec<_> =
            lanes.map(|(environment, &placement)| Lane::new(&mut **environment, placement)).collect();
        lanes.iter_mut().for_each(|lane| lane.environment.expect(Notice::Reset(lane.episode.placement)));
        for_each_parallel(&mut lanes, |index, lane| {
            lane.reset(starts.get(index).copied().flatten(), self.traced)
        })?;
        agent.begin(placements)?;
        self.time.resetting += lap();

        let max_skills = agent.max_skills();
        loop {
            agent.perceive(&mut lanes)?;
            if !lanes.iter().any(|lane| lane.is_open) {
                break;
            }
            let skills = agent.choose(&mut lanes)?;
            let mut running: Vec<_> = lanes.iter_mut().zip(skills).filter(|(lane, _)| lane.is_open).collect();
            for (lane, skill) in running.iter_mut().filter(|_| self.task.is_outside()) {
                if let Some(actions) = skill.controller.known_actions() {
                    lane.environment.expect(Notice::Steps(&actions));
                }
            }
            self.time.choosing += lap();

            for_each_parallel(&mut running, |_, (lane, skill)| {
                lane.perform(skill, max_skills, self.discount)
                    .with_context(|| format!("in {}", lane.episode.placement))
            })?;
            self.time.stepping += lap();
            if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
                let may_end =
                    |lane: &&mut Lane| lane.is_open && 4 * lane.episode.steps() >= self.task.spec().horizon;
                for lane in lanes.iter_mut().filter(may_end) {
                    (lane.episode.ending, lane.is_open) = (Ending::TimeLimit, false);
                }
            }
        }
        Ok(lanes.into_iter().map(|lane| lane.episode).collect())
    }
}

/// An environment and its episode so far.
pub struct Lane<'a> {
    /// An agent may read it, and must not step it.
    pub environment: &'a mut dyn Environment,
    /// Its `last` situation is the present one.
    pub episode: Episode,
    /// As measured now.
    pub pose: Vec<f32>,
    pub is_open: bool,
}

impl<'a> Lane<'a> {
    fn new(environment: &'a mut dyn Environment, placement: Placement) -> Self {
        let pose = vec![0.0; environment.spec().actions.len()];
        Self { environment, episode: Episode::new(placement), pose, is_open: true }
    }

    fn reset(&mut self, start: Option<&Snapshot>, traced: bool) -> Result<()> {
        self.environment.reset(self.episode.placement)?;
        start.into_iter().try_for_each(|snapshot| self.environment.restore(snapshot))?;
        self.environment.observe(&mut self.episode.last.observation);
        self.environment.measure_pose(&mut self.pose);
        if traced {
            let start = self.environment.snapshot().context("this environment cannot be recorded")?;
            let (actions, poses, observations, rewards) = Default::default();
            self.episode.trace = Some(Trace { start, actions, poses, observations, rewards });
        }
        Ok(())
    }

    fn perform(
        &mut self,
        Skill { choice, controller }: &mut Skill,
        max_skills: usize,
        discount: Discount,
    ) -> Result<()> {
        let Self { environment, episode, pose, .. } = self;
        let (mut action, mut end, mut corrections) = (vec![0.0; pose.len()], None, Vec::new());
        let (mut rewards, cost) = (Vec::new(), environment.spec().skill_cost);
        while end.is_none() && !controller.is_finished() {
            controller.act(*environment, &mut action)?;
            if let Some(trace) = &mut episode.trace {
                environment.measure_pose(pose);
                environment.observe(&mut trace.observations);
                trace.poses.extend(&*pose);
                trace.actions.extend(action.iter().map(|value| value.clamp(-1.0, 1.0)));
            }
            let step = environment.step(&action)?;
            episode.trace.iter_mut().for_each(|trace| trace.rewards.push(step.reward));
            episode.score = step.score;
            corrections
                .extend(controller.take_correction().map(|made| Segment { reward: step.reward, ..made }));
            rewards.push(step.reward);
            (episode.success, episode.is_unjudged, end) = (step.success, step.is_unjudged, step.end);
        }
        let ending = match end {
            Some(End::Terminal) => Some(Ending::Terminal),
            _ if choice.stop => Some(Ending::Stopped),
            Some(End::TimeLimit) => Some(Ending::TimeLimit),
            None => (episode.segments.len() + 1 >= max_skills).then_some(Ending::SkillLimit),
        };
        let next =
            Situation { observation: Vec::with_capacity(episode.last.observation.len()), prior: Vec::new() };
        let situation = std::mem::replace(&mut episode.last, next);
        episode.segments.push(Segment {
            situation,
            choice: std::mem::take(choice),
            steps: rewards.len(),
            reward: discount.within(cost, &rewards),
            paid: Discount::NONE.within(cost, &rewards),
            corrections,
        });
        environment.observe(&mut episode.last.observation);
        environment.measure_pose(pose);
        if let Some(ending) = ending {
            (episode.ending, episode.info, self.is_open) = (ending, environment.info(), false);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use zpolicy_sim::{Split, TaskConfig};

    use super::*;
    use crate::Playback;
    use crate::agents::Controller;
    use crate::episode::Choice;

    /// The scripted expert, cut into skills of four steps.
    struct Chopped {
        stop_on: Option<usize>,
        max_skills: usize,
        chosen: usize,
    }

    struct StepsLeft(usize);

    impl Controller for StepsLeft {
        fn is_finished(&self) -> bool {
            self.0 == 0
        }

        fn act(&mut self, environment: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
            self.0 -= 1;
            environment.expert_action(action)
        }
    }

    impl Agent for Chopped {
        fn begin(&mut self, _: &[Placement]) -> Result<()> {
            Ok(())
        }

        fn choose(&mut self, lanes: &mut [Lane]) -> Result<Vec<Skill<'_>>> {
            self.chosen += 1;
            let choice = Choice { stop: self.stop_on == Some(self.chosen), ..Choice::default() };
            Ok(lanes
                .iter()
                .map(|_| Skill { choice: choice.clone(), controller: Box::new(StepsLeft(4)) })
                .collect())
        }

        fn max_skills(&self) -> usize {
            self.max_skills
        }
    }

    fn run(end_on_success: bool, stop_on: Option<usize>, max_skills: usize) -> Vec<(Episode, Playback)> {
        let task =
            Task::new(&TaskConfig { name: "baxter-reach".into(), end_on_success, ..Default::default() })
                .unwrap();
        let mut rollouts = Rollouts::new(&task);
        (rollouts.traced, rollouts.discount) = (true, Discount { per_step: 0.5 });
        let placements: Vec<_> = (0..8).map(|episode| Placement { split: Split::Val, episode }).collect();
        let episodes = rollouts.run(&mut Chopped { stop_on, max_skills, chosen: 0 }, &placements).unwrap();
        let play = |trace: &Trace| Playback::new(&task, &trace.start, &trace.actions).unwrap();
        episodes.into_iter().map(|episode| (episode.clone(), play(&episode.trace.unwrap()))).collect()
    }

    #[test]
    fn each_kind_of_end_is_told_apart() {
        let ends = |stop_on, max_skills| {
            let (episode, _) = &run(false, stop_on, max_skills)[0];
            (episode.ending, episode.segments.len(), episode.steps())
        };
        assert_eq!(ends(Some(2), 99), (Ending::Stopped, 2, 8));
        assert_eq!(ends(None, 3), (Ending::SkillLimit, 3, 12));
        assert_eq!(ends(None, 99), (Ending::TimeLimit, 8, 30));
    }

    #[test]
    fn a_terminal_state_ends_a_segment_there_and_its_reward_is_the_sum_of_its_steps() {
        let episodes = run(true, None, 99);
        assert!(episodes.iter().any(|(episode, _)| episode.steps() % 4 != 0));
        for (episode, playback) in episodes {
            assert!(episode.ending == Ending::Terminal && episode.success);
            assert_eq!(playback.steps.iter().position(|step| step.success), Some(episode.steps() - 1));
            for (segment, steps) in episode.segments.iter().zip(playback.steps.chunks(4)) {
                assert_eq!(segment.paid, steps.iter().fold(-0.1, |sum, step| sum + step.reward));
                let discounted = steps.iter().rfold(0.0, |later, step| step.reward + 0.5 * later);
                assert!((segment.reward - (discounted - 0.1)).abs() < 1e-5);
            }
            assert!(playback.observations.ends_with(&episode.last.observation));
        }
    }
}
