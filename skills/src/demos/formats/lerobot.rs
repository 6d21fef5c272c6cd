//! LeRobot: `meta/info.json` describes the Parquet files under `data/`. Each holds one episode in
//! version 2 and many in version 3, and both number their rows' episodes.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::arrays::{Array, aligned, find, outcomes_in};
use super::file::{read_companion, texts};
use super::flat::add_flat;
use super::{lerobot_pictures, parquet};
use crate::demos::{
    Basis, DataFrame, Intake, Role, Series, Unit, excerpt, give_unit, grippers, hands, labels, words,
};

pub const INFO: &str = "meta/info.json";

/// The first of these features that a data set has is the robot's state. openpi's have the second.
const STATES: [&str; 2] = ["observation.state", "state"];
/// The starts of the `robot_type`s whose grippers run from 0 to 100.
const CALIBRATED: [&str; 5] = ["so100_", "so101", "so_", "koch_", "lekiwi"];
/// These record their joints from −100 to 100 unless they are told otherwise, and their grippers as those do.
const NORMALISED: &str = "omx";
/// Seconds by which LeRobot lets a stamp differ from its frame's time.
const TOLERANCE: f64 = 1e-4;

/// A Parquet file outside a data set is read as a plain table.
pub fn read(path: &Path, intake: &mut Intake) -> Result<()> {
    let arrays = parquet::read(path, |name| !intake.ignores(name) && !name.starts_with("__index"))?;
    let whole_path = std::path::absolute(path)?;
    let Some(root) = whole_path.ancestors().skip(1).take(4).find(|folder| folder.join(INFO).is_file()) else {
        intake.format = "parquet";
        return add_flat("", arrays, intake);
    };
    let parse = |text: String| {
        serde_json::from_str(&text).map_err(|error| anyhow!("{error}. Copy it again from its source"))
    };
    let info: Value = read_companion(&root.join(INFO)).and_then(parse).context(INFO)?;
    intake.format = "lerobot";
    intake.promised_episodes = info["total_episodes"].as_u64();
    credit_from_card(root, intake);

    let rows = arrays.first().map_or(0, Array::rows);
    let mut arrays = aligned(arrays, rows, intake)?;
    let outcomes = outcomes_in(&arrays);
    let instructions = find(&arrays, "task_index")
        .map_or(Ok(Vec::new()), |tasks| instructions(root, &tasks.values.to_vec()))?;
    // A picture's `path` that is null throughout is stored as numbers.
    let is_of_picture =
        |name: &str| name.strip_suffix(".path").is_some_and(|own| info["features"][own]["dtype"] == "image");
    arrays.retain(|array| !labels::is_bookkeeping(&array.name) && !is_of_picture(&array.name));
    let state = STATES.into_iter().find(|state| find(&arrays, state).is_some());
    let series = arrays.into_iter().flat_map(|array| {
        let is_state = state == Some(&array.name);
        named(&info["features"][&array.name]["names"], array, is_state)
    });
    let mut frame = DataFrame { outcomes, instructions, ..DataFrame::new("", series.collect()) };
    let numbers = frame.take(|name| name == "episode_index").pop();
    if let Some(numbers) = &numbers {
        frame.split_by(numbers)?;
    }
    let stamps = frame.take(|name| name == "timestamp").pop().map(|series| series.values.to_vec());
    let steady = info["fps"].as_f64().filter(|&fps| fps > 0.0).map(|fps| frame.times_at(fps));
    let times = stamps.as_ref().or(steady.as_ref());
    let episodes = frame.episodes.iter().map(|(_, rows)| {
        let stamps = rows.clone().map(|row| times.map_or(f64::NAN, |times| times[row]));
        (numbers.as_ref().map_or(0.0, |numbers| numbers.values.get(rows.start)), stamps.collect())
    });
    lerobot_pictures::add(root, &info, path, rows, episodes, intake)?;
    // Stamps are 32-bit, so the stated rate is the more exact where the two agree.
    let agrees =
        |steady: &Vec<f64>| stamps.iter().flatten().zip(steady).all(|(a, b)| (a - b).abs() < TOLERANCE);
    frame.times = steady.filter(agrees).or(stamps);
    labels::keep_one_array_of_actions(&mut frame.series);
    hands::find(&mut frame.series);
    give_units(info["robot_type"].as_str().unwrap_or_default(), &mut frame.series, intake);
    intake.add(frame)
}

fn give_units(robot: &str, series: &mut [Series], intake: &mut Intake) {
    let robot = robot.trim_start_matches("bi_");
    let is_normalised = robot.starts_with(NORMALISED);
    if !is_normalised && !CALIBRATED.iter().any(|start| robot.starts_with(start)) {
        return;
    }
    intake.angles.other_unit = Some("either degrees, or −100 to 100 of each joint's calibrated range");
    if is_normalised && intake.config.degrees != Some(true) {
        give_unit(series, Role::Joint, Unit::Calibrated);
    }
    if intake.config.gripper_open.is_none() {
        give_unit(series, Role::Gripper, grippers::PERCENT);
    }
}

#[derive(Deserialize)]
struct Listed {
    task_index: f64,
    task: String,
}

/// Returns each row at which the task changes, with its text. Version 2 lists the tasks in JSON, and 3 in Parquet.
fn instructions(root: &Path, numbers: &[f64]) -> Result<Vec<(usize, String)>> {
    let listed = root.join("meta/tasks.jsonl");
    let table = root.join("meta/tasks.parquet");
    let mut tasks = BTreeMap::new();
    if listed.is_file() {
        for (line, number) in
            read_companion(&listed)?.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty())
        {
            let Listed { task_index, task } = serde_json::from_str(line).map_err(|error| {
anyhow!(r#"meta/tasks.jsonl, line {number}: {error}. Write each line as {{"task_index": 0, "task": "TEXT"}}"#)
})?;
            tasks.insert(task_index as i64, task);
        }
    } else if table.is_file() {
        let arrays = parquet::read(&table, |name| name == "task_index").context("meta/tasks.parquet")?;
        let mut own = arrays.iter().flat_map(|array| array.values.iter());
        let add = |text: &[u8]| {
            tasks
                .extend(own.next().map(|number| (number as i64, String::from_utf8_lossy(text).into_owned())));
            Ok(())
        };
        parquet::for_each_bytes(&table, |_| true, add).context("meta/tasks.parquet")?;
    }
    let changes = numbers.iter().enumerate().dedup_by(|a, b| a.1 == b.1).filter(|_| !tasks.is_empty());
    let text = |(row, &number): (usize, &f64)| {
        let text = tasks.get(&(number as i64)).with_context(|| {
format!("row {}: the meta folder lists no task {number}. Copy it again from its source, or set demos.ignore=task_index", row + 1)
})?;
        Ok((row, text.clone()))
    };
    changes.map(text).collect()
}

/// The state's columns are poses under their own names. Others carry their feature's name too.
fn named(names: &Value, array: Array, is_state: bool) -> Vec<Series> {
    let feature = array.name.clone();
    let names = texts(names);
    let role = match words(&feature).next().unwrap_or_default() {
        _ if is_state => Role::Joint,
        "action" | "actions" if labels::role(&feature, Role::State) == Role::Action => Role::Action,
        "observation" | "observations" => Role::Observation,
        _ => Role::State,
    };
    // The format does not say that a state is made of joints.
    let mut series = array.into_series(if is_state { Basis::Guess } else { Basis::Format }, |_| role);
    let is_usable = names.len() == series.len() && names.iter().all_unique();
    for (series, name) in series.iter_mut().zip(names).filter(|_| is_usable) {
        if is_state {
            let role = Some(labels::role(name, Role::Joint)).filter(|role| role.is_pose());
            series.rename(name.to_owned(), role.unwrap_or(Role::Observation));
        } else if name != feature {
            series.rename(format!("{feature}.{name}"), role);
        }
    }
    series
}

/// The data set's card states its licence in its front matter.
fn credit_from_card(root: &Path, intake: &mut Intake) {
    let card = read_companion(&root.join("README.md")).unwrap_or_default();
    if let Some(licence) = card.lines().find_map(|line| line.strip_prefix("license:")) {
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        intake.credits.push(format!("the LeRobot data set {name}, licence {}", excerpt(licence)));
    }
}
