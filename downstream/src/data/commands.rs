//! The commands that were given, as absolute targets. A stored action means little away from the pose
//! that it was given at, while a target also corrects an error.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ndarray::Array2;
use zpolicy_sim::{Actuation, Spec, Task};
use zpolicy_skills::demos::{self, Column, Demonstrations, DemosConfig, Role};
use zpolicy_skills::{Learn, SkillsConfig, Space};

use super::in_task::replace;
use super::matching::advice;
use crate::execution::PoseSpace;

/// Stored actions may pass ±1 by this much, as rounding or a controller's overshoot.
const SLACK: f32 = 0.05;

/// The columns of the data's actions, in the task's order, if it has one for each.
pub fn action_columns(spec: &Spec, source: &Demonstrations) -> Option<Vec<usize>> {
    let all: Vec<_> =
        (0..source.columns.len()).filter(|&at| source.columns[at].role == Role::Action).collect();
    let named = |action: &zpolicy_sim::ActionColumn| {
        all.iter()
            .copied()
            .find(|&at| source.columns[at].name.split(['.', '/']).any(|part| part == action.name))
    };
    spec.actions.iter().map(named).collect::<Option<_>>().or((all.len() == spec.actions.len()).then_some(all))
}

pub fn takes_targets(spec: &Spec) -> bool {
    spec.actions.iter().any(|action| matches!(action.actuation, Actuation::Target { .. }))
}

/// `skills.learn`, with `auto` worked out. Direct actions are learned as they are.
pub fn learns_commands(spec: &Spec, source: &Demonstrations, config: &SkillsConfig) -> bool {
    let is_direct = spec.actions.iter().all(|action| action.actuation.is_direct());
    let usual = || takes_targets(spec) && source.chosen.is_empty() && action_columns(spec, source).is_some();
    !is_direct && config.learn.map_or_else(usual, |learn| learn == Learn::Commands)
}

/// Finds the data's column for a measured position: among the task's observations, or else by name.
fn measured_column(spec: &Spec, source: &Demonstrations, name: &str) -> Option<usize> {
    let observed = spec.position_column(name).and_then(|column| spec.observation_names().nth(column));
    observed.and_then(|observed| source.column_index(observed)).or(source.column_index(name))
}

/// Makes each joint's column its target, and keeps the measured pose beside it. The observations
/// must have the task's names already.
pub fn to_targets(
    task: &Arc<Task>,
    source: &mut Demonstrations,
    reading: &DemosConfig,
    stored: &[&str],
) -> Result<()> {
    let (spec, poses) = (task.spec(), PoseSpace::new(task, Space::Joints)?.columns);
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
        found => found
            .map(Some)
            .with_context(|| format!("they do not say where {} was. {}", pose.name, advice(spec, stored))),
    };
    let measured = poses.iter().map(find).collect::<Result<Vec<_>>>()?;

    let convert = |episode: &demos::Demonstration| {
        let mut values = Array2::zeros((episode.rows(), 2 * poses.len()));
        for (index, column) in spec.actions.iter().enumerate() {
            for (row, &action) in episode.column(actions[index]).iter().enumerate() {
                ensure!(
                    is_absolute || column.actuation.is_direct() || action.abs() <= 1.0 + SLACK,
                    "{}, row {}: the action for {} is {action}, and the task's are within ±1. If they are joint \
                     targets, set demos.absolute_actions=true",
                    episode.name,
                    row + 1,
                    column.name
                );
                let pose = measured[index].map(|column| episode.values[[row, column]]);
                let (from, share) = (pose.unwrap_or_default(), action.clamp(-1.0, 1.0));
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
    let values = source.episodes.iter().map(convert).collect::<Result<_>>()?;
    // The decoder reads the pose once, so that noise on it cannot be averaged away.
    measured.iter().flatten().for_each(|&column| source.columns[column].role = Role::State);
    source.chosen = poses.iter().map(|pose| pose.name.clone()).collect();
    let (names, added) =
        (source.chosen.clone(), poses.iter().cloned().chain(poses.iter().map(Column::measured)));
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
