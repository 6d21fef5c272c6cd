//! The commands that were given, as absolute targets. A stored action means little away from the pose
//! that it was given at, while a target also corrects an error.

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, chain};
use zpolicy_sim::{ActionColumn, Actuation, Spec};
use zpolicy_skills::demos::{Column, Demonstrations, DemosConfig, Role};
use zpolicy_skills::{Learn, SkillsConfig};

use crate::execution::PoseSpace;

/// Stored actions may pass ±1 by this much, as rounding or a controller's overshoot.
const SLACK: f32 = 0.05;

/// Lists the data's columns of actions. Those that are numbered come in the order of their numbers, however a table
/// has them.
pub fn recorded_actions(source: &Demonstrations) -> Vec<usize> {
    let mut all = source.columns.iter().positions(|column| column.role == Role::Action).collect_vec();
    let numbered = |&at: &usize| {
        let stored = source.stored_name(&source.columns[at].name).trim_end_matches(']');
        let stem = stored.trim_end_matches(|letter: char| letter.is_ascii_digit());
        (stem, stored[stem.len()..].parse::<usize>().ok())
    };
    if all.iter().map(|at| numbered(at).0).all_equal() {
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

/// Returns a column for each of the task's actions, named as skills name its pose.
pub fn robot_columns(spec: &Spec) -> Vec<Column> {
    PoseSpace::of_joints(spec).columns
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
    spec.has_pose() && config.learn.map_or_else(usual, |learn| learn == Learn::Commands)
}

/// Finds the data's column for a measured position: among the task's observations, or else by name.
fn measured_column(spec: &Spec, source: &Demonstrations, name: &str) -> Option<usize> {
    let observed = spec.position_column(name).and_then(|column| spec.observation_names().nth(column));
    observed.and_then(|observed| source.column_index(observed)).or(source.column_index(name))
}

/// Returns the pose that an action asks for, from the one that was measured.
pub fn target(actuation: Actuation, action: f32, pose: f32, rate_hz: f32) -> f32 {
    let share = action.clamp(-1.0, 1.0);
    match actuation {
        Actuation::Target { reach, range: [low, high] } => (pose + reach * share).clamp(low, high),
        Actuation::Velocity { max_speed } => pose + max_speed * share / rate_hz,
        Actuation::Gripper => (1.0 - share) / 2.0,
        Actuation::Direct { .. } => action,
    }
}

/// Undoes [`target`], as far as one action can.
fn action_toward(actuation: Actuation, target: f32, pose: f32, rate_hz: f32) -> f32 {
    let share = match actuation {
        Actuation::Target { reach, .. } => (target - pose) / reach,
        Actuation::Velocity { max_speed } => (target - pose) * rate_hz / max_speed,
        Actuation::Gripper => 1.0 - 2.0 * target,
        Actuation::Direct { .. } => return target,
    };
    share.clamp(-1.0, 1.0)
}

/// Makes each joint's column its target, and keeps the measured pose beside it. The observations
/// must have the task's names already, and `advice` says how to give them those.
pub fn to_targets(
    spec: &Spec,
    source: &mut Demonstrations,
    reading: &DemosConfig,
    advice: &str,
) -> Result<()> {
    let poses = robot_columns(spec);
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
    let measured = poses.iter().map(|pose| measured_column(spec, source, &pose.name)).collect_vec();
    for (pose, found) in poses.iter().zip(&measured) {
        ensure!(
            found.is_some() || pose.role != Role::Joint,
            "they do not say where {} was. {advice}",
            pose.name
        );
    }
    for episode in source.episodes.iter().filter(|_| !is_absolute) {
        for (column, &at) in spec.actions.iter().zip(&actions) {
            for (row, &action) in episode.column(at).iter().enumerate() {
                check_own(column, action, &episode.name, row)?;
            }
        }
    }

    // The decoder reads the pose once, so that noise on it cannot be averaged away.
    measured.iter().flatten().for_each(|&column| source.columns[column].role = Role::State);
    source.chosen = spec.action_names();
    let rate_hz = spec.rate_hz as f32;
    let is_pose = |column: &Column| poses.iter().any(|pose| pose.name == column.name);
    let columns = chain(poses.clone(), poses.iter().map(Column::measured)).collect();
    source.replace_columns(is_pose, columns, |number, mut row, added| {
        let (targets, positions) = added.split_at_mut(poses.len());
        for (index, &ActionColumn { actuation, .. }) in spec.actions.iter().enumerate() {
            let pose = measured[index].map(|column| row[column]);
            let action = &mut row[actions[index]];
            let told =
                if is_absolute { *action } else { target(actuation, *action, pose.unwrap_or(0.0), rate_hz) };
            // What is not measured is taken to be as it was last told.
            positions[index] = pose.unwrap_or(if number == 0 { told } else { targets[index] });
            targets[index] = told;
            // Flat control and the rewards read the task's own actions.
            if is_absolute {
                *action = action_toward(actuation, told, positions[index], rate_hz);
            }
        }
        Ok(())
    })
}

/// Takes the poses from the observations, for data such as an environment dump that has them only there.
pub fn poses_from_observations(spec: &Spec, source: &mut Demonstrations) -> Result<()> {
    let mut poses = robot_columns(spec);
    // A direct action is its own pose, and the data has that column already.
    poses.retain(|pose| pose.role != Role::Action);
    let find = |pose: Column| Some((measured_column(spec, source, &pose.name)?, pose));
    let (order, columns): (Vec<_>, Vec<_>) = poses.into_iter().filter_map(find).unzip();
    source.replace_columns(
        |_| false,
        columns,
        |_, row, added| {
            added.iter_mut().set_from(order.iter().map(|&column| row[column]));
            Ok(())
        },
    )
}
