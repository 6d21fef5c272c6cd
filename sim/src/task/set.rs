//! Several tasks as one. They share their actions, and the observation has the columns of all, with a one-hot task.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use itertools::{Itertools, chain};

use super::{Origin, Task};
use crate::config::TaskConfig;
use crate::environment::{
    Capabilities, Environment, Members, Notice, ObservationGroup, Placement, Spec, Split, Step,
};

struct Member {
    task: Arc<Task>,
    /// Each of its columns has this place in the whole vector.
    columns: Vec<usize>,
}

impl Task {
    /// `self` is the task of `task.name`, and the set's first member.
    pub(super) fn with_others(self) -> Result<Self> {
        let config = &self.config;
        let spell = |name: &String| anyhow::Ok(Origin::of(name)?.name());
        let set = chain!([&config.name], &config.set).map(spell).try_collect().context("task.set")?;
        let held_out = config.held_out.iter().map(spell).try_collect().context("task.held_out")?;
        let mut members = Members::new(set, held_out, config)?;
        ensure!(config.worlds.is_none(), "a set of tasks cannot run as task.worlds. Leave one out");
        let tasks = each_alone(&members.names, config)?;
        members.names = labels(&members.names)?;

        let all = |can: fn(Capabilities) -> bool| tasks.iter().all(|task| can(task.can()));
        let can = Capabilities {
            render: all(|can| can.render),
            expert: all(|can| can.expert),
            fast_physics: all(|can| can.fast_physics),
            longer_horizon: all(|can| can.longer_horizon),
            whole_segments: !all(|can| !can.whole_segments),
            ..Capabilities::default()
        };
        // One member that has no true state leaves the set with none.
        let states = tasks.iter().map(|task| task.spec.true_state).collect_vec();
        let true_state = states.iter().copied().max().filter(|_| !states.contains(&0)).unwrap_or(0);
        let mut spec = Spec { can, true_state, horizon: 0, goal_test: None, ..self.spec().clone() };
        for task in &tasks {
            let other = task.spec();
            spec.software.extend(other.software.clone());
            let differences = [
                (
                    "actions, whose names, order and limits must match",
                    other.actions != spec.actions
                        || other.integer_actions != spec.integer_actions
                        || other.choices != spec.choices
                        || other.first_choices != spec.first_choices,
                ),
                ("control rates", other.rate_hz != spec.rate_hz),
                ("cameras", other.images != spec.images),
                (
                    "words, which task.vocabulary could fix",
                    other.tokens != spec.tokens || other.instructions != spec.instructions,
                ),
            ];
            let key = if config.held_out.contains(&task.config.name) { "task.held_out" } else { "task.set" };
            for (what, differs) in differences {
                ensure!(
                    !differs,
                    "{} and {} differ in their {what}. Remove the second from {key}",
                    spec.name,
                    other.name
                );
            }
            spec.horizon = spec.horizon.max(other.horizon);
            for group in &other.observations {
                match spec.observations.iter_mut().find(|known| known.name == group.name) {
                    Some(known) => known.columns.extend(
                        group
                            .columns
                            .iter()
                            .filter(|name| !known.columns.contains(name))
                            .cloned()
                            .collect_vec(),
                    ),
                    None => spec.observations.push(group.clone()),
                }
            }
        }
        spec.observations.push(ObservationGroup::new("task", &members.names));
        let member = |task: Arc<Task>| {
            let place = |name| spec.observation_names().position(|known| known == name);
            Member { columns: task.spec.observation_names().filter_map(place).collect(), task }
        };
        let own: Arc<[Member]> = tasks.into_iter().map(member).collect();
        let spec = Arc::new(Spec { members, ..spec });
        let set = Self::of(config, spec.clone(), move || {
            let idle = own.iter().map(|_| None).collect();
            let current = own[0].task.environment()?;
            Ok(Box::new(OneOf { spec: spec.clone(), members: own.clone(), number: 0, current, idle }))
        });
        Ok(Self { with_hands: self.with_hands, ..set })
    }
}

/// `task.horizon` is that of the longest, and the others keep their share of it.
fn each_alone(names: &[String], config: &TaskConfig) -> Result<Vec<Arc<Task>>> {
    let alone = |name: &String, horizon| {
        Task::new(&TaskConfig { name: name.clone(), horizon, ..config.without_set() })
    };
    let usual: Vec<_> = names.iter().map(|name| alone(name, None)).try_collect()?;
    let longest = usual.iter().map(|task| task.spec.horizon).max().unwrap_or(1);
    let Some(wanted) = config.horizon.filter(|&wanted| wanted != longest) else { return Ok(usual) };
    let scaled =
        |(name, task): (_, Arc<Task>)| alone(name, Some((task.spec.horizon * wanted).div_ceil(longest)));
    names.iter().zip(usual).map(scaled).collect()
}

/// A task file goes by its stem, which also names its archive in a run.
fn labels(names: &[String]) -> Result<Vec<String>> {
    let mut known = BTreeMap::new();
    let label = |name| {
        let origin = Origin::of(name)?;
        let label = if let Origin::File(_) = origin { origin.short_name() } else { origin.name() };
        // Some file systems ignore case, and a column of metrics has none of these marks.
        match known.insert(label.to_lowercase().replace([',', '"', ';'], "_"), name) {
            Some(other) => bail!("{other} and {name} would both be called {label} in the set. Rename one"),
            None => Ok(label),
        }
    };
    names.iter().map(String::as_str).map(label).collect()
}

/// Makes a member's environment when an episode first needs it.
struct OneOf {
    spec: Arc<Spec>,
    members: Arc<[Member]>,
    number: usize,
    current: Box<dyn Environment>,
    idle: Vec<Option<Box<dyn Environment>>>,
}

impl OneOf {
    fn switch(&mut self, placement: Placement) -> Result<&mut dyn Environment> {
        let number = self.spec.members.of(placement).unwrap_or(0);
        if number != self.number {
            let next =
                self.idle[number].take().map_or_else(|| self.members[number].task.environment(), Ok)?;
            self.idle[self.number] = Some(std::mem::replace(&mut self.current, next));
            self.number = number;
        }
        Ok(&mut *self.current)
    }
}

impl Environment for OneOf {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn expect(&mut self, notice: Notice) {
        // A failure shows again in the reset that follows.
        if !matches!(notice, Notice::Reset(placement) if self.switch(placement).is_err()) {
            self.current.expect(notice);
        }
    }

    fn reset(&mut self, placement: Placement) -> Result<()> {
        self.switch(placement)?.reset(placement)
    }

    fn step(&mut self, action: &[f32]) -> Result<Step> {
        self.current.step(action)
    }

    fn observe(&self, observation: &mut Vec<f32>) {
        let mut own = Vec::new();
        let first = observation.len();
        let size = self.spec.observation_size();
        self.current.observe(&mut own);
        observation.resize(first + size, 0.0);
        for (column, value) in self.members[self.number].columns.iter().zip(own) {
            observation[first + column] = value;
        }
        observation[first + size - self.members.len() + self.number] = 1.0;
    }

    fn images(&self) -> Result<Vec<u8>> {
        self.current.images()
    }

    fn tokens(&self) -> Result<Vec<u32>> {
        self.current.tokens()
    }

    fn instruction(&self) -> Option<String> {
        self.current.instruction()
    }

    fn true_state(&self) -> Vec<f32> {
        let mut state = self.current.true_state();
        state.resize(self.spec.true_state, 0.0);
        state
    }

    fn measure_pose(&self, pose: &mut [f32]) {
        self.current.measure_pose(pose);
    }

    fn info(&self) -> Vec<(String, f64)> {
        self.current.info()
    }

    fn expert_action(&mut self, action: &mut [f32]) -> Result<()> {
        self.current.expert_action(action)
    }

    fn expert_poses(&mut self, steps: usize) -> Result<Vec<f32>> {
        self.current.expert_poses(steps)
    }

    fn reset_for_drawing(&mut self, seed: u32) -> Result<()> {
        let placement = Placement::from_seed(seed.into());
        ensure!(
            matches!(placement.split, Split::Val | Split::Test),
            "a set of tasks replays only episodes of val and test"
        );
        let environment = self.switch(placement)?;
        if environment.spec().can.snapshot {
            environment.reset(placement)
        } else {
            environment.reset_for_drawing(seed)
        }
    }

    fn draw(&mut self, width: usize, height: usize) -> Result<Vec<u8>> {
        let Some(snapshot) = self.current.snapshot() else { return self.current.draw(width, height) };
        Ok(self.members[self.number].task.renderer()?.draw(&snapshot, width, height)?.pixels)
    }
}
