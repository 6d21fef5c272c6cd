//! The commands that were given, as absolute targets. A stored action means little away from the pose
//! that it was given at, while a target also corrects an error.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ndarray::Array2;
use zpolicy_sim::{ActionColumn, Actuation, Spec, Task};
use zpolicy_skills::demos::{self, Column, Demonstrations, DemosConfig, Role};
use zpolicy_skills::{Learn, SkillsConfig, Space};

use super::in_task::replace;
use crate::execution::PoseSpace;

/// Stored actions may pass ±1 by this much, as rounding or a controller's overshoot.
const SLACK: f32 = 0.05;

/// Lists the data's columns of actions. Those that are numbered come in the order of their numbers, however a table
/// has them.
pub fn recorded_actions(source: &Demonstrations) -> Vec<usize> {
    let mut all =
        Vec::from_iter((0..source.columns.len()).filter(|&at| source.columns[at].role == Role::Action));
    let numbered = |&at: &usize| {
        let name = &source.columns[at].name;
        let stored = source.field(name).and_then(|field| field.facts.stored_as.as_ref()).unwrap_or(name);
        let stored = stored.trim_end_matches(']');
        let stem = stored.trim_end_matches(|letter: char| letter.is_ascii_digit());
        (stem, stored[stem.len()..].parse::<usize>().ok())
    };
    if all.iter().all(|at| numbered(at).0 == numbered(&all[0]).0) {
        all.sort_by_key(numbered);
    }
    all
}

/// The columns of the data's actions, in the task's order, if it has one for each.
pub fn action_columns(spec: &Spec, source: &Demonstrations) -> Option<Vec<usize>> {
    let all = recorded_actions(source);
    let named = |action: &ActionColumn| {
        all.iter()
            .copied()
            .find(|&at| source.columns[at].name.split(['.', '/']).any(|part| part == action.name))
    };
    spec.actions.iter().map(named).collect::<Option<_>>().or((all.len() == spec.actions.len()).then_some(all))
}

/// Whether the prior knows the robot's pose without any observation. A direct action is no pose.
pub fn has_pose(spec: &Spec) -> bool {
    !spec.actions.iter().all(|action| action.actuation.is_direct())
}

/// Fails unless a stored action can be one of the task's own.
pub fn check_own(column: &ActionColumn, action: f32, episode: &str, row: usize) -> Result<()> {
    ensure!(
        column.actuation.is_direct() || action.abs() <= 1.0 + SLACK,
        "{episode}, row {}: the action for {} is {action}, and the task's are within ±1. If they are joint \
         targets, set demos.absolute_actions=true",
        row + 1,
        column.name
    );
    Ok(())
}

pub fn takes_targets(spec: &Spec) -> bool {
    spec.actions.iter().any(|action| matches!(action.actuation, Actuation::Target { .. }))
}

/// `skills.learn`, with `auto` worked out. Direct actions are learned as they are.
pub fn learns_commands(spec: &Spec, source: &Demonstrations, config: &SkillsConfig) -> bool {
    let usual = || takes_targets(spec) && source.chosen.is_empty() && action_columns(spec, source).is_some();
    has_pose(spec) && config.learn.map_or_else(usual, |learn| learn == Learn::Commands)
}

/// Finds the data's column for a measured position: among the task's observations, or else by name.
fn measured_column(spec: &Spec, source: &Demonstrations, name: &str) -> Option<usize> {
    let observed = spec.position_column(name).and_then(|column| spec.observation_names().nth(column));
    observed.and_then(|observed| source.column_index(observed)).or(source.column_index(name))
}

/// Makes each joint's column its target, and keeps the measured pose beside it. The observations
/// must have the task's names already, and `advice` says how to give them those.
pub fn to_targets(
    task: &Arc<Task>,
    source: &mut Demonstrations,
    reading: &DemosConfig,
    advice: &str,
) -> Result<()> {
    let spec = task.spec();
    let poses = PoseSpace::new(task, Space::Joints)?.columns;
    let actions = action_columns(spec, source).with_context(|| {
        format!(
            "commands need one action column for each of the {} actions of {}. Leave others out with demos.ignore, or set skills.learn=poses",
            poses.len(),
            spec.name
        )
    })?;
    let has_poses = source.columns.iter().any(|column| column.role == Role::Joint);
    ensure!(
        reading.absolute_actions.is_some() || !has_poses || source.is_from_robosuite,
        "their actions may be joint targets or the task's own actions. Set demos.absolute_actions to true or false, \
         or set skills.learn=poses"
    );
    let is_absolute = reading.absolute_actions == Some(true);
    let find = |pose: &Column| match measured_column(spec, source, &pose.name) {
        None if pose.role != Role::Joint => Ok(None),
        found => {
            found.map(Some).with_context(|| format!("they do not say where {} was. {advice}", pose.name))
        }
    };
    let measured = poses.iter().map(find).collect::<Result<Vec<_>>>()?;

    let convert = |episode: &demos::Demonstration| {
        let mut values = Array2::zeros((episode.rows(), 2 * poses.len()));
        for (index, column) in spec.actions.iter().enumerate() {
            for (row, &action) in episode.column(actions[index]).iter().enumerate() {
                if !is_absolute {
                    check_own(column, action, &episode.name, row)?;
                }
                let pose = measured[index].map(|column| episode.values[[row, column]]);
                let from = pose.unwrap_or_default();
                let share = action.clamp(-1.0, 1.0);
                values[[row, index]] = match column.actuation {
                    _ if is_absolute => action,
                    Actuation::Target { reach, range: [low, high] } => {
                        (from + reach * share).clamp(low, high)
                    }
                    Actuation::Velocity { max_speed } => from + max_speed * share / spec.rate_hz as f32,
                    Actuation::Gripper => (1.0 - share) / 2.0,
                    Actuation::Direct { .. } => action,
                };
                // What is not measured is taken to be as it was last told.
                values[[row, poses.len() + index]] = pose.unwrap_or(values[[row.saturating_sub(1), index]]);
            }
        }
        Ok(values)
    };
    let values: Vec<_> = source.episodes.iter().map(convert).collect::<Result<_>>()?;
    // Flat control and the rewards read the task's own actions.
    for (episode, values) in source.episodes.iter_mut().zip(&values).filter(|_| is_absolute) {
        for (index, column) in spec.actions.iter().enumerate() {
            for (action, row) in episode.values.column_mut(actions[index]).iter_mut().zip(values.rows()) {
                let change = row[index] - row[poses.len() + index];
                *action = match column.actuation {
                    Actuation::Target { reach, .. } => (change / reach).clamp(-1.0, 1.0),
                    Actuation::Velocity { max_speed } => {
                        (change * spec.rate_hz as f32 / max_speed).clamp(-1.0, 1.0)
                    }
                    Actuation::Gripper => (1.0 - 2.0 * row[index]).clamp(-1.0, 1.0),
                    Actuation::Direct { .. } => *action,
                };
            }
        }
    }
    // The decoder reads the pose once, so that noise on it cannot be averaged away.
    measured.iter().flatten().for_each(|&column| source.columns[column].role = Role::State);
    source.chosen = poses.iter().map(|pose| pose.name.clone()).collect();
    let names = source.chosen.clone();
    let added = poses.iter().cloned().chain(poses.iter().map(Column::measured));
    replace(source, |column| names.contains(&column.name), added.collect(), values)
}

/// Takes the poses from the observations, for data such as an environment dump that has them only there.
pub fn poses_from_observations(task: &Arc<Task>, source: &mut Demonstrations) -> Result<()> {
    let mut poses = PoseSpace::new(task, Space::Joints)?.columns;
    // A direct action is its own pose, and the data has that column already.
    poses.retain(|pose| pose.role != Role::Action);
    let find = |pose: Column| Some((measured_column(task.spec(), source, &pose.name)?, pose));
    let (order, columns): (Vec<_>, Vec<_>) = poses.into_iter().filter_map(find).unzip();
    let values =
        source.episodes.iter().map(|episode| episode.values.select(ndarray::Axis(1), &order)).collect();
    replace(source, |_| false, columns, values)
}
