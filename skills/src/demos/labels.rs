//! What the names of columns say: times, episodes, units and roles.

use anyhow::{Result, bail};

use super::names::{has_word, indexed};
use super::outcome::{flags_an_end, is_outcome};
use super::{DataFrame, Intake, Outcomes, Role, Series, TimeUnit, Unit, grippers, hands, is_among, words};

const TIMES: &str = "time t times timestamp timestamps time_stamp stamp %time __time seconds secs elapsed \
                     elapsed_time sim_time datetime field.header.stamp";
const EPISODES: &str = "episode episode_index episode_id ep demo demo_id demonstration traj traj_id trajectory \
                        trajectory_id trial";
const STARTS: &str = "episode_starts episode_start is_first";
const BOOKKEEPING: &str = "index step steps timestep frame frame_index row sample seq field.header.seq task_index \
                           discount discounts episode_returns unnamed:_0";
const MEASURED: &str = "vel velocity velocities speed qvel qd dq acc accel acceleration effort efforts torque \
                        torques tau force current eef ee tcp object";

/// Words that make a column say something of an action, and not be one.
const ABOUT_ACTIONS: &str =
    "log logp logprob logprobs prob probs logits mask masks pad prev previous last std dist";
/// An array of one of these names holds all the actions, and others that begin so spell them in other ways.
const WHOLE_ACTIONS: &str = "action actions acts";

pub fn is_time(name: &str) -> bool {
    is_among(split_unit(name).0, TIMES)
}

pub fn is_episode(name: &str) -> bool {
    is_among(name, EPISODES)
}

/// Columns that are neither learned nor observed.
pub fn is_bookkeeping(name: &str) -> bool {
    is_among(name, BOOKKEEPING)
        || is_among(name, STARTS)
        || is_outcome(name)
        || name.starts_with("next_")
        || name.starts_with("next.")
        || name.ends_with(".header.seq")
        || name.ends_with(".header.stamp") && !is_time(name)
}

#[derive(Clone, Copy)]
enum Stated {
    Time(TimeUnit),
    Angle(Unit),
}

fn unit(word: &str) -> Option<Stated> {
    Some(match &*word.to_lowercase() {
        "s" | "sec" | "secs" | "seconds" => Stated::Time(TimeUnit::S),
        "ms" | "msec" | "milliseconds" => Stated::Time(TimeUnit::Ms),
        "us" | "µs" | "μs" | "usec" | "microseconds" => Stated::Time(TimeUnit::Us),
        "ns" | "nsec" | "nanoseconds" => Stated::Time(TimeUnit::Ns),
        "deg" | "degree" | "degrees" | "°" => Stated::Angle(Unit::Degrees),
        "rad" | "radian" | "radians" => Stated::Angle(Unit::Standard),
        _ => return None,
    })
}

pub fn is_unit(word: &str) -> bool {
    unit(word).is_some()
}

/// Parts `time (ms)`, `time[ms]` or `elbow_deg` into a name and a unit.
fn split_unit(name: &str) -> (&str, Option<Stated>) {
    let parts = name.trim_end_matches([')', ']']).rsplit_once(['(', '[', '_', '/', ' ']);
    let (stem, word) = parts.unwrap_or_default();
    match (stem.trim_end_matches(['_', ' ']), unit(word)) {
        (stem, Some(Stated::Time(_))) if !is_among(stem, TIMES) => (name, None),
        ("", _) | (_, None) => (name, None),
        parts => parts,
    }
}

/// The role that a name suggests, or else `usual`.
pub fn role(name: &str, usual: Role) -> Role {
    let name = name.to_lowercase();
    let has = |list| has_word(&name, list);
    let first = name.split(|letter: char| !letter.is_alphabetic()).next().unwrap_or_default();
    let is_angle =
        !name.contains("grip") && (has("qpos") || has("joint joints") && has("pos position positions"));
    let is_info = is_among(first, "info infos");
    let is_observed = is_among(first, "obs observation observations");
    if has("action actions acts cmd command") && !is_observed {
        if is_info || has(ABOUT_ACTIONS) { Role::State } else { Role::Action }
    } else if is_info
        || is_among(&name, "head_pan head_nod torso_t0")
        || grippers::is_finger(&name) && !is_observed
    {
        Role::State
    } else if has(MEASURED) {
        Role::Observation
    } else if is_angle && !has("sin cos") {
        Role::Joint
    } else if is_observed {
        Role::Observation
    } else if name.contains("_hand.") {
        Role::Hand
    } else if name.contains("grip") {
        Role::Gripper
    } else {
        usual
    }
}

/// Beside an array `actions`, one such as `actions_abs` is no further action.
pub fn keep_one_array_of_actions(series: &mut [Series]) {
    let is_whole = |series: &Series| {
        let stored = series.facts.stored_as.as_ref().unwrap_or(&series.name);
        is_among(indexed(stored).map_or(stored, |(array, _)| array), WHOLE_ACTIONS)
    };
    if series.iter().any(is_whole) {
        for other in series.iter_mut().filter(|series| series.role == Role::Action && !is_whole(series)) {
            let first = words(&other.name).next().unwrap_or_default();
            if is_among(first, WHOLE_ACTIONS) || is_among(first, "abs absolute raw processed datagen") {
                other.role = Role::State;
            }
        }
    }
}

/// Finds the clock, the episodes and the units of a frame whose format does not define them.
pub fn interpret(frame: &mut DataFrame, intake: &mut Intake) -> Result<()> {
    frame.series.retain(|series| !intake.ignores(&series.name));
    if !frame.outcomes.are_given() {
        frame.outcomes = Outcomes::among(frame.series.iter().map(|series| (&*series.name, &series.values)));
    }
    let ends = frame.take(flags_an_end);
    let starts = frame.take(|name| is_among(name, STARTS));
    // A named group is one episode, though ManiSkill flags every row after its success.
    let is_whole = matches!(&frame.episodes[..], [(name, _)] if name.is_empty());
    if let Some(numbers) = frame.take(is_episode).first() {
        frame.split_by(numbers)?;
    } else if is_whole && !(ends.is_empty() && starts.is_empty()) {
        frame.ranges(&ends)?;
        frame.ranges(&starts)?;
        let is_set = |flags: &[Series], row: usize| flags.iter().any(|flags| flags.values.get(row) != 0.0);
        frame.split(|row| if starts.is_empty() { is_set(&ends, row) } else { is_set(&starts, row + 1) });
    }
    frame.pair_next();
    frame.take(is_bookkeeping);
    if let Some(clock) = frame.take(is_time).first() {
        let times = clock.values.to_vec();
        let per_second = time_unit(frame, &clock.name, &times, intake)?.per_second();
        frame.times = Some(times.into_iter().map(|time| time / per_second).collect());
    }
    for series in &mut frame.series {
        if let (stem, Some(Stated::Angle(unit))) = split_unit(&series.name) {
            series.name = stem.to_owned();
            series.facts.unit = Some(unit);
        }
    }
    keep_one_array_of_actions(&mut frame.series);
    hands::find(&mut frame.series);
    Ok(())
}

fn time_unit(frame: &DataFrame, name: &str, times: &[f64], intake: &mut Intake) -> Result<TimeUnit> {
    match (split_unit(name).1, intake.config.time_unit) {
        (Some(Stated::Time(unit)), _) | (None, Some(unit)) => return Ok(unit),
        (Some(_), _) => bail!("{name} is in no unit of time. Rename the column"),
        (None, None) if is_among(name, "%time field.header.stamp") => return Ok(TimeUnit::Ns),
        (None, None) => {}
    }
    // A date of this century, counted from 1970, has a size of its own in each unit.
    let first = times.first().unwrap_or(&0.0);
    for (unit, prefix) in [(TimeUnit::Ms, "milli"), (TimeUnit::Us, "micro"), (TimeUnit::Ns, "nano")] {
        if (9e8..4e9).contains(&(first / unit.per_second())) {
            intake.warn(format!(
                "its times are taken as {prefix}seconds since 1970. If they are not, set demos.time_unit"
            ));
            return Ok(unit);
        }
    }
    let steps = frame.steps(times);
    if let Some(step) = steps.usual()
        && step >= 1.0
        && !steps.mostly_repeat()
    {
        intake.ask(format!(
            "{name} steps by {step}, which is slow for seconds. Set demos.time_unit to s, ms, us or ns; or, if it \
             counts rows, set demos.ignore={name} and demos.rate_hz"
        ))?;
    }
    Ok(TimeUnit::S)
}
