//! What a task's model adds to demonstrations: where they succeed, what they saw, and where the hands were.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ndarray::{Array2, ArrayView1, Axis};
use zpolicy_sim::{ActionColumn, Actuation, Order, Snapshot, Spec, Task};
use zpolicy_skills::Space;
use zpolicy_skills::demos::{self, Column, Demonstrations, Role};

use super::commands::action_columns;
use super::recording::FIXTURES;
use crate::execution::PoseSpace;

/// For each row, the model's positions and then the action taken, as far as the demonstrations tell
/// that. `None` if they lack some of the positions.
pub fn states_in_task(
    task: &Task,
    source: &Demonstrations,
    episode: &demos::Demonstration,
) -> Option<Vec<Vec<f32>>> {
    let spec = task.spec();
    let names = task.position_names();
    let position = |name: &String| {
        let measured = Column { name: name.clone(), role: Role::Joint }.measured().name;
        let observed = || source.column_index(spec.observation_names().nth(spec.position_column(name)?)?);
        source.column_index(&measured).or(source.column_index(name)).or_else(observed)
    };
    let positions: Vec<_> =
        names.iter().map(position).collect::<Option<_>>().filter(|_| !names.is_empty())?;
    let actions = action_columns(spec, source);
    let poses = Vec::from_iter(spec.actions.iter().map(|action| source.column_index(&action.name)));
    let state = |row: ArrayView1<f32>| {
        let action =
            |(index, column): (usize, &ActionColumn)| match (column.actuation, poses[index], &actions) {
                (Actuation::Gripper, Some(openness), _) => 1.0 - 2.0 * row[openness],
                (actuation, _, Some(actions)) => actuation.shrink(row[actions[index]]),
                _ => 0.0,
            };
        positions
            .iter()
            .map(|&column| row[column])
            .chain(spec.actions.iter().enumerate().map(action))
            .collect()
    };
    Some(episode.values.rows().into_iter().map(state).collect())
}

/// Returns those rows only if they settle the task's state, so that its rewards can be worked out from them.
pub fn whole_states(
    task: &Task,
    source: &Demonstrations,
    episode: &demos::Demonstration,
) -> Option<Vec<Vec<f32>>> {
    states_in_task(task, source, episode).filter(|_| task.positions_settle_state())
}

/// The task's state at each row of an episode, and whether it succeeds there. `None` if the
/// demonstrations lack some of the task's positions.
pub fn poses_in_task(
    task: &Task,
    source: &Demonstrations,
    episode: &demos::Demonstration,
) -> Result<Option<Vec<(Snapshot, bool)>>> {
    let pose = |rows: Vec<_>| task.pose_recording(&rows, fixed_start(task, source, episode)?.as_ref());
    states_in_task(task, source, episode).map(pose).transpose()
}

/// Returns a state with the episode's goals and randomised properties, if it is a recording that has them.
fn fixed_start(
    task: &Task,
    source: &Demonstrations,
    episode: &demos::Demonstration,
) -> Result<Option<Snapshot>> {
    let values = fixtures(source, episode);
    if values.is_empty() { Ok(None) } else { task.with_fixtures(&values) }
}

fn fixtures(source: &Demonstrations, episode: &demos::Demonstration) -> Vec<f64> {
    let is_fixture = |column: &Column| column.name.split('.').next() == Some(FIXTURES);
    let first = source.columns.iter().zip(episode.values.rows().into_iter().next().into_iter().flatten());
    first.filter(|(column, _)| is_fixture(column)).map(|(_, &value)| f64::from(value)).collect()
}

/// Returns the goals that an episode meets, in their order. `None` if the data does not settle that.
pub fn achieved(
    task: &Task,
    source: &Demonstrations,
    episode: &demos::Demonstration,
) -> Result<Option<Order>> {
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
    spec.observation_names().map(|name| Column { name: name.clone(), role: Role::Observation })
}

/// Puts the task's observation, worked out from the positions, in place of the stored one.
/// What positions do not settle, such as a speed or a goal, comes out constant and is left out.
pub fn observe(task: &Arc<Task>, source: &mut Demonstrations) -> Result<()> {
    let mut environment = task.environment()?;
    let size = task.spec().observation_size();
    let mut seen = Vec::new();
    for episode in &source.episodes {
        let Some(states) = poses_in_task(task, source, episode)? else { return Ok(()) };
        let mut values = Vec::with_capacity(states.len() * size);
        for (state, _) in &states {
            // A state that the simulator refuses, such as one of another scale, still has poses to learn.
            let Ok(()) = environment.restore(state) else { return Ok(()) };
            environment.observe(&mut values);
        }
        seen.push(Array2::from_shape_vec((states.len(), size), values)?);
    }
    let varies = |&column: &usize| {
        let mut values = seen.iter().flat_map(|episode| episode.column(column));
        values.next().is_some_and(|first| values.any(|value| value != first))
    };
    let varying: Vec<_> = (0..size).filter(varies).collect();
    let names: Vec<_> = observation_columns(task.spec()).collect();
    let learned = source.learned_columns();
    replace(
        source,
        |column| column.role == Role::Observation && !learned.contains(column),
        varying.iter().map(|&column| names[column].clone()).collect(),
        seen.iter().map(|episode| episode.select(Axis(1), &varying)).collect(),
    )
}

/// Turns joint angles into hand poses. Demonstrations that have hand poses stay as they are.
pub fn to_hands(task: &Arc<Task>, source: &mut Demonstrations) -> Result<()> {
    if source.learned_columns().iter().any(|column| column.role == Role::Hand) {
        return Ok(());
    }
    let joints = PoseSpace::new(task, Space::Joints)?;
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
    let order = joints.columns.iter().map(find).collect::<Result<Vec<_>>>()?;
    let measure = |episode: &demos::Demonstration| {
        let mut values = Vec::with_capacity(episode.rows() * hands.columns.len());
        for row in episode.values.rows() {
            values.extend(hands.measure(&order.iter().map(|&column| row[column]).collect::<Vec<_>>())?);
        }
        Ok(Array2::from_shape_vec((episode.rows(), hands.columns.len()), values)?)
    };
    let values = source.episodes.iter().map(measure).collect::<Result<_>>()?;
    source.chosen = hands.columns.iter().map(|column| column.name.clone()).collect();
    let joints = source.columns.iter_mut().filter(|column| column.role == Role::Joint);
    joints.for_each(|column| column.role = Role::State);
    let is_replaced = |column: &Column| {
        column.role == Role::Gripper || hands.columns.iter().any(|new| new.name == column.name)
    };
    replace(source, is_replaced, hands.columns.clone(), values)
}

/// Takes some columns out and adds `columns`, whose `values` are [rows, columns] for each episode.
pub fn replace(
    source: &mut Demonstrations,
    goes: impl Fn(&Column) -> bool,
    columns: Vec<Column>,
    values: Vec<Array2<f32>>,
) -> Result<()> {
    let kept: Vec<_> = (0..source.columns.len()).filter(|&index| !goes(&source.columns[index])).collect();
    for (episode, added) in source.episodes.iter_mut().zip(values) {
        let value = |(row, column): (usize, usize)| match kept.get(column) {
            Some(&own) => episode.values[[row, own]],
            None => added[[row, column - kept.len()]],
        };
        ensure!(
            added.dim() == (episode.rows(), columns.len()),
            "the new columns do not fit {}",
            episode.name
        );
        episode.values = Array2::from_shape_fn((episode.rows(), kept.len() + columns.len()), value);
    }
    source.columns.retain(|column| !goes(column));
    source.columns.extend(columns);
    Ok(())
}
