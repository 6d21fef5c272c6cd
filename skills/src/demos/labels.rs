//! What the names of columns say: times, episodes, units and roles.

use anyhow::{Result, bail};

use super::frame::{DataFrame, Series};
use super::intake::Intake;
use super::outcome::{Outcomes, flags_an_end, is_outcome};
use super::summary::Steps;
use super::{Role, TimeUnit, Unit, grippers, hands};

/// Baxter's poses in the published order.
pub const BAXTER: [&str; 16] = [
    "left_s0",
    "left_s1",
    "left_e0",
    "left_e1",
    "left_w0",
    "left_w1",
    "left_w2",
    "right_s0",
    "right_s1",
    "right_e0",
    "right_e1",
    "right_w0",
    "right_w1",
    "right_w2",
    "left_gripper",
    "right_gripper",
];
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

pub fn is_among(name: &str, list: &str) -> bool {
    list.split(' ').any(|known| known.eq_ignore_ascii_case(name))
}

pub fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty())
}

pub fn is_baxters(name: &str) -> bool {
    BAXTER.contains(&name)
}

/// Returns a name's place in the published order. Other names come last.
pub fn published_place(name: &str) -> usize {
    BAXTER.iter().position(|known| *known == name).unwrap_or(BAXTER.len())
}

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
    let parts = parts.map(|(stem, word)| (stem.trim_end_matches(['_', ' ']), unit(word)));
    match parts {
        Some((stem, Some(Stated::Time(_)))) if !is_among(stem, TIMES) => (name, None),
        Some((stem, unit @ Some(_))) if !stem.is_empty() => (stem, unit),
        _ => (name, None),
    }
}

/// The role that a name suggests, or else `usual`.
pub fn role(name: &str, usual: Role) -> Role {
    let name = name.to_lowercase();
    let words: Vec<_> = name.split(|letter: char| !letter.is_alphabetic()).collect();
    let has = |list: &str| words.iter().any(|word| is_among(word, list));
    let is_angle =
        !name.contains("grip") && (has("qpos") || has("joint joints") && has("pos position positions"));
    let is_info = is_among(words[0], "info infos");
    let is_observed = is_among(words[0], "obs observation observations");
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
        stored
            .rsplit_once('.')
            .is_some_and(|(array, index)| is_among(array, WHOLE_ACTIONS) && index.parse::<u32>().is_ok())
            || is_among(stored, WHOLE_ACTIONS)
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
    let outcomes = || Outcomes::among(frame.series.iter().map(|series| (&*series.name, &series.values)));
    if frame.series.iter().any(|series| is_outcome(&series.name)) && !frame.outcomes.are_given() {
        frame.outcomes = outcomes();
    }
    let ends = frame.take(flags_an_end);
    let starts = frame.take(|name| is_among(name, STARTS));
    // A named group is one episode, though ManiSkill flags every row after its success.
    let is_whole = matches!(&frame.episodes[..], [(name, _)] if name.is_empty());
    if let Some(numbers) = frame.take(is_episode).first() {
        frame.range(numbers)?;
        frame.split_by(&numbers.values);
    } else if is_whole && !(ends.is_empty() && starts.is_empty()) {
        ends.iter().chain(&starts).try_for_each(|flags| frame.range(flags).map(drop))?;
        let is_set = |flags: &[Series], row: usize| flags.iter().any(|flags| flags.values.get(row) != 0.0);
        frame.split(|row| if starts.is_empty() { is_set(&ends, row) } else { is_set(&starts, row + 1) });
    }
    frame.pair_next();
    frame.take(is_bookkeeping);
    if let Some(clock) = frame.take(is_time).into_iter().next() {
        let per_second = match time_unit(frame, &clock, intake)? {
            TimeUnit::S => 1.0,
            TimeUnit::Ms => 1e3,
            TimeUnit::Us => 1e6,
            TimeUnit::Ns => 1e9,
        };
        frame.times = Some(clock.values.iter().map(|time| time / per_second).collect());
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

fn time_unit(frame: &DataFrame, clock: &Series, intake: &mut Intake) -> Result<TimeUnit> {
    match (split_unit(&clock.name).1, intake.config.time_unit) {
        (Some(Stated::Time(unit)), _) | (None, Some(unit)) => return Ok(unit),
        (Some(_), _) => bail!("{} is in no unit of time. Rename the column", clock.name),
        (None, None) if is_among(&clock.name, "%time field.header.stamp") => return Ok(TimeUnit::Ns),
        (None, None) => {}
    }
    // A date of this century, counted from 1970, has a size of its own in each unit.
    let first = clock.values.iter().next().unwrap_or(0.0);
    let dates = [(1e3, TimeUnit::Ms, "milli"), (1e6, TimeUnit::Us, "micro"), (1e9, TimeUnit::Ns, "nano")];
    if let Some((_, unit, prefix)) =
        dates.into_iter().find(|(scale, ..)| (9e8..4e9).contains(&(first / scale)))
    {
        intake.warn(format!(
            "its times are taken as {prefix}seconds since 1970. If they are not, set demos.time_unit"
        ));
        return Ok(unit);
    }
    let mut steps = Steps::default();
    frame.episodes.iter().for_each(|(_, rows)| steps.add(&clock.values.slice(rows.clone()).to_vec()));
    if let Some(step) = steps.usual().filter(|&step| step >= 1.0 && !steps.mostly_repeat()) {
        intake.ask(format!(
            "{name} steps by {step}, which is slow for seconds. Set demos.time_unit to s, ms, us or ns; or, if it \
             counts rows, set demos.ignore={name} and demos.rate_hz",
            name = clock.name
        ))?;
    }
    Ok(TimeUnit::S)
}
