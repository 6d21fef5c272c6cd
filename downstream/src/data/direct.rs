//! Demonstrations of direct actions, which skills hold as they are and in their own units.

use anyhow::{Result, ensure};
use ndarray::Array2;
use zpolicy_sim::{Actuation, Spec, Task};
use zpolicy_skills::SkillsConfig;
use zpolicy_skills::demos::{Column, Demonstration, Demonstrations, Role};

use super::commands::{action_columns, learns_commands};
use super::in_task::{replace, states_in_task};

/// Experts often overshoot a limit, and count on the environment to clip. An action is taken to be in other
/// units only if it is this many half ranges from the middle.
const FAR: f32 = 2.0;

/// Data holds a discrete action as the number of its option, and skills hold it one-hot.
pub fn adopt_choices(spec: &Spec, source: &mut Demonstrations) -> Result<()> {
    let stored = Vec::from_iter(
        (0..source.columns.len()).filter(|&column| source.columns[column].role == Role::Action),
    );
    if spec.choices.is_empty() || stored.len() != spec.choices.len() {
        return Ok(());
    }
    let one_hot = |episode: &Demonstration| {
        let mut values = Vec::new();
        for (number, row) in episode.values.rows().into_iter().enumerate() {
            let own = Vec::from_iter(stored.iter().map(|&column| row[column]));
            for (value, &options) in own.iter().zip(&spec.choices) {
                ensure!(
                    value.fract() == 0.0 && (0.0..options as f32).contains(value),
                    "{}, row {}: an action is {value}, and {} has {options} options. Number them from 0",
                    episode.name,
                    number + 1,
                    spec.name
                );
            }
            values.extend(spec.pose_of(&own));
        }
        Ok(Array2::from_shape_vec((episode.rows(), spec.actions.len()), values)?)
    };
    let values = source.episodes.iter().map(one_hot).collect::<Result<_>>()?;
    let columns = spec.actions.iter().map(|action| Column { name: action.name.clone(), role: Role::Action });
    replace(source, |column| column.role == Role::Action, columns.collect(), values)
}

/// A recording of a model holds every action within ±1, and skills hold a direct one in its own units.
pub fn adopt_recorded(task: &Task, source: &mut Demonstrations, config: &SkillsConfig) {
    let spec = task.spec();
    let is_recording = spec.actions.iter().any(|action| action.actuation.is_direct())
        && source.is_from_robosuite
        && source.episodes.first().is_some_and(|first| states_in_task(task, source, first).is_some());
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
        let names = spec.actions.iter().map(|action| action.name.clone());
        source.chosen = names.filter(|name| source.column_index(name).is_some()).collect();
    }
}

/// Refuses actions that cannot be those of a task with no poses, and warns of episodes that have run together.
pub fn check(spec: &Spec, source: &mut Demonstrations) -> Result<()> {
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
    let Some(columns) = action_columns(spec, source) else {
        let count = source.columns.iter().filter(|column| column.role == Role::Action).count();
        ensure!(
            count == 0 || spec.actions.iter().any(|action| source.column_index(&action.name).is_some()),
            "they have {count} actions, and {} takes {}. Use this task's demonstrations, choose among them with demos.columns, or match them with skills.map",
            spec.name,
            spec.actions.len()
        );
        return Ok(());
    };
    let cells = || {
        spec.actions.iter().zip(&columns).flat_map(|(action, &column)| {
            source
                .episodes
                .iter()
                .flat_map(move |episode| episode.values.column(column))
                .map(move |&value| (action, value))
        })
    };
    let mut far = cells().filter(|(action, value)| action.actuation.shrink(*value).abs() > FAR);
    if let Some((action, value)) = far.next()
        && let Actuation::Direct { range: [low, high] } = action.actuation
    {
        ensure!(
            2 * (1 + far.count()) <= cells().count(),
            "most of their actions are far outside the limits of {}: {} is {value}, where it takes {low} to {high}. Convert them to its units",
            spec.name,
            action.name
        );
    }
    Ok(())
}
