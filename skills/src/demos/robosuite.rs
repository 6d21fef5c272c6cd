//! robosuite's `demo.hdf5`: `data/demo_N/states` holds a time, MuJoCo's positions and its
//! velocities, and the attribute `model_file` holds the model or names it in `models/`.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hdf5_reader::group::Group;
use hdf5_reader::{Datatype, Hdf5File};
use ndarray::{Array2, ArrayView1, Ix2};

use super::mjcf::{StateLayout, state_layout};
use super::{Column, Demonstrations, Episode, MAX_VALUES, Role};

/// Rethink's electric grippers, with their left and right fingers.
const GRIPPERS: [[&str; 3]; 2] = [
    ["left_gripper", "l_gripper_l_finger_joint", "l_gripper_r_finger_joint"],
    ["right_gripper", "r_gripper_l_finger_joint", "r_gripper_r_finger_joint"],
];
/// No command was recorded, so a gripper counts as closed when its fingers' positions differ by
/// less than this many metres.
const OPEN_GAP: f64 = 0.02;
/// Seconds that the fingers take to reach their open rest after a reset.
const SETTLING_TIME: f64 = 0.25;

enum Origin {
    Position(usize),
    Fingers(usize, usize),
}

pub fn read(path: &Path) -> Result<Demonstrations> {
    let file = Hdf5File::open(path).map_err(damaged)?;
    let (groups, _) = file.root_group().and_then(|root| root.member_names()).map_err(damaged)?;
    ensure!(
        groups.iter().any(|name| name == "data"),
        "it has no `data` group. Give a file in robosuite's layout"
    );
    let mut groups = file.group("data").and_then(|data| data.groups()).map_err(damaged)?;
    let number =
        |group: &Group| group.name().rsplit('_').next().and_then(|digits| digits.parse::<u64>().ok());
    groups.sort_by_cached_key(|group| (number(group), group.name().to_owned()));
    let first = groups.first().context("its `data` group holds no episode")?;

    let layout = read_layout(path, first).with_context(|| first.name().to_owned())?;
    let (columns, origins): (Vec<_>, Vec<_>) = choose_columns(&layout).into_iter().unzip();
    let read_episode = |group: &Group| {
        ensure!(
            read_layout(path, group)? == layout,
            "its joints differ from {}'s. Keep one robot to a file",
            first.name()
        );
        episode(group.name(), &read_states(group)?, &layout, &origins)
    };
    let episodes = groups.iter().map(|group| read_episode(group).with_context(|| group.name().to_owned()));
    let mut warnings = Vec::new();
    if !columns.iter().any(|column| column.role == Role::Gripper) {
        warnings.push("no gripper of a known kind was found, so the poses are arm joints alone".to_owned());
    }
    let (source, episodes) = (path.display().to_string(), episodes.collect::<Result<_>>()?);
    Ok(Demonstrations { source, format: "robosuite", credit: None, columns, episodes, warnings })
}

fn damaged(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("the file is cut off or damaged ({error}). Copy it again from its source")
}

fn read_layout(path: &Path, group: &Group) -> Result<StateLayout> {
    let attributes = group.attributes().map_err(damaged)?;
    let model = attributes.iter().find(|attribute| attribute.name == "model_file");
    let model = model.context("it has no `model_file` attribute, which names the columns of its states")?;
    let model = model.read_string().map_err(damaged)?;
    if model.trim_start().starts_with('<') {
        return state_layout(&model).context("its `model_file` attribute");
    }
    let file = path.with_file_name("models").join(Path::new(&model).file_name().unwrap_or_default());
    let xml = std::fs::read_to_string(&file).map_err(|error| {
        anyhow!(
            "cannot read its model {}: {error}. Keep the models folder beside the HDF5 file",
            file.display()
        )
    })?;
    state_layout(&xml).with_context(|| file.display().to_string())
}

fn read_states(group: &Group) -> Result<Array2<f64>> {
    let (_, names) = group.member_names().map_err(damaged)?;
    ensure!(
        names.iter().any(|name| name == "states"),
        "it has no `states` array. Give a file in robosuite's layout"
    );
    let states = group.dataset("states").map_err(damaged)?;
    let &[rows, columns] = states.shape() else {
        bail!("its states have the shape {:?}, not rows × columns", states.shape())
    };
    ensure!(
        rows.saturating_mul(columns.max(1)) <= MAX_VALUES as u64,
        "its states are {rows} × {columns}, over the limit of {MAX_VALUES} values. Split the episode"
    );
    let values = match states.dtype() {
        Datatype::FloatingPoint { size: 4, .. } => {
            states.read_array::<f32>().map(|values| values.mapv(f64::from))
        }
        Datatype::FloatingPoint { size: 8, .. } => states.read_array::<f64>(),
        _ => bail!("its states are not 32-bit or 64-bit floats. Save them as either"),
    };
    Ok(values.map_err(damaged)?.into_dimensionality::<Ix2>()?)
}

/// The poses in the published order, left before right and arms before grippers, then the rest.
fn choose_columns(layout: &StateLayout) -> Vec<(Column, Origin)> {
    let column = |name: &str, role| Column { name: name.to_owned(), role };
    let index = |name: &str| layout.positions.iter().position(|(known, _)| known == name);
    let grippers = GRIPPERS.iter().filter_map(|[name, left, right]| {
        Some((column(name, Role::Gripper), Origin::Fingers(index(left)?, index(right)?)))
    });
    let positions = layout.positions.iter().enumerate().map(|(index, (name, is_driven))| {
        (column(name, if *is_driven { Role::Joint } else { Role::State }), Origin::Position(index))
    });
    let mut columns: Vec<_> = positions.chain(grippers).collect();
    columns.sort_by_key(|(column, _)| (column.role as u8, !column.name.starts_with("left")));
    columns
}

fn episode(name: &str, states: &Array2<f64>, layout: &StateLayout, origins: &[Origin]) -> Result<Episode> {
    let (positions, velocities) = (layout.positions.len(), layout.velocities);
    ensure!(
        states.ncols() > positions + velocities,
        "its states have {} columns, but its model has a time, {positions} positions and {velocities} velocities. \
         Check that the model belongs to this recording",
        states.ncols()
    );
    let times = states.column(0).to_vec();
    let mut values = Array2::zeros((times.len(), origins.len()));
    for (mut column, origin) in values.columns_mut().into_iter().zip(origins) {
        match *origin {
            Origin::Position(index) => column.assign(&states.column(1 + index).mapv(|value| value as f32)),
            Origin::Fingers(left, right) => {
                let gaps = &states.column(1 + left) - &states.column(1 + right);
                column.assign(&ArrayView1::from(&openness(&times, &gaps.to_vec())));
            }
        }
    }
    Ok(Episode { name: name.to_owned(), times, values })
}

/// While the fingers settle they take the state that they settle into.
fn openness(times: &[f64], gaps: &[f64]) -> Vec<f32> {
    let settled = times.iter().position(|&time| time >= SETTLING_TIME).unwrap_or(0);
    (0..gaps.len()).map(|row| f32::from(gaps[row.max(settled)] >= OPEN_GAP)).collect()
}
