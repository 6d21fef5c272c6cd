//! A data set with no task beside it: the settings that describe its robot, and its columns under that robot's names.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use zpolicy_files::counted;
use zpolicy_sim::{Spec, TaskConfig, words};
use zpolicy_skills::demos::{
    self, Adapter, Affine, Column, Demonstrations, DemosConfig, Field, Reading, Role, Wire, find_camera,
    listed,
};
use zpolicy_skills::{FrozenEncoder, SkillsConfig, phrases};

use super::adapter::limit_with_room;

/// A file keeps observations in a group, which is no part of what the robot calls them.
fn without_group(name: &str) -> &str {
    ["obs/", "observations/"].iter().find_map(|group| name.strip_prefix(group)).unwrap_or(name)
}

/// Returns the array and the index that a column is stored under. One that stands alone is an array of one.
fn place(field: &Field) -> (&str, usize) {
    let stored = without_group(field.facts.stored_as.as_deref().unwrap_or(&field.name));
    let indexed = stored.rsplit_once('.').and_then(|(array, index)| Some((array, index.parse().ok()?)));
    indexed.unwrap_or((stored, 0))
}

/// Lists what the robot measures, as arrays in the order of their recording.
fn observed(schema: &[Field]) -> Vec<(&str, Vec<&Field>)> {
    let measured = schema.iter().filter(|field| field.role.is_pose() || field.role == Role::Observation);
    let arrays = measured.clone().map(|field| place(field).0).unique();
    let of = |array| {
        measured
            .clone()
            .filter(|field| place(field).0 == array)
            .sorted_by_key(|field| place(field).1)
            .collect()
    };
    arrays.map(|array| (array, of(array))).collect()
}

/// Lists the columns to foretell: those that were chosen, or else the actions, or else the poses.
fn commanded<'a>(schema: &'a [Field], chosen: &[String]) -> Vec<&'a Field> {
    let with =
        |is_wanted: fn(Role) -> bool| schema.iter().filter(|field| is_wanted(field.role)).collect_vec();
    let chosen =
        chosen.iter().filter_map(|name| schema.iter().find(|field| field.name == *name)).collect_vec();
    let mut actions = with(|role| role == Role::Action);
    if actions.iter().map(|field| place(field).0).all_equal() {
        actions.sort_by_key(|field| place(field).1);
    }
    [chosen, actions, with(Role::is_pose)].into_iter().find(|found| !found.is_empty()).unwrap_or_default()
}

/// Fills in the settings that describe the robot of these demonstrations, where they are not set. Returns a note of that.
pub fn describe_data(task: &mut TaskConfig, reading: &DemosConfig, config: &SkillsConfig) -> Result<String> {
    let paths = &config.demos;
    ensure!(
        !paths.is_empty(),
        "{} needs its data in skills.demos. Give the path itself, as in `zpolicy train PATH`",
        task.name
    );
    let found = demos::inspect(paths, reading)?;
    let batch = &found.batch;
    let actions = commanded(&batch.schema, &found.chosen);
    ensure!(
        !actions.is_empty(),
        "{} has no actions and no poses to learn. Choose some with demos.columns",
        task.name
    );
    let rate_hz = task.rate_hz.or(batch.steps.rate_hz()).with_context(|| {
        format!("{} has no clock, so its rate is unknown. Set demos.rate_hz to its rows a second", task.name)
    })?;
    task.rate_hz = Some(rate_hz);
    let longest = batch.rows.iter().copied().max().unwrap_or(1) as f64;
    let steps = longest * rate_hz / batch.steps.rate_hz().unwrap_or(rate_hz);
    task.horizon.get_or_insert((steps as usize).clamp(1, 50_000));
    let arrays = observed(&batch.schema);
    task.observations = arrays.iter().map(|(array, own)| format!("{array}={}", own.len())).collect();
    let limit = |(index, field): (usize, &&Field)| limit_with_room(&format!("action.{index}"), field.range);
    task.action_limits = actions.iter().enumerate().map(limit).collect();

    let pictures = found.pictures.iter().map(|name| without_group(name).to_owned()).collect_vec();
    let own_name = |name: &String| {
        let at = find_camera(name, &pictures).with_context(|| match &pictures[..] {
            [] => format!("task.cameras has {name}, and the data has no pictures. Leave it out"),
            _ => {
                format!("task.cameras has {name}, and the data has {}. Name some of those", listed(&pictures))
            }
        })?;
        anyhow::Ok(pictures[at].clone())
    };
    task.cameras = match (config.encoder, &task.cameras[..]) {
        (Some(FrozenEncoder::None), _) => Vec::new(),
        (_, []) => pictures.iter().filter(|name| !name.to_lowercase().contains("depth")).cloned().collect(),
        (_, named) => named.iter().map(own_name).try_collect()?,
    };
    ensure!(
        !arrays.is_empty() || !task.cameras.is_empty(),
        "{} observes nothing, so no policy could tell what to do. Give data with the robot's state or its pictures",
        task.name
    );
    let sentences = batch.instructions.iter().map(|text| words(text).collect_vec()).unique().collect_vec();
    if sentences.len() > 1 && task.vocabulary.is_empty() {
        task.vocabulary = sentences.concat().into_iter().sorted().dedup().collect();
    }
    let told = (sentences.len() > 1).then(|| format!("{} sentences", sentences.len()));
    let inputs = arrays.iter().map(|(array, own)| format!("{array} ({})", own.len()));
    let inputs = inputs.chain(task.cameras.iter().cloned()).chain(told);
    Ok(format!(
        "the policy reads {}, and gives {} at {rate_hz} Hz",
        listed(inputs),
        counted(actions.len(), "action")
    ))
}

/// Gives the data its task's names, in the units that it was recorded in. Where it has no actions, each is the next pose.
pub fn adopt(spec: &Spec, source: &mut Demonstrations, adapter: &mut Adapter) -> Result<()> {
    let schema = source.schema.clone();
    let wire =
        |(task, field): (&String, &Field)| Wire::new(task, &field.name, Reading::Scaled(Affine::IDENTITY));
    let measured = observed(&schema).into_iter().flat_map(|(_, own)| own).collect_vec();
    let commanded = commanded(&schema, &source.chosen);
    ensure!(
        [measured.len(), commanded.len()] == [spec.observation_size(), spec.actions.len()],
        "their columns are not those of {}. Give the data that the run began with",
        spec.name
    );
    adapter.observations = spec.observation_names().zip(measured).map(wire).collect();
    adapter.actions = spec.action_names().iter().zip(commanded.iter().copied()).map(wire).collect();
    source.drop_rows_without_poses();
    let order = adapter
        .actions
        .iter()
        .chain(&adapter.observations)
        .filter_map(|wire| source.column_index(&wire.data));
    let order = order.collect_vec();
    for episode in &mut source.episodes {
        episode.values = episode.values.select(ndarray::Axis(1), &order).as_standard_layout().into_owned();
        for column in commanded.iter().positions(|field| field.role != Role::Action) {
            (1..episode.rows())
                .for_each(|row| episode.values[[row - 1, column]] = episode.values[[row, column]]);
        }
    }
    source.chosen = spec.action_names();
    let actions = source.chosen.iter().map(|name| Column::new(name, Role::Action));
    source.columns =
        actions.chain(spec.observation_names().map(|name| Column::new(name, Role::Observation))).collect();
    // Poses stay in their own units here, so a doubt about those does not matter.
    source.warnings.retain(|warning| !warning.starts_with(demos::NO_POSES));
    Ok(())
}

/// Holds out whole episodes, evenly spread and the same for every seed, unless the data names its own.
pub fn hold_out(source: &mut Demonstrations, share: f64) {
    let episodes = source.episodes.len();
    let count = ((share * episodes as f64).ceil() as usize).min(episodes / 2);
    if source.held_out.is_empty() {
        source.held_out = (0..count).map(|nth| (2 * nth + 1) * episodes / (2 * count)).collect();
    }
}

/// Adds a column for each of these phrases, or for each that tells the episodes' sentences apart. Returns the phrases.
pub fn add_phrases(sources: &mut [Demonstrations], given: Option<&[String]>) -> Result<Vec<String>> {
    let words_of = |sentence: &Option<String>| sentence.iter().flat_map(|text| words(text)).collect_vec();
    let episodes = sources.iter().flat_map(|source| &source.episodes);
    let sentences = episodes.map(|episode| words_of(&episode.instruction)).filter(|own| !own.is_empty());
    let chosen = given.map_or_else(|| phrases::choose(&sentences.collect_vec()), <[_]>::to_vec);
    let names = phrases::columns(&chosen);
    for source in sources.iter_mut().filter(|_| !chosen.is_empty()) {
        let told = source.episodes.iter().filter(|episode| episode.rows() > 0);
        let mut told = told
            .map(|episode| phrases::values(&chosen, &words_of(&episode.instruction)))
            .collect_vec()
            .into_iter();
        let columns = names.iter().map(|name| Column::new(name, Role::Observation)).collect();
        source.replace_columns(
            |column| names.contains(&column.name),
            columns,
            |row, _, added| {
                if row == 0 {
                    added.copy_from_slice(&told.next().context("an episode has no sentence")?);
                }
                Ok(())
            },
        )?;
    }
    Ok(chosen)
}
