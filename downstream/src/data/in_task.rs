//! What a task's model adds to demonstrations: where they succeed, what they saw, and where the hands were.

use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;
use ndarray::{Array2, ArrayView1, Axis};
use zpolicy_sim::{Actuation, Order, Snapshot, Spec, Task};
use zpolicy_skills::Space;
use zpolicy_skills::demos::{Column, Demonstration, Demonstrations, Role, measured_name};

use super::commands::{action_columns, robot_columns};
use super::recording::FIXTURES;
use crate::execution::PoseSpace;

/// Finds the column of each of the model's positions, if the demonstrations have them all.
fn position_columns(task: &Task, source: &Demonstrations) -> Option<Vec<usize>> {
    let spec = task.spec();
    let position = |name: &String| {
        let observed = || source.column_index(spec.observation_names().nth(spec.position_column(name)?)?);
        source.column_index(&measured_name(name)).or(source.column_index(name)).or_else(observed)
    };
    task.position_names().iter().map(position).collect::<Option<Vec<_>>>().filter(|found| !found.is_empty())
}

pub fn has_states(task: &Task, source: &Demonstrations) -> bool {
    !source.episodes.is_empty() && position_columns(task, source).is_some()
}

/// Tells whether the task works out their observations and rewards, from their states.
pub fn are_relabelled(task: &Task, source: &Demonstrations) -> bool {
    task.positions_settle_state() && has_states(task, source)
}

/// For each row, the model's positions and then the action taken, as far as the demonstrations tell
/// that. `None` if they lack some of the positions.
pub fn states_in_task(
    task: &Task,
    source: &Demonstrations,
    episode: &Demonstration,
) -> Option<Vec<Vec<f32>>> {
    let spec = task.spec();
    let positions = position_columns(task, source)?;
    let actions = action_columns(spec, source);
    let poses = spec.actions.iter().map(|action| source.column_index(&action.name)).collect_vec();
    let state = |row: ArrayView1<f32>| {
        let actions = spec.actions.iter().enumerate().map(|(index, column)| {
            match (column.actuation, poses[index], &actions) {
                (Actuation::Gripper, Some(openness), _) => 1.0 - 2.0 * row[openness],
                (actuation, _, Some(actions)) => actuation.shrink(row[actions[index]]),
                _ => 0.0,
            }
        });
        positions.iter().map(|&column| row[column]).chain(actions).collect()
    };
    Some(episode.values.rows().into_iter().map(state).collect())
}

/// Returns those rows only if they settle the task's state, so that its rewards can be worked out from them.
pub fn whole_states(task: &Task, source: &Demonstrations, episode: &Demonstration) -> Option<Vec<Vec<f32>>> {
    states_in_task(task, source, episode).filter(|_| task.positions_settle_state())
}

/// The task's state at each row of an episode, and whether it succeeds there. `None` if the
/// demonstrations lack some of the task's positions.
pub fn poses_in_task(
    task: &Task,
    source: &Demonstrations,
    episode: &Demonstration,
) -> Result<Option<Vec<(Snapshot, bool)>>> {
    let pose = |rows: Vec<_>| task.pose_recording(&rows, fixed_start(task, source, episode)?.as_ref());
    states_in_task(task, source, episode).map(pose).transpose()
}

/// Returns a state with the episode's goals and randomised properties, if it is a recording that has them.
fn fixed_start(task: &Task, source: &Demonstrations, episode: &Demonstration) -> Result<Option<Snapshot>> {
    let values = fixtures(source, episode);
    if values.is_empty() { Ok(None) } else { task.with_fixtures(&values) }
}

fn fixtures(source: &Demonstrations, episode: &Demonstration) -> Vec<f64> {
    let columns = source.columns.iter().positions(|column| column.name.split('.').next() == Some(FIXTURES));
    columns.filter_map(|column| episode.values.get([0, column])).map(|&value| value.into()).collect()
}

/// Returns the goals that an episode meets, in their order. `None` if the data does not settle that.
pub fn achieved(task: &Task, source: &Demonstrations, episode: &Demonstration) -> Result<Option<Order>> {
    let fixtures = match fixed_start(task, source, episode)? {
        Some(_) => fixtures(source, episode),
        None if task.positions_settle_state() => Vec::new(),
        None => return Ok(None),
    };
    states_in_task(task, source, episode).map(|rows| task.achieved(&rows, &fixtures)).transpose()
}

/// People often let go, or tip the object over, before the recording stops. Returns a note of what was cut.
pub fn trim(task: &Task, source: &mut Demonstrations) -> Result<Option<String>> {
    let mut cut = 0;
    for index in 0..source.episodes.len() {
        let episode = &source.episodes[index];
        let start = fixed_start(task, source, episode)?;
        let is_judged = (task.positions_settle_state() || start.is_some()) && task.orders().is_none();
        let Some(rows) = is_judged.then(|| states_in_task(task, source, episode)).flatten() else { continue };
        let states = task.pose_recording(&rows, start.as_ref())?;
        if let Some(last) = states.iter().rposition(|(_, success)| *success) {
            cut += rows.len() - 1 - last;
            source.episodes[index].end_at(last);
        }
    }
    Ok((cut > 0).then(|| format!("skills.trim leaves out {cut} rows that come after the goal last holds")))
}

pub fn observation_columns(spec: &Spec) -> impl Iterator<Item = Column> {
    spec.observation_names().map(|name| Column::new(name, Role::Observation))
}

/// Puts the task's observation, worked out from the positions, in place of the stored one.
/// What positions do not settle, such as a speed or a goal, comes out constant and is left out.
pub fn observe(task: &Task, source: &mut Demonstrations) -> Result<()> {
    let mut environment = task.environment()?;
    let mut seen = Vec::new();
    let mut rows = 0;
    for episode in &source.episodes {
        let Some(states) = poses_in_task(task, source, episode)? else { return Ok(()) };
        for (state, _) in &states {
            // A state that the simulator refuses, such as one of another scale, still has poses to learn.
            let Ok(()) = environment.restore(state) else { return Ok(()) };
            environment.observe(&mut seen);
            rows += 1;
        }
    }
    let seen = Array2::from_shape_vec((rows, task.spec().observation_size()), seen)?;
    let (varying, columns): (Vec<_>, _) = observation_columns(task.spec())
        .enumerate()
        .filter(|(at, _)| !seen.column(*at).iter().all_equal())
        .unzip();
    let learned = source.learned_columns();
    let goes = |column: &Column| column.role == Role::Observation && !learned.contains(column);
    replace(source, goes, columns, vec![seen.select(Axis(1), &varying)])
}

/// Turns joint angles into hand poses. Demonstrations that have hand poses stay as they are.
pub fn to_hands(task: &Arc<Task>, source: &mut Demonstrations) -> Result<()> {
    if source.learned_columns().iter().any(|column| column.role == Role::Hand) {
        return Ok(());
    }

    let hands = PoseSpace::new(task, Space::Hands)?;
    let find = |column: &Column| {
        source.column_index(&column.name).with_context(|| {
            format!(
                "they lack {}, which {} needs to place its hands. Set skills.space=joints, or task.name",
                column.name,
                task.spec().name
            )
        })
    };
    let order = robot_columns(task.spec()).iter().map(find).collect::<Result<Vec<_>>>()?;
    source.chosen = hands.columns.iter().map(|column| column.name.clone()).collect();
    let joints = source.columns.iter_mut().filter(|column| column.role == Role::Joint);
    joints.for_each(|column| column.role = Role::State);
    let is_replaced = |column: &Column| {
        column.role == Role::Gripper || hands.columns.iter().any(|new| new.name == column.name)
    };
    source.replace_columns(is_replaced, hands.columns.clone(), |_, row, added| {
        added.copy_from_slice(&hands.measure(&order.iter().map(|&column| row[column]).collect_vec())?);
        Ok(())
    })
}

/// Takes some columns out and adds `columns`. `values` are [rows, columns], and hold every episode's rows in turn.
pub fn replace(
    source: &mut Demonstrations,
    goes: impl Fn(&Column) -> bool,
    columns: Vec<Column>,
    values: Vec<Array2<f32>>,
) -> Result<()> {
    let mut values = values.into_iter().flatten();
    source.replace_columns(goes, columns, |_, _, added| {
        for value in added {
            *value = values.next().context("the new columns lack rows")?;
        }
        Ok(())
    })
}
