//! HDF5 with a group `data/demo_N` for each episode: robosuite, robomimic, Isaac Lab and our own
//! recordings. With a `model_file`, `states` holds a time, MuJoCo's positions and its velocities.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use hdf5_reader::group::Group;
use serde_json::Value;

use super::arrays::{Array, aligned, find, outcomes_in, remove, steady_times};
use super::file::{damaged, read_companion, texts};
use super::hdf5_array::{arrays_in, episodes_in, flag_attribute, text_attribute};
use super::masks::Masks;
use super::mjcf::{StateLayout, state_layout};
use crate::demos::{
    Basis, DataFrame, End, Intake, Outcomes, Role, Series, Values, excerpt, grippers, labels, measured_name,
};

/// robosuite 0.3 splits its actions over these.
const COMMANDS: [&str; 6] =
    ["joint_velocities", "gripper_actuations", "right_dpos", "right_dquat", "left_dpos", "left_dquat"];
const ARTICULATIONS: &str = "states/articulation/";
/// Our recordings keep the state after their last action here.
const LAST_STATE: &str = "last_state";
/// robomimic's number for an environment of robosuite's.
pub const ROBOSUITE_TYPE: u64 = 1;

/// Where a model names the states, they hold all that skills need. So a fault in another array
/// is only a warning.
pub fn read(path: &Path, root: &Group, intake: &mut Intake) -> Result<()> {
    let data = &root.group("data").map_err(damaged)?;
    let masks = &Masks::read(root, intake)?;
    let budget = intake.budget;
    let Err(fault) = read_episodes(path, data, masks, intake, |_| true) else { return Ok(()) };
    let has_model = |group: &Group| matches!(read_layout(path, group), Ok(Some(_)));
    intake.start_again();
    intake.budget = budget;
    if !episodes_in(data)?.iter().all(has_model)
        || read_episodes(path, data, masks, intake, |name| name == "states").is_err()
    {
        return Err(fault);
    }
    intake.warn(format!("only the states are read, for this reason: {fault:#}"));
    Ok(())
}

fn read_episodes(
    path: &Path,
    data: &Group,
    masks: &Masks,
    intake: &mut Intake,
    is_wanted: fn(&str) -> bool,
) -> Result<()> {
    let arguments: Value =
        serde_json::from_str(&text_attribute(data, "env_args")?.unwrap_or_default()).unwrap_or_default();
    intake.format = if arguments.is_object() && !is_ours(&arguments) { "robomimic" } else { "robosuite" };
    intake.convention.are_cropped = is_ours(&arguments);
    intake.credits.extend(text_attribute(data, "credit")?);
    let groups = episodes_in(data)?;
    ensure!(
        !groups.is_empty(),
        "its `data` group holds no episode. Give a file with a group for each, such as data/demo_0"
    );
    for group in groups.iter().filter(|group| masks.admits(group.name())) {
        let name = group.name();
        // A frame's own errors name its episode.
        let frame = arrays_in(group, intake, is_wanted)
            .and_then(|arrays| episode(path, group, arrays, &arguments, intake));
        let Some(frame) = frame.context(excerpt(name))? else {
            intake.warnings.add_at(excerpt(name), "an episode with no rows is left out");
            continue;
        };
        intake.add(DataFrame {
            is_held_out: masks.held_out.contains(name),
            instructions: Vec::from_iter(instruction(data, group)?.map(|text| (0, text))),
            recorded_in: arguments["zpolicy_format"].is_u64().then(|| (path.to_owned(), name.to_owned())),
            ..frame
        })?;
    }
    Ok(())
}

/// Whether zpolicy recorded the file that has these `env_args`.
pub fn is_ours(arguments: &Value) -> bool {
    !arguments["zpolicy_format"].is_null()
}

/// Ours has an attribute of its own. RoboCasa's is in each episode's description, and LIBERO's in the file's.
fn instruction(data: &Group, episode: &Group) -> Result<Option<String>> {
    let described = |group: &Group, attribute: &str, key: &str| {
        let facts: Value = serde_json::from_str(&text_attribute(group, attribute).ok()??).ok()?;
        Some(facts[key].as_str()?.trim_matches('"').to_owned()).filter(|text| !text.is_empty())
    };
    Ok(text_attribute(episode, "instruction")?
        .or_else(|| described(episode, "ep_meta", "lang"))
        .or_else(|| described(data, "problem_info", "language_instruction")))
}

/// robomimic's `dones` flag a success, or the last row, or both, as its `done_mode` was.
fn outcomes(group: &Group, arrays: &[Array], arguments: &Value) -> Outcomes {
    let mut outcomes = outcomes_in(arrays);
    let from_end = |values: &Option<Values>, back| values.as_ref()?.iter().nth_back(back);
    let [is_done, was_done] =
        [0, 1].map(|back| from_end(&outcomes.dones, back).is_some_and(|done| done != 0.0));
    let mut success =
        flag_attribute(group, "success").or(from_end(&outcomes.successes, 0).map(|flag| flag != 0.0));
    if arguments["type"] == ROBOSUITE_TYPE {
        // robosuite pays 1 for a success, and less for anything else. It has no other end.
        success =
            success.or(from_end(&outcomes.rewards, 0).map(|reward| reward >= 1.0 || is_done && was_done));
        if success == Some(false) {
            outcomes.dones = None;
            outcomes.otherwise = End::TimeLimit;
        }
    } else if is_ours(arguments) && outcomes.dones.take().is_some() {
        // Beside states, a success counts as done even if the episode could have gone on.
        let may_go_on = success == Some(true) && find(arrays, "states").is_some();
        outcomes.otherwise = match (is_done, may_go_on) {
            (false, _) => End::TimeLimit,
            (true, true) => End::Done,
            (true, false) => End::Terminal,
        };
    }
    outcomes.successes = success.map(|success| vec![f64::from(success)].into());
    outcomes
}

fn episode(
    path: &Path,
    group: &Group,
    mut arrays: Vec<Array>,
    arguments: &Value,
    intake: &mut Intake,
) -> Result<Option<DataFrame>> {
    let outcomes = outcomes(group, &arrays, arguments);
    let last_state = remove(&mut arrays, LAST_STATE);
    arrays.retain(|array| {
        let is_data = !labels::is_bookkeeping(&array.name) || array.name.starts_with("next_obs/");
        !array.values.is_empty() && !array.shape.is_empty() && is_data
    });
    let leading =
        arrays.iter().max_by_key(|array| (array.name == "states", array.name == "actions", array.rows()));
    let Some(rows) = leading.map(Array::rows) else { return Ok(None) };
    let mut series = Vec::new();
    let mut times = None;
    if let Some(index) = arrays.iter().position(|array| array.name == "states") {
        match read_layout(path, group)? {
            Some(layout) => {
                let mut states = arrays.remove(index);
                let last_state = last_state.filter(|last| last.values.len() == states.width());
                if let Some(last) = &last_state {
                    states.values = states.values.iter().chain(last.values.iter()).collect();
                    states.shape[0] += 1;
                }
                series = positions(&states, &layout)?;
                let times = times.insert(states.column(0).to_vec());
                if !name_by_actions(&mut series, &arrays, rows, arguments) {
                    series.extend(grippers::from_fingers(&series, Some(times)));
                    if !series.iter().any(|series| series.role == Role::Gripper) {
                        intake.warn("no gripper of a known kind was found, so the poses are joints alone");
                    }
                }
                series.iter_mut().filter(|_| last_state.is_some()).for_each(Series::set_last_apart);
                times.truncate(rows);
            }
            None => intake.warn("it has no `model_file` attribute, so its states have no names"),
        }
    }
    let is_isaac = arrays.iter().any(|array| array.name.starts_with(ARTICULATIONS));
    if is_isaac {
        intake.format = "isaac-lab";
    }
    // In our own recordings, an observation is never a pose, whatever its name.
    let obs_may_be_poses = !is_isaac && series.is_empty() && !is_ours(arguments);
    let has_actions = find(&arrays, "actions").is_some();
    for array in aligned(arrays, rows, intake)? {
        let robot =
            array.name.strip_prefix(ARTICULATIONS).and_then(|name| name.strip_suffix("/joint_position"));
        if let Some(robot) = robot.filter(|name| name.contains("robot")) {
            series.extend(articulation(robot, &array, arguments));
            continue;
        }
        let is_observed = array.name.starts_with("obs/");
        let role = match labels::role(&array.name, Role::State) {
            Role::Joint if obs_may_be_poses && is_observed => Role::Joint,
            _ if is_observed => Role::Observation,
            _ if array.name == "actions" => Role::Action,
            _ if !has_actions && (array.is_actions() || COMMANDS.contains(&&*array.name)) => Role::Action,
            _ => Role::State,
        };
        let basis = if role == Role::Joint { Basis::Guess } else { Basis::Format };
        series.extend(array.into_series(basis, |_| role));
    }
    let simulation = &arguments["sim_args"];
    let isaac_rate = || Some(1.0 / (simulation["dt"].as_f64()? * simulation["decimation"].as_f64()?));
    let rate_hz = arguments["env_kwargs"]["control_freq"]
        .as_f64()
        .or(arguments["rate_hz"].as_f64())
        .or_else(isaac_rate);
    let times = times.or_else(|| steady_times(rows, rate_hz?));
    let mut frame = DataFrame { times, every: Some(1), outcomes, ..DataFrame::new(group.name(), series) };
    frame.pair_next();
    Ok(Some(frame))
}

/// A recording of a task file names its actions. Its poses are then the joints among those, and the grippers
/// as they were commanded. Returns whether it is such a recording.
fn name_by_actions(series: &mut Vec<Series>, arrays: &[Array], rows: usize, arguments: &Value) -> bool {
    let names = |key| arguments[key].is_array().then(|| texts(&arguments[key]));
    let (Some(actions), Some(grippers)) = (names("actions"), names("grippers")) else { return false };
    let states = series.first().map_or(0, |series| series.values.len());
    let Some(given) =
        find(arrays, "actions").filter(|array| array.rows() == rows && array.width() == actions.len())
    else {
        return false;
    };
    for Series { name, role, .. } in series.iter_mut() {
        *role = if actions.contains(&&**name) { Role::Joint } else { Role::State };
        if grippers.contains(&&**name) {
            *name = measured_name(name);
            *role = Role::State;
        }
    }
    for (index, &name) in actions.iter().enumerate().filter(|(_, name)| grippers.contains(name)) {
        let openness = Values::from_iter(
            given.column(index).padded(states).iter().map(|action| f64::from(action < 0.0)),
        );
        series.push(Series::with_unit(name, Role::Gripper, openness));
    }
    true
}

/// The attribute holds the model, or in robosuite 0.3 names it in `models/`.
fn read_layout(path: &Path, group: &Group) -> Result<Option<StateLayout>> {
    let Some(model) = text_attribute(group, "model_file")? else { return Ok(None) };
    if model.trim_start().starts_with('<') {
        return state_layout(&model).map(Some).context("its `model_file` attribute");
    }
    let file = path.with_file_name("models").join(Path::new(&model).file_name().unwrap_or_default());
    ensure!(
        file.exists(),
        "its model {} is missing. Keep the models folder beside the HDF5 file",
        file.display()
    );
    read_companion(&file).and_then(|xml| state_layout(&xml)).map(Some).context(file.display().to_string())
}

fn positions(states: &Array, layout: &StateLayout) -> Result<Vec<Series>> {
    let positions = layout.positions.len();
    let velocities = layout.velocities;
    ensure!(
        states.width() > positions + velocities,
        "its states have {} columns, but its model has a time, {positions} positions and {velocities} velocities. \
         Check that the model belongs to this recording",
        states.width()
    );
    let series = |(index, (name, is_driven)): (usize, &(String, bool))| {
        Series::with_unit(name, if *is_driven { Role::Joint } else { Role::State }, states.column(1 + index))
    };
    Ok(layout.positions.iter().enumerate().map(series).collect())
}

/// Isaac Lab stores no names of joints. A Franka's last two are its fingers.
fn articulation(robot: &str, joints: &Array, arguments: &Value) -> Vec<Series> {
    let is_franka =
        joints.width() == 9 && arguments["env_name"].as_str().is_some_and(|name| name.contains("Franka"));
    let joint = |index| {
        let role = if is_franka && index >= 7 { Role::State } else { Role::Joint };
        Series::with_unit(format!("{robot}_joint{}", index + 1), role, joints.column(index))
    };
    let opening = || grippers::share(&joints.column(7), grippers::FRANKA_TRAVEL);
    let gripper = is_franka.then(|| Series::with_unit(format!("{robot}_gripper"), Role::Gripper, opening()));
    (0..joints.width()).map(joint).chain(gripper).collect()
}
