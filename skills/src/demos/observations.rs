//! Matches a data set's observation columns to a task's, by what they mean.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use zpolicy_files::plain;

use super::{Affine, listed};

/// What data sets and environments call an observation that has no parts, or put before each part.
const WHOLE: [&str; 4] = ["observation", "observations", "obs", "state"];

/// A column's array and its index there, however the file spells them. `observations.3`, `obs/state.3`
/// and `observation.3` are the same, and so are `observations/goal.0` and `goal.0`.
pub fn meaning(name: &str) -> (String, usize) {
    let name = plain(name);
    let indexed = name.rsplit_once(['.', '_']).and_then(|(array, index)| Some((array, index.parse().ok()?)));
    let is_plain = |(array, _): &(&str, usize)| name[array.len()..].starts_with('.') || WHOLE.contains(array);
    let (array, index) = indexed.filter(is_plain).unwrap_or((&name, 0));
    let parts = array.split(['/', '.']).skip_while(|part| WHOLE.contains(part)).collect_vec();
    (parts.join("/"), index)
}

/// The columns that a word stands for: one by its name, an array's or a group's, or some of those
/// as in `NAME[2:5]`. It may be spelled in any way that has the same meaning.
pub fn select(word: &str, names: &[&str]) -> Result<Vec<usize>> {
    let word = word.trim();
    let (array, span) = word.strip_suffix(']').and_then(|word| word.rsplit_once('[')).unzip();
    let array = plain(array.unwrap_or(word));
    let is_part = |name: &&str| {
        plain(name).strip_prefix(&array).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let mut found = names.iter().positions(is_part).collect_vec();
    if found.is_empty() && !array.contains('.') {
        found.extend(names.iter().positions(|name| meaning(name).0 == meaning(&array).0));
    }
    ensure!(!found.is_empty(), "there is no {array} among {}", arrays(names));
    let Some(span) = span else { return Ok(found) };
    let end = |text: &str, usual: usize| {
        if text.trim().is_empty() { Some(usual) } else { text.trim().parse().ok() }
    };
    let range = match span.split_once(':') {
        Some((first, last)) => end(first, 0).zip(end(last, found.len())),
        None => span.trim().parse().ok().map(|only: usize| (only, only.saturating_add(1))),
    };
    let part = range.and_then(|(first, last)| found.get(first..last));
    Ok(part
        .with_context(|| format!("{array} has {} columns. Write [FIRST:END] within those", found.len()))?
        .to_vec())
}

fn group(name: &str) -> &str {
    name.split_once('.').map_or(name, |(group, _)| group)
}

/// Each array with its width, for a message.
fn arrays(names: &[&str]) -> String {
    listed(
        names
            .chunk_by(|a, b| group(a) == group(b))
            .map(|same| format!("{} ({})", group(same[0]), same.len())),
    )
}

/// An array matches one of the same meaning and width, since another width means another layout.
fn by_meaning(task: &[&str], data: &[&str], found: &mut [Option<usize>]) {
    let [wanted, given] = [task, data].map(|names| names.iter().map(|name| meaning(name)).collect_vec());
    let [wanted_widths, given_widths] =
        [&wanted, &given].map(|columns| columns.iter().map(|(array, _)| array).counts());
    let places: HashMap<_, _> =
        given.iter().enumerate().rev().map(|(place, column)| (column, place)).collect();
    for (slot, column) in found.iter_mut().zip(&wanted) {
        if wanted_widths.get(&column.0) == given_widths.get(&column.0) {
            *slot = slot.or(places.get(column).copied());
        }
    }
    // A group with named columns may be stored as one array of its name.
    let mut first = 0;
    for columns in task.chunk_by(|a, b| group(a) == group(b)) {
        let stored = select(group(columns[0]), data).ok().filter(|stored| stored.len() == columns.len());
        for (slot, column) in found[first..].iter_mut().zip(stored.unwrap_or_default()) {
            slot.get_or_insert(column);
        }
        first += columns.len();
    }
}

/// An array that is only called a state or an observation holds all that the others leave unmatched.
fn by_elimination(data: &[&str], found: &mut [Option<usize>]) {
    let plain = data.iter().map(|name| meaning(name)).zip(0..).filter(|((array, _), _)| array.is_empty());
    let (indices, plain): (Vec<_>, Vec<_>) =
        plain.map(|((_, index), column)| (index, column)).sorted().unzip();
    if !indices.into_iter().eq(0..plain.len()) || plain.iter().any(|&column| found.contains(&Some(column))) {
        return;
    }
    let left = found.iter_mut().filter(|slot| slot.is_none()).collect_vec();
    if left.len() == plain.len() {
        left.into_iter().zip(plain).for_each(|(slot, column)| *slot = Some(column));
    }
}

/// Parts `COLUMNS*SCALE+OFFSET`, of which the last two may be left out.
fn split_scale(text: &str) -> Result<(&str, Affine)> {
    let Some((columns, change)) = text.rsplit_once('*') else { return Ok((text, Affine::IDENTITY)) };
    let change = String::from_iter(change.split_whitespace());
    let read = |at: usize| {
        let (scale, offset) = change.split_at(at);
        let offset = if offset.is_empty() { 0.0 } else { offset.parse().ok()? };
        Some(Affine { scale: scale.parse().ok()?, offset })
            .filter(|map| map.scale.is_normal() && offset.is_finite())
    };
    let mut cuts = change.match_indices(['+', '-']).map(|(at, _)| at).chain([change.len()]);
    Ok((columns, cuts.find_map(read).context("write a number after *, and any offset, as in ARRAY*0.01-1")?))
}

/// Returns for each of the task's columns the data's that holds it, and the map from that. `spellings` names the data's
/// columns in each way that they are known. The `rules` come first.
pub fn match_columns(
    task: &[&str],
    spellings: &[Vec<&str>],
    rules: &[String],
) -> Result<Vec<Option<(usize, Affine)>>> {
    let mut found = vec![None; task.len()];
    spellings.iter().for_each(|data| by_meaning(task, data, &mut found));
    spellings.iter().for_each(|data| by_elimination(data, &mut found));
    let mut found = found.into_iter().map(|column| Some((column?, Affine::IDENTITY))).collect_vec();
    for rule in rules {
        let mut apply = || {
            let (to, from) = rule.split_once('=').context("it has no =. Write TASK_COLUMNS=DATA_COLUMNS")?;
            let to = select(to, task).context("in the task")?;
            let (from, map) = split_scale(from)?;
            let from = spellings.iter().map(|data| select(from, data)).reduce(Result::or);
            let from = from.context("it has no columns").flatten().context("in the data")?;
            ensure!(
                to.len() == from.len(),
                "it gives {} columns from {}. Make them as many",
                to.len(),
                from.len()
            );
            to.into_iter().zip(from).for_each(|(to, from)| found[to] = Some((from, map)));
            Ok(())
        };
        apply().with_context(|| format!("demos.observations, `{rule}`"))?;
    }
    Ok(found)
}

/// What to tell a user whose data holds too little of the task's observation.
pub fn matching_advice(task: &[&str], data: &[&str]) -> String {
    format!(
        "The task observes {}, and the data has {}. Say which is which, as in \
             demos.observations=GROUP=ARRAY[0:3],OTHER[0:2]=ARRAY[5:7]",
        arrays(task),
        if data.is_empty() { "no observation".to_owned() } else { arrays(data) }
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// -1 for a column that is not matched.
    fn matched(task: &str, data: &str, rules: &[&str]) -> Result<Vec<isize>> {
        let [task, data] = [task, data].map(|names| Vec::from_iter(names.split(' ')));
        let found =
            match_columns(&task, &[data], &Vec::from_iter(rules.iter().map(|&rule| rule.to_owned())))?;
        Ok(found.into_iter().map(|column| column.map_or(-1, |(column, _)| column as isize)).collect())
    }

    #[test]
    fn every_spelling_of_an_observation_is_the_same() {
        for array in ["observations.", "obs.", "Obs_", "observation.state.", "obs/state.", "state."] {
            let data = format!("other {array}0 {array}1");
            assert_eq!(matched("observation.0 observation.1", &data, &[]).unwrap(), [1, 2], "{array}");
        }
        let nested =
            "observations/goal/door observations/goal/pot.0 observations/goal/pot.1 observations/observation";
        assert_eq!(
            matched("goal/pot.0 goal/pot.1 goal/door.0 observation.0", nested, &[]).unwrap(),
            [1, 2, 0, 3]
        );
        assert_eq!(matched("tip.x tip.y speed.x", "obs/tip.0 obs/tip.1", &[]).unwrap(), [0, 1, -1]);
        assert_eq!(matched("tip.x tip.y", "tip.y tip.x", &[]).unwrap(), [1, 0]);
        assert_eq!(matched("tip.x speed.x", "obs.0 obs.1", &[]).unwrap(), [0, 1]);
        assert_eq!(matched("agent.0 agent.1 box", "obs/box state.1 state.0", &[]).unwrap(), [2, 1, 0]);
    }

    #[test]
    fn an_array_of_another_width_needs_a_rule() {
        let task = "observation.0 observation.1";
        let data = "observations.0 observations.1 observations.2";
        assert_eq!(matched(task, data, &[]).unwrap(), [-1, -1]);
        assert_eq!(matched(task, data, &["observation = observations[1:]"]).unwrap(), [1, 2]);
        assert_eq!(matched(task, data, &["observation[1]=obs[0]"]).unwrap(), [-1, 0]);
        for (rule, cause) in [
            ("observation=observations", "2 columns from 3"),
            ("observation=observations[2:4]", "has 3 columns"),
            ("pose=observations", "no pose among observation (2)"),
            ("observation", "no ="),
            ("observation=observations[1:]*0", "a number after *"),
        ] {
            assert!(format!("{:#}", matched(task, data, &[rule]).unwrap_err()).contains(cause), "{rule}");
        }
    }
}
