//! Compares a data set's actions and poses with a task's limits.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use zpolicy_sim::{Actuation, Origin, Placement, Split, Task, TaskConfig};
use zpolicy_skills::demos::{self, Affine, Demonstrations, DemosConfig, Unit, Wire, listed};

use super::compared::{IF_RIGHT, Spread};
use crate::data::commands::action_columns;

/// An action may pass its limit by this share of its range, as rounding.
const SLACK: f32 = 0.01;
/// Experts often overshoot a limit, and count on the environment to clip. Actions are in another unit if most are this
/// many half ranges from the middle, or if a quarter of one column's are that many.
const FAR: f32 = 2.0;
const VERY_FAR: f32 = 10.0;
/// Limits that are taken from the data lie this share of its range beyond it.
const ROOM: f32 = 0.1;
const TRIED_STEPS: usize = 3;

/// One of the task's actions, and the data's column for it.
struct Shown<'a> {
    action: usize,
    wire: &'a Wire,
    source: &'a Demonstrations,
    column: usize,
    map: Affine,
    limits: [f32; 2],
}

impl Shown<'_> {
    fn values(&self) -> impl Iterator<Item = f32> + Clone {
        let columns = self.source.episodes.iter().map(|episode| episode.column(self.column));
        columns.flat_map(move |column| (0..column.len()).map(move |row| self.map.of(column[row])))
    }

    fn describe(&self, task: &Task) -> String {
        let Wire { task: name, data, .. } = self.wire;
        let [low, high] = self.limits;
        let own = Spread::of(self.values());
        format!("the data's {data} spans {own}, and {} takes {name} from {low} to {high}", task.spec().name)
    }

    /// The share of its values that lie over this many half ranges from the middle of the limits.
    fn share_beyond(&self, halves: f32) -> f32 {
        let [low, high] = self.limits;
        let is_beyond = |value: &f32| low < high && (2.0 * value - low - high).abs() > halves * (high - low);
        self.values().filter(is_beyond).count() as f32 / self.values().count() as f32
    }

    /// Returns limits that hold all its values too.
    fn wider_limits(&self) -> [f32; 2] {
        let own = Spread::of(self.values().chain(self.limits));
        [own.low, own.high]
    }
}

/// Fails if the task would not do what the data shows. Returns a note if it is sure to clip as the data's did.
pub fn check(task: &Task, source: &Demonstrations, wires: &[Wire]) -> Result<Option<String>> {
    let spec = task.spec();
    let joints = task.joint_ranges();
    let mut direct = Vec::new();
    for wire in wires {
        let action = spec.actions.iter().position(|action| action.name == wire.task);
        let (Some(action), Some(column), Some(map)) = (action, source.column_index(&wire.data), wire.scale())
        else {
            continue;
        };
        let shown = |limits| Shown { action, wire, source, column, map, limits };
        match (spec.actions[action].actuation, joints.get(action)) {
            (Actuation::Direct { range }, _) => direct.push(shown(range)),
            (_, Some(Some(range))) => check_joint(task, &shown(range.map(|limit| limit as f32)))?,
            _ => {}
        }
    }

    let beyond = direct.iter().filter(|shown| shown.share_beyond(1.0 + 2.0 * SLACK) > 0.0).collect_vec();
    let Some(first) = beyond.first() else { return Ok(None) };
    let is_gym = matches!(Origin::of(&task.config().name)?, Origin::Gym(_));
    let words = beyond.iter().map(|shown| limit_word(&shown.wire.task, shown.wider_limits())).collect_vec();
    let lifting = match is_gym {
        true => {
            format!("If the task does take them, lift its limits by task.action_limits={}. ", words.join(","))
        }
        false => String::new(),
    };
    let are_mostly_far =
        2.0 * beyond.iter().map(|shown| shown.share_beyond(FAR)).sum::<f32>() > direct.len() as f32;
    let far = beyond.iter().find(|shown| shown.share_beyond(VERY_FAR) > 0.25);
    if let Some(shown) = far.or(are_mostly_far.then_some(first)) {
        let Wire { task: name, data, .. } = shown.wire;
        let has_unit = source.field(data).is_none_or(|field| field.facts.unit.is_some());
        let first_way =
            if has_unit { "Scale" } else { "Give their unit, as by demos.degrees=true, or scale" };
        bail!(
            "their actions are far outside the limits: {}. {first_way} them, as in \
             'skills.map={name}={data}*SCALE'. {lifting}{IF_RIGHT}",
            shown.describe(task)
        );
    }
    // MuJoCo keeps its controls within their ranges.
    ensure!(
        task.can().model
            || is_gym && task.can().is_simulated() && clips_itself(task, words, &beyond).unwrap_or(false),
        "their actions would be clipped: {}. {lifting}{IF_RIGHT}",
        first.describe(task)
    );
    let names = listed(beyond.iter().map(|shown| &shown.wire.data));
    Ok(Some(format!("the task itself clips what passes its limits in {names}")))
}

/// A real robot's limits differ a little from its model's, so only what is far beyond them counts.
fn check_joint(task: &Task, shown: &Shown) -> Result<()> {
    let Wire { task: name, data, .. } = shown.wire;
    let [low, high] = shown.limits;
    let own = Spread::of(shown.values());
    let unit = shown.source.field(data).and_then(|field| field.facts.unit);
    let is_unscaled = unit == Some(Unit::Calibrated) && shown.map == Affine::IDENTITY;
    ensure!(
        !is_unscaled && own.low >= low - (high - low) && own.high <= high + (high - low),
        "their joints seem to be in another unit: {}. Set demos.degrees=true if they are in degrees, or scale them, as in \
         'skills.map={name}={data}*SCALE+OFFSET'. {IF_RIGHT}",
        shown.describe(task)
    );
    Ok(())
}

/// Tries whether two actions beyond a limit have one effect.  `words` widen the limits of these columns.
fn clips_itself(task: &Task, words: Vec<String>, columns: &[&Shown]) -> Result<bool> {
    let mut config = task.config().clone();
    config.action_limits.extend(words);
    let wide = Task::new(&config)?;
    let mut environment = wide.environment()?;
    let mut effect = |column: usize, value: f32| {
        let mut action = vec![0.0; task.spec().actions.len()];
        action[column] = wide.spec().actions[column].actuation.shrink(value);
        environment.reset(Placement { split: Split::Demonstration { seed: 0 }, episode: 0 })?;
        let mut seen = Vec::new();
        let mut reward = 0.0;
        for _ in 0..TRIED_STEPS {
            let step = environment.step(&action)?;
            environment.observe(&mut seen);
            reward += step.reward;
            if step.end.is_some() {
                break;
            }
        }
        anyhow::Ok(((seen, environment.images()?), reward))
    };
    for shown in columns {
        for (limit, wider) in
            shown.limits.into_iter().zip(shown.wider_limits()).filter(|(limit, wider)| limit != wider)
        {
            let (nearer, nearer_reward) = effect(shown.action, limit.midpoint(wider))?;
            let (further, further_reward) = effect(shown.action, wider)?;
            if nearer != further || further_reward > nearer_reward {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// Rounds outward to three digits.
fn limit_word(action: &str, [low, high]: [f32; 2]) -> String {
    let step = 10_f64.powf(f64::from(high - low).log10().floor() - 2.0);
    let rounded = |steps: f64| (steps * step) as f32;
    format!(
        "{action}={}:{}",
        rounded((f64::from(low) / step).floor()),
        rounded((f64::from(high) / step).ceil())
    )
}

/// Returns the word of `task.action_limits` for an action whose data has this range.
pub fn limit_with_room(action: &str, [low, high]: [f32; 2]) -> String {
    let room = ROOM * if low < high { high - low } else { high.abs().max(1.0) };
    limit_word(action, [low - room, high + room])
}

/// Returns the words of `task.action_limits` that give each action without limits those of the demonstrations.
pub fn limits_from_demonstrations(
    task: &TaskConfig,
    reading: &DemosConfig,
    paths: &[PathBuf],
) -> Result<Vec<String>> {
    if paths.is_empty() || !matches!(Origin::of(&task.name)?, Origin::Gym(_)) {
        return Ok(Vec::new());
    }
    let task = Task::new(task)?;
    let spec = task.spec();
    let mut ranges = vec![Vec::new(); spec.unbounded_actions.len()];
    for path in paths.iter().filter(|_| !spec.unbounded_actions.is_empty()) {
        let source = demos::load_as_recorded(path, reading, spec.rate_hz, None)?;
        let columns = action_columns(spec, &source).with_context(|| {
            format!(
                "{} declares no limits, and {} lacks its {} actions to take them from. Set task.action_limits=LOW:HIGH",
                spec.name,
                source.source,
                spec.actions.len()
            )
        })?;
        for (range, &action) in ranges.iter_mut().zip(&spec.unbounded_actions) {
            range.extend(source.schema[columns[action]].range);
        }
    }
    let word = |(ends, &action): (Vec<f32>, &usize)| {
        let Spread { low, high, .. } = Spread::of(ends.into_iter());
        limit_with_room(&spec.actions[action].name, [low, high])
    };
    Ok(ranges.into_iter().zip(&spec.unbounded_actions).map(word).collect())
}
