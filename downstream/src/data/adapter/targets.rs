//! Where a data set's actions are targets for what it observes, both need one order and one unit.

use anyhow::{Result, bail};
use itertools::Itertools;
use zpolicy_skills::demos::{Affine, Demonstrations, Wire};

const SAMPLED_ROWS: usize = 500;
/// A target lies nearer to its position than this share of its size, and of its distance to any other column.
const NEAR: f32 = 0.5;
const FLOOR: f32 = 0.01;

/// Returns the number of the observation that this column is a target for.
fn followed_by(rows: &[Vec<f32>], action: usize, observed: &[(usize, &Wire)]) -> Option<usize> {
    let mean =
        |of: &dyn Fn(&[f32]) -> f32| rows.iter().map(|row| of(row).abs()).sum::<f32>() / rows.len() as f32;
    let distances = observed.iter().map(|&(column, _)| mean(&|row| row[action] - row[column]));
    let mut distances = distances.enumerate().sorted_by(|a, b| a.1.total_cmp(&b.1));
    let (nearest, distance) = distances.next()?;
    let is_alone = distances.next().is_none_or(|(_, next)| distance < NEAR * next);
    (is_alone && distance < NEAR * mean(&|row| row[action]) + FLOOR).then_some(nearest)
}

/// Fails if the observations were given another order or unit, and their targets were not. `source` still has its own
/// columns.
pub fn check(source: &Demonstrations, actions: &[Wire], observations: &[Wire]) -> Result<()> {
    let scaled = observations.iter().filter(|wire| wire.scale().is_some());
    let observed = scaled.filter_map(|wire| Some((source.column_index(&wire.data)?, wire))).collect_vec();

    let all = source.episodes.iter().flat_map(|episode| episode.values.rows());
    let rows =
        all.clone().step_by(all.count().div_ceil(SAMPLED_ROWS).max(1)).map(|row| row.to_vec()).collect_vec();
    let position = |wire: &Wire| followed_by(&rows, source.column_index(&wire.data)?, &observed);
    let pairs = actions.iter().map(|wire| Some((position(wire)?, &wire.data)));
    let Some(mut pairs) = pairs.collect::<Option<Vec<_>>>() else {
        return Ok(());
    };
    // A simulator may well list its actuators in another order than its joints, and so does its own data.
    let are_in_one_order = pairs.is_sorted_by_key(|&(position, _)| observed[position].0);
    let are_named_alike = pairs.iter().all(|&(position, name)| name.contains(&observed[position].1.data));
    if are_in_one_order || are_named_alike {
        pairs.sort_by_key(|&(position, _)| position);
    }
    let mut rules = Vec::new();
    let mut misfit = None;
    for (action, (position, data)) in actions.iter().zip(pairs) {
        let seen = observed[position].1;
        let map = seen.scale().unwrap_or(Affine::IDENTITY);
        rules.push(format!("{}={data}{}", action.task, map.as_rule()));
        if action.data != *data || map != Affine::IDENTITY {
            misfit.get_or_insert(format!(
                "{data} is a target for {}, which the task gets as {}",
                seen.data, seen.task
            ));
        }
    }
    let Some(misfit) = misfit else { return Ok(()) };
    bail!(
        "their actions seem to need the order and the units of their observations: {misfit}. Say how they map, as in \
         'skills.map={}'",
        rules.join(",")
    )
}
