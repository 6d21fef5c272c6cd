//! Finds each column of a task's observation in a data set.

use anyhow::{Result, ensure};
use zpolicy_sim::{Layout, Spec};
use zpolicy_skills::demos::{
    Adapter, Affine, Column, Demonstrations, DemosConfig, Reading, Role, Wire, listed_in_runs, match_columns,
    matching_advice, select,
};

use super::actions::check_options;

/// `demos.observations` with this one word uses none of the data's.
const IGNORE: &str = "ignore";

pub fn is_ignored(reading: &DemosConfig) -> bool {
    matches!(&reading.observations[..], [only] if only.eq_ignore_ascii_case(IGNORE))
}

pub fn task_names(spec: &Spec) -> Vec<&str> {
    spec.observation_names().map(String::as_str).collect()
}

/// For each of the `task`'s columns, the data's that holds it. The user's rules replace the task's own for a
/// published layout.
pub fn find(
    spec: &Spec,
    task: &[&str],
    spellings: &[Vec<&str>],
    reading: &DemosConfig,
) -> Result<Vec<Option<(usize, Affine)>>> {
    let fits = |layout: &&Layout| {
        spellings
            .iter()
            .any(|data| select(&layout.array, data).is_ok_and(|found| found.len() == layout.width))
    };
    let rules = match (&reading.observations[..], spec.layouts.iter().find(fits)) {
        _ if is_ignored(reading) => return Ok(vec![None; task.len()]),
        ([], Some(layout)) => &layout.map[..],
        (own, _) => own,
    };
    match_columns(task, spellings, rules)
}

pub fn advice(spec: &Spec, data: &[&str]) -> String {
    matching_advice(&task_names(spec), data)
}

pub fn are_all_there(spec: &Spec, source: &Demonstrations, reading: &DemosConfig) -> bool {
    let found = find(spec, &task_names(spec), &spellings(source, observed_names(source)), reading);
    found.is_ok_and(|found| found.iter().all(Option::is_some))
}

pub fn observed_names(source: &Demonstrations) -> Vec<&str> {
    let observed = source.columns.iter().filter(|column| column.role == Role::Observation);
    observed.map(|column| &*column.name).collect()
}

/// Returns these names, and then the arrays and the indices that they are stored under.
fn spellings<'a>(source: &'a Demonstrations, names: Vec<&'a str>) -> [Vec<&'a str>; 2] {
    let stored = names.iter().map(|name| source.stored_name(name)).collect();
    [names, stored]
}

/// Fills in the adapter's observations, and those that are missing.
pub fn wire(
    spec: &Spec,
    source: &mut Demonstrations,
    reading: &DemosConfig,
    adapter: &mut Adapter,
) -> Result<()> {
    let learned = source.learned_columns();
    // A rule may name any column, such as a goal that is stored under `infos`.
    let is_candidate = |column: &&Column| {
        (column.role == Role::Observation || !reading.observations.is_empty()) && !learned.contains(column)
    };
    let data =
        spellings(source, source.columns.iter().filter(is_candidate).map(|column| &*column.name).collect());
    let names = task_names(spec);
    let whole = find(spec, &names, &data, reading);
    let (found, options) = match (whole, wire_options(spec, source, &data, reading)?) {
        (Err(_), Some(options)) => (vec![None; names.len()], options),
        (whole, options) => (whole?, options.unwrap_or_default()),
    };
    let stored =
        |name: &str| found[names.iter().position(|known| *known == name)?].map(|(column, _)| data[0][column]);
    for (&name, own) in names.iter().zip(&found) {
        let offset = || {
            let part = name.strip_prefix("goal_offset")?;
            let achieved = stored(&format!("achieved_goal{part}"))?;
            Some(Wire::new(name, stored(&format!("desired_goal{part}"))?, Reading::Less(achieved.to_owned())))
        };
        let own = own.map(|(column, map)| Wire::new(name, data[0][column], Reading::Scaled(map)));
        match own.or_else(offset).or_else(|| options.iter().find(|wire| wire.task == name).cloned()) {
            Some(wire) => adapter.observations.push(wire),
            None if !spec.recorded_names().any(|needed| needed == name) => {}
            None => adapter.missing.push(name.to_owned()),
        }
    }
    if adapter.observations.is_empty() && !spec.has_pose() && !is_ignored(reading) && !names.is_empty() {
        ensure!(
            data[0].is_empty(),
            "their observations match none of {}'s, so the prior would be blind. {}. To go without, set demos.observations={IGNORE}",
            spec.name,
            advice(spec, &data[1])
        );
        source
            .warnings
            .push("it has no observations, so the skills and their prior cannot depend on the state".into());
    }
    Ok(())
}

/// Data holds a discrete observation as the number of its option, where the task's is one-hot. This matches the
/// observation in that form. `None` if it has no such part, or the rules do not fit that form.
fn wire_options(
    spec: &Spec,
    source: &Demonstrations,
    data: &[Vec<&str>; 2],
    reading: &DemosConfig,
) -> Result<Option<Vec<Wire>>> {
    // Each column has its name, and the options that it chooses among with the task's columns for them.
    let mut columns = Vec::new();
    for group in &spec.observations {
        let Some(one_hot) = spec.one_hots.iter().find(|one_hot| one_hot.group == group.name) else {
            columns.extend(group.columns.iter().map(|name| (name.clone(), None)));
            continue;
        };
        let mut rest = &group.columns[..];
        for (choice, (&first, &options)) in one_hot.firsts.iter().zip(&one_hot.options).enumerate() {
            columns.push((
                format!("{}.{choice}", group.name),
                rest.split_off(..options).map(|own| (first, own)),
            ));
        }
    }
    let names = Vec::from_iter(columns.iter().map(|(name, _)| &**name));
    let Some(found) = find(spec, &names, data, reading).ok().filter(|_| !spec.one_hots.is_empty()) else {
        return Ok(None);
    };
    let mut wires = Vec::new();
    for ((name, choice), found) in columns.iter().zip(found) {
        let Some((column, map)) = found else { continue };
        let data = data[0][column];
        let Some((first, options)) = choice else {
            wires.push(Wire::new(name, data, Reading::Scaled(map)));
            continue;
        };
        check_options(spec, source, data, *first, options.len())?;
        wires.extend(
            options
                .iter()
                .zip(0..)
                .map(|(task, option)| Wire::new(task, data, Reading::Option(first + option as f32))),
        );
    }
    Ok(Some(wires))
}

/// Puts the columns that the task observes in place of the data's own observations. Returns a note of any that go unused.
pub fn rewire(
    source: &mut Demonstrations,
    adapter: &Adapter,
    reading: &DemosConfig,
) -> Result<Option<String>> {
    let wires = &adapter.observations;
    let learned = source.learned_columns();
    let goes = |column: &Column| {
        (column.role == Role::Observation || wires.iter().any(|wire| wire.task == column.name))
            && !learned.contains(column)
    };
    let is_unused = |column: &&Column| goes(column) && !wires.iter().any(|wire| wire.data == column.name);
    let unused = Vec::from_iter(source.columns.iter().filter(is_unused).map(|column| &*column.name));
    let note = (!unused.is_empty() && !is_ignored(reading))
        .then(|| format!("the task does not observe {}", listed_in_runs(&unused)));
    source.rewire(wires, Role::Observation, goes)?;
    Ok(note)
}

/// Gives a data set that is only to be shown the task's names for its observations.
pub fn match_observations(spec: &Spec, source: &mut Demonstrations, reading: &DemosConfig) -> Result<()> {
    let mut adapter = Adapter::default();
    wire(spec, source, reading, &mut adapter)?;
    rewire(source, &adapter, reading).map(drop)
}
