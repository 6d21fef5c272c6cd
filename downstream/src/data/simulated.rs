//! Demonstrations that are made in the simulator. Joints are as measured, and grippers and position
//! targets as commanded.

use std::sync::Arc;

use anyhow::{Result, ensure};
use ndarray::Array2;
use zpolicy_files::without_folder;
use zpolicy_sim::{Actuation, Placement, Split, Task};
use zpolicy_skills::demos::{self, Column, Demonstrations, End, Outcome, Role};
use zpolicy_skills::{SkillsConfig, Space};

use super::commands::takes_targets;
use super::in_task::observation_columns;
use super::recording::FIXTURES;
use super::{Multiplied, multiply};
use crate::agents::{Agent, HandPlayAgent, PlayAgent, ScriptedAgent};
use crate::episode::{Ending, Episode};
use crate::evaluation::run_episodes;
use crate::execution::PoseSpace;
use crate::rollout::{Playback, Rollouts};

/// The length of an episode of play that needs no simulator.
const UNSIMULATED_SKILLS: usize = 20;

/// The expert's successes among `count` tries, and the control steps of all the tries.
pub fn scripted(
    task: &Arc<Task>,
    count: usize,
    seed: u64,
    go_on: &dyn Fn() -> Result<()>,
) -> Result<(Demonstrations, u64)> {
    let mut source = empty(task, "scripted", &task.spec().name)?;
    let mut rollouts = Rollouts::new(task);
    let mut steps = 0;
    rollouts.traced = true;
    run_episodes(&mut rollouts, &mut ScriptedAgent, Split::Demonstration { seed }, count, |episode| {
        steps += episode.steps() as u64;
        add_success(&mut source, task, episode)?;
        go_on()
    })?;
    ensure!(
        !source.episodes.is_empty(),
        "the scripted expert failed all {count} episodes. Raise skills.scripted"
    );
    Ok((source, steps))
}

/// Smooth random play, of the joints or the hands, whose direction changes about once in a skill. Direct
/// actions are their own poses, so a task with no others is not even run.
pub fn played(
    task: &Arc<Task>,
    count: usize,
    config: &SkillsConfig,
    seed: u64,
    go_on: &dyn Fn() -> Result<()>,
) -> Result<(Demonstrations, u64)> {
    let mut source = empty(task, "random play in", &task.spec().name)?;
    let spec = task.spec();
    let split = Split::Demonstration { seed };
    let players = PlayAgent::new(spec, config.length, seed);
    let mut steps = 0;
    source.chosen = spec.actions.iter().map(|action| action.name.clone()).collect();
    if !super::has_pose(spec) {
        source.columns.truncate(spec.actions.len());
        for episode in 0..count as u64 {
            let mut play = players.of(Placement { split, episode });
            let rows = UNSIMULATED_SKILLS * config.length;
            let values = Array2::from_shape_vec((rows, spec.actions.len()), play.stretched(rows))?;
            source.episodes.push(timed(episode, values, spec.rate_hz));
        }
        return Ok((source, 0));
    }
    let mut rollouts = Rollouts::new(task);
    rollouts.traced = true;
    let mut players: Box<dyn Agent> = match config.space {
        Space::Joints => Box::new(players),
        Space::Hands => Box::new(HandPlayAgent::new(task, config, seed)?),
    };
    run_episodes(&mut rollouts, &mut *players, split, count, |episode| {
        steps += episode.steps() as u64;
        add_episode(&mut source, task, episode)?;
        go_on()
    })?;
    Ok((source, steps))
}

pub fn multiplied(
    task: &Arc<Task>,
    shown: &Demonstrations,
    config: &SkillsConfig,
    seed: u64,
    go_on: &dyn Fn() -> Result<()>,
) -> Result<(Demonstrations, Multiplied)> {
    let mut source = Demonstrations {
        credit: shown.credit.clone(),
        ..empty(task, "multiplied", without_folder(&shown.source))?
    };
    let made = multiply(task, shown, config.multiply, config, seed, go_on, |episode| {
        add_success(&mut source, task, episode)?;
        go_on()
    })?;
    Ok((source, made))
}

fn empty(task: &Arc<Task>, format: &'static str, origin: &str) -> Result<Demonstrations> {
    let mut columns = PoseSpace::new(task, Space::Joints)?.columns;
    let measured: Vec<_> =
        columns.iter().map(Column::measured).filter(|_| takes_targets(task.spec())).collect();
    columns.extend(observation_columns(task.spec()).chain(measured));
    if let Some(start) =
        task.has_cameras().then(|| task.environment()).transpose()?.and_then(|env| env.snapshot())
    {
        // Frames are drawn from these later. A joint that is a pose may hold its target, so all count as measured.
        let positions =
            task.position_names().into_iter().map(|name| Column { name, role: Role::State }.measured());
        let fixtures = (0..task.fixtures(&start)?.len())
            .map(|index| Column { name: format!("{FIXTURES}.{index}"), role: Role::State });
        columns.retain(|column| column.role != Role::State);
        columns.extend(positions.chain(fixtures));
    }
    Ok(Demonstrations { source: format!("{format} {origin}"), format, columns, ..Demonstrations::default() })
}

fn add_success(source: &mut Demonstrations, task: &Arc<Task>, episode: Episode) -> Result<()> {
    if episode.success || episode.is_unjudged { add_episode(source, task, episode) } else { Ok(()) }
}

fn add_episode(source: &mut Demonstrations, task: &Arc<Task>, episode: Episode) -> Result<()> {
    let spec = task.spec();
    let rows = episode.steps();
    let number = episode.placement.episode;
    let Some(trace) = episode.trace else { return Ok(()) };
    let states = if task.has_cameras() {
        Playback::new(task, &trace.start, &trace.actions)?.snapshots
    } else {
        Vec::new()
    };
    let fixtures = states.first().map(|start| task.fixtures(start)).transpose()?;
    let positions = if states.is_empty() { 0 } else { task.position_names().len() };
    let poses = spec.actions.len();
    let seen = spec.observation_size();
    let values = Array2::from_shape_fn((rows, source.columns.len()), |(row, column)| {
        match source.columns[column].role {
            Role::Gripper => f32::from(trace.actions[row * poses + column] < 0.0),
            Role::Joint => match (spec.actions[column].actuation, row * poses + column) {
                (Actuation::Target { reach, range: [low, high] }, at) => {
                    (trace.poses[at] + reach * trace.actions[at]).clamp(low, high)
                }
                (_, at) => trace.poses[at],
            },
            Role::State => match (&fixtures, column - poses - seen) {
                (None, index) => trace.poses[row * poses + index],
                // A state starts with the time.
                (Some(_), index) if index < positions => states[row].state[1 + index] as f32,
                (Some(fixtures), index) => fixtures[index - positions] as f32,
            },
            Role::Action => spec.actions[column].actuation.stretch(trace.actions[row * poses + column]),
            _ => trace.observations[row * seen + column - poses],
        }
    });
    let outcome = Outcome {
        rewards: trace.rewards,
        end: if episode.ending == Ending::Terminal { End::Terminal } else { End::TimeLimit },
        success: (!episode.is_unjudged).then_some(episode.success),
        ..Outcome::default()
    };
    source.episodes.push(demos::Demonstration {
        outcome,
        instruction: trace.instruction,
        ..timed(number, values, spec.rate_hz)
    });
    Ok(())
}

fn timed(number: u64, values: Array2<f32>, rate_hz: f64) -> demos::Demonstration {
    let times = (0..values.nrows()).map(|row| row as f64 / rate_hz).collect();
    demos::Demonstration { name: format!("demo_{number}"), times, values, ..Default::default() }
}
