//! Demonstrations that are made in the simulator. Joints are as measured, and grippers and position
//! targets as commanded.

use std::sync::Arc;

use anyhow::{Result, ensure};
use itertools::{Itertools, chain};
use ndarray::Array2;
use zpolicy_files::without_folder;
use zpolicy_sim::{ActionColumn, Actuation, Placement, Split, Task};
use zpolicy_skills::demos::{self, Column, Demonstration, Demonstrations, End, Outcome, Role, measured_name};
use zpolicy_skills::{Learn, SkillsConfig, Space};

use super::commands::{robot_columns, takes_targets, target};
use super::in_task::observation_columns;
use super::multiply::{Multiplied, multiply};
use super::recording::FIXTURES;
use crate::agents::{Agent, HandPlayAgent, PlayAgent, ScriptedAgent};
use crate::episode::{Ending, Episode};
use crate::rollout::{Playback, Rollouts};

/// The length of an episode of play that needs no simulator.
const UNSIMULATED_SKILLS: usize = 20;

const DEFAULT_SCRIPTED: usize = 200;
/// An expert that fails gets up to this many episodes for each that is wanted.
const MAX_TRIES: usize = 3;

/// `skills.scripted`, with `auto` worked out.
pub fn scripted_count(config: &SkillsConfig) -> usize {
    let only_ours = config.multiply == 0 && config.demos.iter().all(|path| demos::is_builtin(path));
    config.scripted.unwrap_or(if only_ours || !config.scripted_tasks.is_empty() {
        DEFAULT_SCRIPTED
    } else {
        0
    })
}

/// Each way of making demonstrations stops if `go_on` fails.
pub struct Simulating<'a> {
    pub config: &'a SkillsConfig,
    pub seed: u64,
    pub go_on: &'a dyn Fn() -> Result<()>,
}

impl Simulating<'_> {
    /// Keeps the expert's successes.
    pub fn scripted(&self, task: &Arc<Task>) -> Result<Demonstrations> {
        let mut table = Table::new(task, "scripted", &task.spec().name, false)?;
        self.run(&mut table, &mut ScriptedAgent, false)?;
        ensure!(
            !table.source.episodes.is_empty(),
            "the scripted expert failed all {} episodes. Raise skills.scripted",
            MAX_TRIES * scripted_count(self.config)
        );
        Ok(table.source)
    }

    /// Smooth random play, of the joints or the hands, whose direction changes about once in a skill. Direct
    /// actions are their own poses, so a task with no others is not even run.
    pub fn played(&self, task: &Arc<Task>) -> Result<Demonstrations> {
        let &Self { config, seed, .. } = self;
        let spec = task.spec();
        let mut table = Table::new(task, "random play in", &spec.name, false)?;
        let actuations = spec.actions.iter().map(|action| action.actuation).collect();
        let mut players = PlayAgent { actuations, length: config.length(), seed };
        table.source.chosen = spec.action_names();
        if !spec.has_pose() {
            table.source.columns.truncate(spec.actions.len());
            for episode in 0..scripted_count(config) as u64 {
                let mut play = players.of(Placement { split: Split::Demonstration { seed }, episode });
                let rows = UNSIMULATED_SKILLS * config.length();
                let actions = (0..rows).flat_map(|_| play.next_actions());
                let own =
                    actions.zip(players.actuations.iter().cycle()).map(|(value, kind)| kind.stretch(value));
                let values = Array2::from_shape_vec((rows, spec.actions.len()), own.collect())?;
                table.source.episodes.push(timed(episode, values, spec.rate_hz));
            }
        } else if config.space == Space::Hands {
            self.run(&mut table, &mut HandPlayAgent::new(task, config, seed)?, true)?;
        } else {
            self.run(&mut table, &mut players, true)?;
        }
        Ok(table.source)
    }

    pub fn multiplied(
        &self,
        task: &Arc<Task>,
        shown: Demonstrations,
    ) -> Result<(Demonstrations, Multiplied)> {
        let &Self { config, seed, go_on } = self;
        let as_commands = config.learn == Some(Learn::Commands);
        let mut table = Table::new(task, "multiplied", without_folder(&shown.source), as_commands)?;
        let made = multiply(task, &shown, config.multiply, config, seed, go_on, |episode| {
            table.add(episode).and_then(|()| go_on())
        })?;
        Ok((
            Demonstrations { credit: shown.credit, simulated_steps: made.env_steps as u64, ..table.source },
            made,
        ))
    }

    fn run(&self, table: &mut Table, agent: &mut dyn Agent, keeps_failures: bool) -> Result<()> {
        let mut rollouts = Rollouts::traced(table.task);
        let split = Split::Demonstration { seed: self.seed };
        let wanted = scripted_count(self.config);
        let mut placements = (0..(MAX_TRIES * wanted) as u64).map(|episode| Placement { split, episode });
        loop {
            let missing = wanted - table.source.episodes.len();
            let some = placements.by_ref().take(missing.min(rollouts.side_by_side())).collect_vec();
            if some.is_empty() {
                return Ok(());
            }
            for episode in rollouts.run(agent, &some)? {
                table.source.simulated_steps += episode.steps() as u64;
                if episode.success || episode.is_unjudged || keeps_failures {
                    table.add(episode)?;
                }
                (self.go_on)()?;
            }
        }
    }
}

/// Collects episodes as rows: the poses, the observation, and then the model's state or the measured poses.
struct Table<'a> {
    task: &'a Arc<Task>,
    source: Demonstrations,
    /// Whether joints that take speeds have their targets as poses too.
    as_commands: bool,
    /// The rows have this many of the model's positions, to draw frames from.
    positions: usize,
}

impl<'a> Table<'a> {
    fn new(task: &'a Arc<Task>, format: &'static str, origin: &str, as_commands: bool) -> Result<Self> {
        let poses = robot_columns(task.spec());
        let mut columns = chain(poses.clone(), observation_columns(task.spec())).collect_vec();
        let mut positions = 0;
        if task.has_cameras()
            && let Some(start) = task.environment()?.snapshot()
        {
            // A joint that is a pose may hold its target, so all positions count as measured.
            let names = task.position_names();
            let fixtures = (0..task.fixtures(&start)?.len()).map(|index| format!("{FIXTURES}.{index}"));
            columns.extend(
                names
                    .iter()
                    .map(|name| measured_name(name))
                    .chain(fixtures)
                    .map(|name| Column::new(name, Role::State)),
            );
            positions = names.len();
        } else if as_commands || takes_targets(task.spec()) {
            columns.extend(poses.iter().map(Column::measured));
        }
        let source =
            Demonstrations { source: format!("{format} {origin}"), format, columns, ..Default::default() };
        Ok(Self { task, source, as_commands, positions })
    }

    fn add(&mut self, episode: Episode) -> Result<()> {
        let spec = self.task.spec();
        let rows = episode.steps();
        let Some(trace) = episode.trace else { return Ok(()) };
        let mut states = Vec::new();
        let mut fixtures = Vec::new();
        if self.positions > 0 {
            states = Playback::new(self.task, &trace.start, &trace.actions)?.snapshots;
            fixtures = self.task.fixtures(&states[0])?;
        }
        let poses = spec.actions.len();
        let seen = spec.observation_size();
        let values = Array2::from_shape_fn((rows, self.source.columns.len()), |(row, column)| {
            if let Some(&ActionColumn { actuation, .. }) = spec.actions.get(column) {
                let action = trace.actions[row * poses + column];
                let pose = trace.poses[row * poses + column];
                return match actuation {
                    Actuation::Gripper => f32::from(action < 0.0),
                    Actuation::Direct { .. } => actuation.stretch(action),
                    Actuation::Velocity { .. } if !self.as_commands => pose,
                    _ => target(actuation, action, pose, spec.rate_hz as f32),
                };
            }
            match (column - poses).checked_sub(seen) {
                None => trace.observations[row * seen + column - poses],
                Some(index) if states.is_empty() => trace.poses[row * poses + index],
                // A state starts with the time.
                Some(index) if index < self.positions => states[row].state[1 + index] as f32,
                Some(index) => fixtures[index - self.positions] as f32,
            }
        });
        let outcome = Outcome {
            rewards: trace.rewards,
            end: if episode.ending == Ending::Terminal { End::Terminal } else { End::TimeLimit },
            success: (!episode.is_unjudged).then_some(episode.success),
            ..Outcome::default()
        };
        self.source.episodes.push(Demonstration {
            outcome,
            instruction: trace.instruction,
            ..timed(episode.placement.episode, values, spec.rate_hz)
        });
        Ok(())
    }
}

fn timed(number: u64, values: Array2<f32>, rate_hz: f64) -> Demonstration {
    let times = (0..values.nrows()).map(|row| row as f64 / rate_hz).collect();
    Demonstration { name: format!("demo_{number}"), times, values, ..Default::default() }
}
