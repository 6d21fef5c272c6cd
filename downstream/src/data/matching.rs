//! Gives the observations of demonstrations, and of skills from a file, the names of a task's own.

use anyhow::{Result, ensure};
use ndarray::Array2;
use zpolicy_sim::{Layout, Spec};
use zpolicy_skills::Description;
use zpolicy_skills::demos::{self, Column, Demonstrations, DemosConfig, Matching, Role, array_width};

use super::in_task::replace;

/// `demos.observations` with this one word uses none of the data's.
const IGNORE: &str = "ignore";

fn is_ignored(reading: &DemosConfig) -> bool {
    matches!(&reading.observations[..], [only] if only.eq_ignore_ascii_case(IGNORE))
}

/// For each of the task's columns, the one of `data` that holds it. The user's rules replace the
/// task's own for a published layout.
fn find(spec: &Spec, data: &[&str], reading: &DemosConfig) -> Result<Vec<Option<usize>>> {
    let task: Vec<_> = spec.observation_names().map(String::as_str).collect();
    let fits = |layout: &&Layout| array_width(&layout.array, data) == layout.width;
    let rules = match (&reading.observations[..], spec.layouts.iter().find(fits)) {
        _ if is_ignored(reading) => return Ok(vec![None; task.len()]),
        ([], Some(layout)) => &layout.map[..],
        (own, _) => own,
    };
    Ok(Matching::new(&task, data, rules)?.0)
}

pub fn advice(spec: &Spec, data: &[&str]) -> String {
    Matching::advice(&Vec::from_iter(spec.observation_names().map(String::as_str)), data)
}

pub fn has_every_observation(spec: &Spec, source: &Demonstrations, reading: &DemosConfig) -> bool {
    find(spec, &observed_names(source), reading).is_ok_and(|found| found.iter().all(Option::is_some))
}

pub fn observed_names(source: &Demonstrations) -> Vec<&str> {
    let observed = source.columns.iter().filter(|column| column.role == Role::Observation);
    observed.map(|column| &*column.name).collect()
}

/// Whether the prior knows the robot's pose without any observation. A direct action is no pose.
pub fn has_pose(spec: &Spec) -> bool {
    !spec.actions.iter().all(|action| action.actuation.is_direct())
}

/// Puts the columns that the task observes in place of the data's own observations.
pub fn match_observations(spec: &Spec, source: &mut Demonstrations, reading: &DemosConfig) -> Result<()> {
    let learned = source.learned_columns();
    // A rule may name any column, such as a goal that is stored under `infos`.
    let is_candidate = |&column: &usize| {
        let column = &source.columns[column];
        (column.role == Role::Observation || !reading.observations.is_empty()) && !learned.contains(column)
    };
    let candidates: Vec<_> = (0..source.columns.len()).filter(is_candidate).collect();
    let data: Vec<_> = candidates.iter().map(|&column| &*source.columns[column].name).collect();
    let (found, names) = (find(spec, &data, reading)?, Vec::from_iter(spec.observation_names()));
    ensure!(
        found.iter().any(Option::is_some) || data.is_empty() || has_pose(spec) || is_ignored(reading),
        "their observations match none of {}'s, so the prior would be blind. {}. To go without, set demos.observations={IGNORE}",
        spec.name,
        advice(spec, &data)
    );
    if data.is_empty() && !has_pose(spec) && !is_ignored(reading) {
        source
            .warnings
            .push("it has no observations, so the skills and their prior cannot depend on the state".into());
        return Ok(());
    }
    let stored = |name: &str| Some(candidates[found[names.iter().position(|known| *known == name)?]?]);
    // Each is a stored column, less another for the offset to a goal.
    let recipe = |(name, own): (&&String, &Option<usize>)| {
        let offset = || {
            let part = name.strip_prefix("goal_offset")?;
            Some((stored(&format!("desired_goal{part}"))?, Some(stored(&format!("achieved_goal{part}"))?)))
        };
        let column = Column { name: (*name).clone(), role: Role::Observation };
        Some((column, own.map(|own| (candidates[own], None)).or_else(offset)?))
    };
    let (columns, recipes): (Vec<_>, Vec<_>) = names.iter().zip(&found).filter_map(recipe).unzip();
    let values = |episode: &demos::Demonstration| {
        Array2::from_shape_fn((episode.rows(), recipes.len()), |(row, column)| {
            let (own, less) = recipes[column];
            episode.values[[row, own]] - less.map_or(0.0, |less| episode.values[[row, less]])
        })
    };
    let (values, taken) = (source.episodes.iter().map(values).collect(), columns.clone());
    let goes = |column: &Column| {
        let is_renamed = taken.iter().any(|new| new.name == column.name);
        (column.role == Role::Observation || is_renamed) && !learned.contains(column)
    };
    replace(source, goes, columns, values)
}

/// Renames the skills' observation columns to the task's. The prior reads all its columns or none.
pub fn adopt_names(skills: &mut Description, spec: &Spec, reading: &DemosConfig) -> Result<()> {
    let task: Vec<_> = spec.observation_names().collect();
    for names in
        skills.observations_mut().into_iter().filter(|names| !names.iter().all(|name| task.contains(&name)))
    {
        let data: Vec<_> = names.iter().map(String::as_str).collect();
        let found = find(spec, &data, reading)?;
        let new_name = |own: usize| Some(task[found.iter().position(|&column| column == Some(own))?].clone());
        match (0..names.len()).map(new_name).collect::<Option<Vec<_>>>() {
            Some(renamed) => names.clone_from_slice(&renamed),
            None => ensure!(
                has_pose(spec) || is_ignored(reading),
                "they read observations that {} lacks, so the prior would be blind. {}. Or pretrain them with \
                 task.name set, or go without by demos.observations={IGNORE}",
                spec.name,
                advice(spec, &data)
            ),
        }
    }
    Ok(())
}
