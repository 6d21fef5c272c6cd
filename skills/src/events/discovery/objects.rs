//! An object is a set of columns that rest, keep what was done to them, and move together.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use ndarray::{Axis, s};

use super::columns::{Columns, activity, bursts, rests};
use super::grouping::moving_together;
use crate::demos::select;
use crate::events::least_squares::fit_sparsely;
use crate::events::measures::{distance, picked, quantile};
use crate::events::play::Play;
use crate::events::world::{Object, UNNAMED, World};
use crate::measures::{evenly, root_mean_square};

/// The columns that a user gives this name are no object's.
const ROBOT: &str = "robot";
/// A column keeps what was done to it if it is away from its usual value in this share of the long rests. A contact
/// or a button's spring is back by then.
const AWAY_SHARE: f32 = 0.04;
/// A rest parts two events if it is this share of a long one.
const PARTING_SHARE: f32 = 0.4;
/// The robot carries a column if its own leave no more of its variance unexplained while it moves.
const CARRIED: f64 = 0.05;
const FIT_ROWS: usize = 2000;
/// No column's scale is below this share of the robot's median, so that one that hardly moves stays small.
const LEAST_SCALE: f32 = 0.25;

pub struct Group {
    name: String,
    pub columns: Vec<usize>,
    /// These of them keep what was done to them.
    lasting: Vec<usize>,
}

/// The `named` objects come first, and the rest are found among the other columns.
///
/// Also returns the columns that stir with several objects and keep nothing, and sets the world's length of a rest.
pub fn find(
    play: &Play,
    columns: &Columns,
    names: &[&str],
    named: &[String],
    world: &mut World,
) -> Result<(Vec<Group>, Vec<usize>)> {
    let given = named.iter().zip(1..).map(|(word, number)| parse(word, number, names, named));
    let mut given = given.collect::<Result<Vec<_>>>().context("skills.objects")?;
    let taken = given.iter().flat_map(|(_, columns)| columns).copied().collect_vec();
    if let Some(&shared) = taken.iter().duplicates().next() {
        bail!("skills.objects gives {} to two objects. Give it to one", names[shared]);
    }
    given.retain(|(name, _)| !name.eq_ignore_ascii_case(ROBOT));
    let others =
        (0..names.len()).filter(|column| columns.rests[*column] && !taken.contains(column)).collect_vec();
    let mut candidates = given.iter().flat_map(|(_, columns)| columns).chain(&others).copied().collect_vec();
    candidates.retain(|&column| !columns.is_speed[column] || columns.rests[column]);

    let (_, settled) = long_rests(play, &candidates, world);
    let is_lasting = |&column: &usize| {
        let usual = quantile(settled.iter().map(|row| row[column]), 0.5);
        let far = (0.25 * columns.deviation[column]).max(world.thresholds[column]);
        let away = settled.iter().filter(|row| (row[column] - usual).abs() > far).count();
        away as f32 > AWAY_SHARE * settled.len() as f32
    };
    let lasting = candidates.iter().copied().filter(is_lasting).collect_vec();
    world.rest = ((PARTING_SHARE * long_rests(play, &lasting, world).0) as usize).max(1);
    let group = |(name, columns): (String, Vec<usize>)| {
        let own = columns.iter().copied().filter(|column| lasting.contains(column)).collect_vec();
        ensure!(
            !own.is_empty(),
            "skills.objects names {name}, which never comes to rest in a new place. Leave it out, or give play that moves it"
        );
        Ok(Group { name, columns, lasting: own })
    };
    let (found, shared) = moving_together(play, &others, &lasting, columns, world);
    let numbered = found
        .into_iter()
        .zip(named.len() + 1..)
        .map(|(columns, number)| (format!("{UNNAMED}{number}"), columns));
    Ok((given.into_iter().chain(numbered).map(group).try_collect()?, shared))
}

/// Reads `NAME=COLUMNS+COLUMNS`, whose name may be left out.
fn parse(word: &str, number: usize, names: &[&str], all: &[String]) -> Result<(String, Vec<usize>)> {
    let usual = format!("{UNNAMED}{number}");
    let (name, parts) = word.split_once('=').unwrap_or((&usual, word));
    let is_repeated =
        all.iter().filter_map(|word| word.split_once('=')).filter(|own| own.0 == name).count() > 1;
    ensure!(!is_repeated, "two objects are called {}. Rename one", name);
    let columns: Vec<_> = parts.split('+').map(|part| select(part, names)).flatten_ok().try_collect()?;
    ensure!(!columns.is_empty(), "{word} has no columns. Write NAME=ARRAY[FIRST:END]");
    Ok((name.trim().to_owned(), columns.into_iter().unique().collect()))
}

/// Returns the length from which a rest of all `columns` is among the longest quarter, and the state in each of those.
fn long_rests(play: &Play, columns: &[usize], world: &World) -> (f32, Vec<Vec<f32>>) {
    let of_episode =
        |(episode, rows)| rests(&activity(rows, columns, world)).into_iter().map(move |rest| (episode, rest));
    let all = play.episodes.iter().enumerate().flat_map(of_episode).collect_vec();
    let long = quantile(all.iter().map(|(_, rest)| rest.len() as f32), 0.75);
    let settled = all.iter().filter(|(_, rest)| rest.len() as f32 >= long);
    (
        long,
        settled
            .map(|(episode, rest)| play.mean(*episode, rest.start.midpoint(rest.end), world.window))
            .collect(),
    )
}

/// Adds the objects to a world that knows its robot, and gives its columns their scales.
pub fn describe(play: &Play, groups: Vec<Group>, world: &mut World) {
    for group in groups {
        let mut object = carried(play, group, world);
        object.reach = reach(play, &object, world);
        let is_alike = |other: &Object| are_alike(&object, other, world);
        object.family = world
            .objects
            .iter()
            .find(|other| is_alike(other))
            .map_or(world.objects.len(), |other| other.family);
        if object.reach > 0.0 {
            world.objects.push(object);
        }
    }
    let least = LEAST_SCALE * quantile(picked(&world.scale, &world.robot), 0.5);
    world.scale.iter_mut().for_each(|scale| *scale = scale.max(least).max(f32::MIN_POSITIVE));
    for object in &world.objects {
        for (&own, &first) in object.columns.iter().zip(&world.objects[object.family].columns) {
            world.mean[own] = world.mean[first];
            world.scale[own] = world.scale[first];
        }
    }
}

/// An object's place is what follows the robot while it moves. If nothing that lasts does, it is all that lasts.
fn carried(play: &Play, Group { name, columns, lasting }: Group, world: &World) -> Object {
    let mut rows = Vec::new();
    for (episode, all) in play.episodes.iter().enumerate() {
        // A window's length from either end of a motion, the object is surely in the robot's hand.
        let active = activity(all, &lasting, world);
        let inside = active.windows(2 * world.window).positions(|run| !run.contains(&false));
        rows.extend(inside.map(|row| (episode, row + 2 * world.window - 1)));
    }
    let rows = play.gather(&evenly(rows.into_iter(), FIT_ROWS), 0).mapv(f64::from);
    let robot = rows.select(Axis(1), &world.robot);
    let follows = |&column: &usize| {
        let values = rows.slice(s![.., column]).to_owned();
        let is_enough = rows.nrows() > 4 * world.robot.len()
            && values.std(0.0) > 2.0 * f64::from(world.thresholds[column]);
        let (weights, _) = is_enough.then(|| fit_sparsely(&robot, &values)).filter(|fit| fit.1 < CARRIED)?;
        Some((column, weights.into_iter().map(|weight| weight as f32).collect_vec()))
    };
    let (place, hand): (Vec<_>, _) = columns.iter().filter_map(follows).unzip();
    let is_carried = place.iter().any(|column| lasting.contains(column));
    let (place, hand) = if is_carried { (place, hand) } else { (lasting, Vec::new()) };
    Object { name, columns, place, hand, ..Object::default() }
}

/// Returns the median distance of its moves, or the usual distance between its resting places if that is more.
fn reach(play: &Play, object: &Object, world: &World) -> f32 {
    let mut moves = Vec::new();
    for (episode, rows) in play.episodes.iter().enumerate() {
        let place = |row| object.place_in(&play.mean(episode, row, world.window));
        let bursts = bursts(&activity(rows, &object.place, world), world.rest);
        moves.extend(bursts.into_iter().map(|burst| [place(burst.start - 1), place(burst.end)]));
    }
    let lengths = moves.iter().map(|[before, after]| distance(before, after));
    // Nudges do not count.
    let least = 0.1 * quantile(lengths.clone(), 0.9);
    let others = moves.iter().cycle().skip(moves.len() / 2);
    let apart = root_mean_square(moves.iter().zip(others).map(|(own, other)| distance(&own[1], &other[1])));
    quantile(lengths.filter(|&length| length > least), 0.5).max(apart as f32)
}

fn are_alike(own: &Object, other: &Object, world: &World) -> bool {
    let layout =
        |object: &Object| object.columns.iter().map(|column| object.place.contains(column)).collect_vec();
    let apart = distance(&own.place_in(&world.mean), &other.place_in(&world.mean));
    !(own.hand.is_empty() || other.hand.is_empty())
        && layout(own) == layout(other)
        && apart < 0.3 * own.reach
        && (0.7..1.4).contains(&(own.reach / other.reach))
}
