//! One episode of a game, which can be left and taken up again.

use anyhow::{Context, Result};
use zpolicy_downstream::{Start, Trace};
use zpolicy_sim::{End, Environment, Placement, Snapshot, Step, Task};

pub struct Episode {
    pub placement: Placement,
    pub trace: Trace,
    /// These are the states before and after the latest step, and the observation after it.
    pub states: [Snapshot; 2],
    pub observation: Vec<f32>,
    pub latest: Step,
    /// This says why it can take no more steps.
    pub ending: Option<String>,
    /// The user has acted in it, or once kept it. What a policy did alone can be had again.
    pub is_users: bool,
    /// It is among the recording's episodes.
    pub is_kept: bool,
    start: Snapshot,
}

impl Episode {
    pub fn start(environment: &mut dyn Environment, placement: Placement) -> Result<Self> {
        environment.reset(placement)?;
        let start = environment.snapshot().context("the task has no snapshots")?;
        let mut observation = Vec::new();
        environment.observe(&mut observation);
        Ok(Self {
            placement,
            trace: Trace::new(Start::State(start.clone()), environment.instruction()),
            states: [start.clone(), start.clone()],
            observation,
            latest: Step::default(),
            ending: None,
            is_users: false,
            is_kept: false,
            start,
        })
    }

    /// Returns an environment in its latest state. It repeats the actions, as a replay of the recording will.
    pub fn resume(&self, task: &Task) -> Result<Box<dyn Environment>> {
        let mut environment = task.environment()?;
        environment.restore(&self.start)?;
        for action in self.trace.actions.chunks(task.spec().actions.len()) {
            environment.step(action)?;
        }
        Ok(environment)
    }

    /// A step that fails leaves the record as it was.
    pub fn step(&mut self, task: &Task, environment: &mut dyn Environment, action: &[f32]) -> Result<()> {
        self.latest = self.trace.step(environment, action, &mut vec![0.0; action.len()])?;
        self.ending = self.latest.end.map(|end| match end {
            End::TimeLimit => format!("it has reached the limit of {} steps", self.steps()),
            End::Terminal if self.latest.success => "it has succeeded".to_owned(),
            End::Terminal => task
                .failure_in_words()
                .map_or("it has failed".to_owned(), |why| format!("it fails when {why}")),
        });
        self.observation.clear();
        environment.observe(&mut self.observation);
        self.states.swap(0, 1);
        self.states[1] = environment.snapshot().context("the task has no snapshots")?;
        Ok(())
    }

    /// The page counts episodes from 1.
    pub fn number(&self) -> u64 {
        self.placement.episode + 1
    }

    pub fn steps(&self) -> usize {
        self.trace.rewards.len()
    }

    /// Returns `None` if the task has no notion of success.
    pub fn success(&self) -> Option<bool> {
        (!self.latest.is_unjudged).then_some(self.latest.success)
    }
}
