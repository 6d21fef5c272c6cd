//! Finds a task's actions in a data set. Skills hold direct actions as they are, in the task's own units.

use anyhow::{Result, ensure};
use zpolicy_sim::{Spec, Task};
use zpolicy_skills::demos::{Demonstrations, Reading, Role, Wire};
use zpolicy_skills::{Link, SkillsConfig};

use crate::data::commands::{action_columns, learns_commands, recorded_actions, robot_columns};
use crate::data::in_task::has_states;

/// Fails unless every value of a column is one of `count` options, which are numbered from `first`.
pub fn check_options(
    spec: &Spec,
    source: &Demonstrations,
    name: &str,
    first: f32,
    count: usize,
) -> Result<()> {
    let Some(column) = source.column_index(name) else { return Ok(()) };

    for episode in &source.episodes {
        for (value, row) in episode.column(column).into_iter().zip(1..) {
            ensure!(
                value.fract() == 0.0 && (first..first + count as f32).contains(value),
                "{}, row {row}: {name} is {value}, and {} has {count} options there. Number them from {first}",
                episode.name,
                spec.name
            );
        }
    }
    Ok(())
}

/// Data holds a discrete action as the number of its option, and skills hold it one-hot. Returns the wires for that.
pub fn adopt_choices(spec: &Spec, source: &mut Demonstrations) -> Result<Vec<Wire>> {
    let stored = recorded_actions(source);
    let mut wires = Vec::new();
    if spec.choices.is_empty() || stored.len() != spec.choices.len() {
        return Ok(wires);
    }
    let mut actions = spec.actions.iter();
    for (choice, (&column, &count)) in stored.iter().zip(&spec.choices).enumerate() {
        // Our own recordings count from 0.
        let first =
            spec.first_choices.get(choice).copied().filter(|_| !source.is_from_robosuite).unwrap_or(0.0);
        let data = &source.columns[column].name;
        check_options(spec, source, data, first, count)?;
        wires.extend(
            actions.by_ref().take(count).zip(0..).map(|(action, option)| {
                Wire::new(&action.name, data, Reading::Option(first + option as f32))
            }),
        );
    }
    rewire(source, &wires).map(|()| wires)
}

/// For a task with no joints, the actions are learned, in its order, and the data's poses are only observed. With
/// `must_fit`, other actions than the task's are refused.
pub fn adopt_direct(spec: &Spec, source: &mut Demonstrations, must_fit: bool) -> Result<()> {
    if let [only] = &source.episodes[..]
        && only.rows() > 2 * spec.horizon
    {
        source.warnings.push(format!(
            "it is one episode of {} rows, and {} ends at {} steps. If it holds several, mark their ends",
            only.rows(),
            spec.name,
            spec.horizon
        ));
    }
    if source.chosen.is_empty()
        && let Some(columns) = action_columns(spec, source)
    {
        source.chosen = columns.iter().map(|&column| source.columns[column].name.clone()).collect();
    }
    let count = recorded_actions(source).len();
    ensure!(
        !must_fit
            || !source.chosen.is_empty()
            || count == 0
            || spec.actions.iter().any(|action| source.column_index(&action.name).is_some()),
        "they have {count} actions, and {} takes {}. Use this task's demonstrations, choose among them with demos.columns, or match them with skills.map",
        spec.name,
        spec.actions.len()
    );
    let learned = source.learned_columns();
    for column in &mut source.columns {
        if column.role.is_pose() && !learned.contains(column) {
            column.role = Role::Observation;
        }
    }
    Ok(())
}

/// Returns how the columns that are learned drive the task's robot. Refuses those of another robot.
pub fn wire(spec: &Spec, source: &Demonstrations, config: &SkillsConfig) -> Result<Vec<Wire>> {
    let learned = source.learned_columns();
    let robot = robot_columns(spec);
    let link = Link::new(&learned, &robot, &spec.name, &config.map)?;
    let wires = robot.into_iter().zip(link.sources()).filter_map(|(action, source)| {
        let (column, map) = source?;
        Some(Wire::new(&action.name, &learned[column].name, Reading::Scaled(map)))
    });
    Ok(wires.collect())
}

/// Puts the task's own actions in place of the data's.
pub fn rewire(source: &mut Demonstrations, wires: &[Wire]) -> Result<()> {
    source.chosen = wires.iter().map(|wire| wire.task.clone()).collect();
    let names = source.chosen.clone();
    source.rewire(wires, Role::Action, |column| column.role == Role::Action || names.contains(&column.name))
}

/// A recording of a model holds every action within ±1, and skills hold a direct one in its own units.
pub fn adopt_recorded(task: &Task, source: &mut Demonstrations, config: &SkillsConfig) {
    let spec = task.spec();
    let is_recording = spec.actions.iter().any(|action| action.actuation.is_direct())
        && source.is_from_robosuite
        && has_states(task, source);
    let Some(columns) = action_columns(spec, source).filter(|_| is_recording) else { return };
    let is_beside_poses =
        source.has_poses() && source.chosen.is_empty() && !learns_commands(spec, source, config);
    for (action, at) in spec.actions.iter().zip(columns).filter(|(action, _)| action.actuation.is_direct()) {
        for episode in &mut source.episodes {
            episode.values.column_mut(at).mapv_inplace(|value| action.actuation.stretch(value));
        }
        if is_beside_poses {
            // An actuator is often named after its joint.
            if let Some(joint) = source.column_index(&action.name) {
                source.columns[joint] = source.columns[joint].measured();
            }
            source.columns[at].name.clone_from(&action.name);
        }
    }
    if is_beside_poses {
        source.chosen =
            spec.action_names().into_iter().filter(|name| source.column_index(name).is_some()).collect();
    }
}
