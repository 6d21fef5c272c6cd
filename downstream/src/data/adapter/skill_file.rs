//! Adapts skills that were pretrained apart to a task. Their means and scales stand in for their data.

use anyhow::{Result, anyhow, ensure};
use itertools::{Itertools, izip};
use ndarray::Array2;
use zpolicy_sim::{ActionColumn, Spec, Task};
use zpolicy_skills::demos::{Affine, Demonstration, Demonstrations, DemosConfig, Role, Unit, find_camera};
use zpolicy_skills::{Description, Link, Skills, SkillsConfig};

use super::compared::{Compared, IF_RIGHT, Spread};
use super::starts::Starts;
use super::{actions, limits, observations, ranges, units};
use crate::data::commands::robot_columns;
use crate::execution::seeing::as_seen;

/// The data is taken to lie within this many deviations of its mean.
const DEVIATIONS: f32 = 4.0;

/// Gives the skills the task's names for their observations, and its units for their actions.
pub fn adapt_skills(
    mut skills: Skills,
    task: &Task,
    reading: &DemosConfig,
    config: &SkillsConfig,
) -> Result<Skills> {
    let stored = skills.description.clone();
    let spec = task.spec();
    let is_direct = !spec.has_pose() && !stored.architecture.is_flat();
    let robot = robot_columns(spec);
    ensure!(
        !is_direct
            || !config.map.is_empty()
            || stored.columns.iter().any(|column| column.role == Role::Action),
        "they were learned from measured poses, and {0} takes actions. Pretrain them with task.name={0}",
        spec.name
    );
    let link = is_direct.then(|| Link::new(&stored.columns, &robot, &spec.name, &config.map)).transpose()?;
    let cameras = spec.images.iter().map(|image| image.name.clone()).collect_vec();
    for (name, _) in skills.description.estimator.iter_mut().flat_map(|own| &mut own.images) {
        find_camera(name, &cameras).into_iter().for_each(|at| name.clone_from(&cameras[at]));
    }
    skills
        .estimator
        .iter_mut()
        .zip(&skills.description.estimator)
        .for_each(|(own, named)| own.description = named.clone());
    let seen = as_seen(spec, &skills)?;
    adopt_names(&mut skills.description, &seen, reading)?;
    let Some(link) = link else { return Ok(skills) };

    let misfits = |description: &Description| {
        let misfit = |(action, source): (&ActionColumn, Option<(usize, Affine)>)| {
            source.map_or(0.0, |(column, map)| {
                units::misfit(spec, &action.name, map.of_range([description.mean[column]; 2]))
            })
        };
        spec.actions.iter().zip(link.sources()).map(misfit).collect_vec()
    };
    let score = |description: &Description| misfits(description).iter().sum::<f32>();
    let as_pretrained = skills.description.clone();
    for kinds in units::KINDS.into_iter().filter(|_| config.map.is_empty()) {
        let restored = as_recorded(as_pretrained.clone(), kinds);
        if score(&restored) < score(&skills.description) {
            skills.description = restored;
        }
    }
    if !reading.skip_check {
        for (ActionColumn { name, .. }, misfit) in spec.actions.iter().zip(misfits(&skills.description)) {
            ensure!(
                misfit < 1.0,
                "their {name} is far outside the limits of {}. Scale it, as in 'skills.map={name}=COLUMN*SCALE'. {IF_RIGHT}",
                spec.name
            );
        }
        if let Some(shown) = extremes(&skills.description) {
            limits::check(task, &shown, &actions::wire(spec, &shown, config)?)?;
        }
        check_observations(task, &stored, &skills.description)?;
    }
    // The skills keep their normalisation as a tensor too.
    Skills::from_file(&skills.to_file()?, skills.device())
}

/// Returns an episode that mostly has the data's mean, and reaches both ends of its range.
fn extremes(skills: &Description) -> Option<Demonstrations> {
    let ranges = skills.ranges.as_ref()?;
    let value =
        |(row, column): (usize, usize)| ranges[column].get(row).copied().unwrap_or(skills.mean[column]);
    let episode =
        Demonstration { values: Array2::from_shape_fn((10, ranges.len()), value), ..Default::default() };
    Some(Demonstrations {
        columns: skills.columns.clone(),
        chosen: skills.columns.iter().map(|column| column.name.clone()).collect(),
        episodes: vec![episode],
        ..Default::default()
    })
}

/// Converts these kinds of action back to the units that they were recorded in.
fn as_recorded(mut skills: Description, kinds: [bool; 2]) -> Description {
    let is_action =
        |name: &str| skills.columns.iter().any(|column| column.name == name && column.role == Role::Action);
    let is_restored = |(name, unit): &mut (String, Unit)| units::is_among(*unit, kinds) && is_action(name);
    let restored =
        skills.adapters.iter_mut().flat_map(|own| own.converted.extract_if(.., is_restored)).collect_vec();
    skills.envelope.take_if(|_| !restored.is_empty());
    for (index, column) in skills.columns.iter().enumerate() {
        let back = units::conversion(&restored, &column.name).inverse();
        skills.mean[index] = back.of(skills.mean[index]);
        skills.scale[index] *= back.scale as f32;
        skills.ranges.iter_mut().for_each(|ranges| ranges[index] = back.of_range(ranges[index]));
        skills.first_pose.iter_mut().for_each(|pose| pose[index] = back.of(pose[index]));
    }
    skills
}

/// Returns the names, the means and the scales of what the decoder observes, or else the prior.
fn observed(skills: &Description) -> (&[String], &[f32], &[f32]) {
    match &skills.prior {
        Some(prior) if skills.architecture.observations.is_empty() => {
            (&prior.observations, &prior.mean, &prior.scale)
        }
        _ => (&skills.architecture.observations, &skills.observation_mean, &skills.observation_scale),
    }
}

/// `stored` has the data's names, and `adapted` the task's.
fn check_observations(task: &Task, stored: &Description, adapted: &Description) -> Result<()> {
    let (names, means, scales) = observed(adapted);
    let starts = Starts::of(task);
    let mut columns = Vec::new();
    for (name, data_name, mean, scale) in
        izip!(names.iter().cloned(), observed(stored).0.iter().cloned(), means, scales)
    {
        let Some(task) = starts.spread(&name)? else { continue };
        let data = Spread::of([-DEVIATIONS, DEVIATIONS].map(|away| mean + away * scale).into_iter());
        // Where the data started is not known, and so neither is the size of its starts.
        let data_starts = Spread { size: 0.0, ..data };
        columns.push(Compared { name, data_name, open_role: None, task, data, data_starts });
    }
    let name = &task.spec().name;
    ranges::check(name, &columns, 1).map(drop).map_err(|fault| {
        anyhow!("{fault}. Trained skills take another order, but for another unit pretrain them with task.name={name} and that setting")
    })
}

/// Renames the skills' observation columns to the task's. The prior reads all its columns or none.
fn adopt_names(skills: &mut Description, spec: &Spec, reading: &DemosConfig) -> Result<()> {
    let task = observations::task_names(spec);
    for names in skills.observations_mut() {
        let data = names.iter().map(String::as_str).collect_vec();
        if data.iter().all(|name| task.contains(name)) {
            continue;
        }
        let found = observations::find(spec, &task, std::slice::from_ref(&data), reading)?;
        ensure!(
            found.iter().flatten().all(|(_, map)| *map == Affine::IDENTITY),
            "demos.observations cannot scale what trained skills read. Pretrain them with task.name and that rule set"
        );
        let new_name = |own: usize| {
            Some(
                task[found.iter().position(|column| column.is_some_and(|(column, _)| column == own))?]
                    .to_owned(),
            )
        };
        match (0..names.len()).map(new_name).collect::<Option<Vec<_>>>() {
            Some(renamed) => names.clone_from_slice(&renamed),
            None => ensure!(
                spec.has_pose() || observations::is_ignored(reading),
                "they read observations that {} lacks, so the prior would be blind. {}. Or pretrain them with \
                 task.name set, or go without by demos.observations=ignore",
                spec.name,
                observations::advice(spec, &data)
            ),
        }
    }
    Ok(())
}
