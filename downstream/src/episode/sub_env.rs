//! One environment of a batch, with the record of its episode so far.

use std::time::Instant;

use anyhow::Result;
use zpolicy_sim::{End, Environment, Notice, Placement, Snapshot};

use super::{Ending, Episode, Observation, Start, Trace, Transition};

pub struct SubEnv<'a> {
    /// An agent may read it, and must not step it.
    pub environment: &'a mut dyn Environment,
    /// The episode so far. Its `last` observation is the current one.
    pub episode: Episode,
    /// The robot's measured pose, in the order of the actions.
    pub pose: Vec<f32>,
    /// The observation's vector one control step ago, or nothing before the first skill.
    pub previous: Observation,
    /// Whether that has its images too, which take time to draw.
    pub(crate) keeps_previous_frame: bool,
    pub is_done: bool,
    /// How the environment ended the episode, if it has.
    pub(crate) end: Option<End>,
    deadline: Option<Instant>,
    is_observed: bool,
}

impl<'a> SubEnv<'a> {
    pub(crate) fn new(
        environment: &'a mut dyn Environment,
        placement: Placement,
        deadline: Option<Instant>,
    ) -> Self {
        let mut env = Self { deadline, ..Self::idle(environment) };
        env.begin(placement);
        env
    }

    /// It has no episode until [`Self::begin`].
    pub(crate) fn idle(environment: &'a mut dyn Environment) -> Self {
        let pose = vec![0.0; environment.spec().actions.len()];
        Self {
            environment,
            episode: Episode::default(),
            pose,
            previous: Observation::default(),
            keeps_previous_frame: false,
            is_done: true,
            end: None,
            deadline: None,
            is_observed: false,
        }
    }

    /// Forgets its episode, and readies the environment for [`Self::reset`].
    pub(crate) fn begin(&mut self, placement: Placement) {
        self.environment.expect(Notice::Reset(placement));
        self.episode = Episode { placement, ..Episode::default() };
        self.previous = Observation::default();
        self.is_done = false;
        self.end = None;
        self.is_observed = false;
    }

    pub(crate) fn reset(&mut self, start: Option<&Snapshot>, traced: bool) -> Result<()> {
        self.environment.reset(self.episode.placement)?;
        start.into_iter().try_for_each(|snapshot| self.environment.restore(snapshot))?;
        if traced {
            let seed = Start::Seed(self.episode.placement.seed());
            let start = self.environment.snapshot().map_or(seed, Start::State);
            self.episode.trace = Some(Trace::new(start, self.environment.instruction()));
        }
        Ok(())
    }

    /// Reads the observation and the pose, unless no skill has run since they were read.
    pub(crate) fn observe(&mut self) -> Result<()> {
        let observation = &mut self.episode.last;
        if !std::mem::replace(&mut self.is_observed, true) {
            let spec = self.environment.spec();
            observation.vector.reserve(spec.observation_size());
            self.environment.observe(&mut observation.vector);
            if !spec.images.is_empty() {
                observation.images = self.environment.images()?;
            }
            observation.tokens = spec.tokens_of(self.environment)?;
            self.environment.measure_pose(&mut self.pose);
        }
        Ok(())
    }

    /// Takes one control step, and returns its reward.
    pub(crate) fn step(&mut self, action: &[f32], ends_skill: bool) -> Result<f32> {
        if ends_skill {
            self.previous.vector.clear();
            self.environment.observe(&mut self.previous.vector);
            if self.keeps_previous_frame {
                self.previous.images = self.environment.images()?;
            }
        }
        let Self { environment, episode, pose, .. } = self;
        let step = match &mut episode.trace {
            Some(trace) => trace.step(*environment, action, pose)?,
            None => environment.step(action)?,
        };
        episode.score = step.score;
        episode.success = step.success;
        episode.is_unjudged = step.is_unjudged;
        self.end = step.end;
        Ok(step.reward)
    }

    pub(crate) fn ends_in_success(&self) -> bool {
        self.end == Some(End::Terminal) && self.episode.success
    }

    /// Records a skill that has run, and ends the episode if that was its last.
    pub(crate) fn add_segment(&mut self, segment: Transition, max_skills: usize) {
        let episode = &mut self.episode;
        let stops = segment.choice.stop;
        episode.segments.push(segment);
        self.is_observed = false;
        let is_late = self.deadline.is_some_and(|deadline| Instant::now() > deadline)
            && 4 * episode.steps() >= self.environment.spec().horizon;
        episode.ending = match self.end {
            Some(End::Terminal) => Ending::Terminal,
            _ if stops => Ending::Stopped,
            Some(End::TimeLimit) => Ending::TimeLimit,
            None if episode.segments.len() >= max_skills => Ending::SkillLimit,
            None if is_late => Ending::TimeLimit,
            None => return,
        };
        episode.info = self.environment.info();
        self.is_done = true;
    }
}
