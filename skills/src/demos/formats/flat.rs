//! Named arrays that run side by side, from any container: how they are cut into episodes, and what they mean.

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, chain};

use super::arrays::{Array, BARE, aligned, find, name_bare, outcomes_in, remove, steady_times};
use crate::demos::{Basis, DataFrame, End, Intake, MAX_COLUMNS, Role, excerpt, grippers, is_among, labels};

const OGBENCH: &str = "observations next_observations actions terminals masks rewards valids qpos qvel button_states oracle_reps";

/// Whose conventions the arrays keep to.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// Its `terminals` are time limits, and its `qpos` is the simulator's and no robot's.
    OgBench,
    /// Whatever it keeps under `observations` is one.
    Minari,
    /// They hold actions, and so are an environment's transitions.
    Dump,
    Motion,
}

impl Layout {
    fn of(arrays: &[Array]) -> Self {
        let has = |name: &str| find(arrays, name).is_some();
        let is_ogbenchs = ["observations", "actions", "terminals"].into_iter().all(has)
            && ["masks", "qpos", "valids"].into_iter().any(has)
            && arrays.iter().all(|array| is_among(&array.name, OGBENCH));
        if !arrays.iter().any(Array::is_actions) {
            Self::Motion
        } else if is_ogbenchs {
            Self::OgBench
        } else if has("terminations") && has("truncations") {
            Self::Minari
        } else {
            Self::Dump
        }
    }

    /// Returns the role that the layout gives an array, whatever else its name suggests.
    fn defines(self, array: &str) -> Option<Role> {
        match (self, array.split_once('/').map_or(array, |(group, _)| group)) {
            (Self::Motion, _) => None,
            (Self::Dump, _) if array.contains('/') => None,
            (_, "observations" | "observation" | "obs") => Some(Role::Observation),
            (_, "actions" | "action" | "acts") => Some(Role::Action),
            (Self::Dump, _) => None,
            _ => Some(Role::State),
        }
    }
}

/// Adds arrays that hold one episode or many.
pub fn add_flat(name: &str, mut arrays: Vec<Array>, intake: &mut Intake) -> Result<()> {
    arrays.retain(|array| !intake.ignores(&array.name));
    let layout = Layout::of(&arrays);
    let main = main_array(&arrays)?;
    let mut add_each = |episodes, own: &dyn Fn(&Array, usize) -> Option<Array>| {
        (0..episodes).try_for_each(|number| {
            let arrays = arrays.iter().filter_map(|array| own(array, number)).collect();
            add_rows(&format!("episode_{number}"), arrays, layout, intake)
        })
    };
    // The first of three axes counts episodes.
    if let [episodes, _, _] = main.shape[..] {
        return add_each(episodes, &|array, number| {
            Some(if array.rows() == episodes { array.item(number) } else { array.clone() })
        });
    }
    // The `imitation` library cuts its arrays at `indices`, and each episode has one more observation than actions.
    let Some(indices) = find(&arrays, "indices").filter(|_| main.name == "acts") else {
        return add_rows(name, arrays, layout, intake);
    };
    let edges = chain!([0], indices.values.iter().map(|row| row as usize), [main.rows()]).collect_vec();
    ensure!(
        edges.is_sorted(),
        "its indices do not rise within its acts. Give the row at which each later episode begins"
    );
    let episodes = edges.len() - 1;
    add_each(episodes, &|array, number| {
        Some(match array.rows() {
            _ if array.name == "indices" => return None,
            _ if array.name == "terminal" && array.rows() == episodes => array.item(number),
            rows if rows == main.rows() => array.rows_in(edges[number]..edges[number + 1]),
            rows if rows == main.rows() + episodes => {
                array.rows_in(edges[number] + number..edges[number + 1] + number + 1)
            }
            _ => array.clone(),
        })
    })
}

/// The array that sets the number of rows.
fn main_array(arrays: &[Array]) -> Result<&Array> {
    let main = arrays.iter().filter(|array| (1..=3).contains(&array.shape.len())).max_by_key(|array| {
        let is_data = !labels::is_time(&array.name) && !labels::is_bookkeeping(&array.name);
        (array.is_actions(), is_data, array.shape.len() > 1, array.shape.len() == 2, array.values.len())
    });
    let main = main.context("it holds no array of rows × columns. Save the demonstrations as one")?;
    ensure!(
        matches!(main.shape[..], [_] | [.., ..=MAX_COLUMNS]),
        "{} has the shape {:?}, with over {MAX_COLUMNS} columns. If time runs along the last axis, transpose it",
        excerpt(&main.name),
        main.shape
    );
    Ok(main)
}

fn add_rows(name: &str, mut arrays: Vec<Array>, layout: Layout, intake: &mut Intake) -> Result<()> {
    let is_rate = |array: &mut Array| array.values.len() == 1 && is_among(&array.name, "rate_hz fps hz");
    let rate_hz = arrays.extract_if(.., is_rate).last();
    let ends = remove(&mut arrays, "episode_ends");
    let valids = if layout == Layout::OgBench { remove(&mut arrays, "valids") } else { None };
    let is_dump = layout != Layout::Motion;
    let Array { name: main_name, shape, .. } = main_array(&arrays)?.clone();
    let mut outcomes = outcomes_in(&arrays);
    let has_last_observation =
        is_dump && arrays.iter().any(|array| array.name.starts_with("obs") && array.rows() == shape[0] + 1);
    if has_last_observation {
        arrays.retain(|array| !labels::is_bookkeeping(&array.name));
    }
    let mut ends_in_state = has_last_observation || valids.is_some();
    if layout == Layout::OgBench {
        // OGBench's loader drops each episode's last action, whose outcome the file lacks.
        ends_in_state |= outcomes.masks.is_none() && find(&arrays, "next_observations").is_none();
        outcomes.dones = None;
        outcomes.otherwise = End::TimeLimit;
    }

    let mut series = Vec::new();
    for array in aligned(arrays, shape[0] + usize::from(has_last_observation), intake)? {
        let is_main = array.name == main_name && !is_dump;
        let defined = layout.defines(&array.name);
        let usual = if is_dump { Role::Observation } else { Role::Joint };
        let basis = if defined.is_some() { Basis::Format } else { Basis::Guess };
        let mut columns =
            array.into_series(basis, |name| defined.unwrap_or_else(|| labels::role(name, usual)));
        if is_main && (main_name == BARE || !intake.config.names.is_empty() && columns.len() > 1) {
            name_bare(&mut columns, intake)?;
        }
        series.extend(columns);
    }
    let mut frame =
        DataFrame { every: is_dump.then_some(1), outcomes, ends_in_state, ..DataFrame::new(name, series) };
    if let Some(ends) = ends.map(|ends| ends.values.to_vec()) {
        ensure!(ends.is_sorted(), "its episode_ends do not rise. Give the row after each episode's last");
        frame.split(|row| ends.binary_search_by(|end| end.total_cmp(&(row as f64 + 1.0))).is_ok());
    } else if let Some(Array { values, .. }) = valids
        && !values.is_empty()
    {
        frame.split(|row| values.get(row) == 0.0);
    }
    frame.times = rate_hz.and_then(|rate_hz| steady_times(frame.rows(), rate_hz.values.get(0)));
    labels::interpret(&mut frame, intake)?;
    grippers::rescale_baxters(&mut frame.series, intake);
    intake.add(frame)
}
