//! Columns are one object if some of them never go far while the others stay quite still.
//!
//! That need hold one way only: a drawer drags a cube along one axis, and a knock turns it and hardly shifts it.

use itertools::Itertools;
use ndarray::s;

use super::columns::{Columns, activity, bursts};
use crate::events::play::Play;
use crate::events::world::World;

/// Columns join a group that stirs in this share of the bursts in which they go far.
const TOGETHER: f32 = 0.85;
/// A column goes far by this many deviations.
const FAR: f32 = 0.5;

#[derive(Default)]
struct Movers {
    columns: Vec<usize>,
    /// For each burst, whether any of the columns stirred.
    stirred: Vec<bool>,
    /// In these bursts one of them went far.
    went_far: Vec<usize>,
}

impl Movers {
    fn share_with(&self, other: &Self) -> f32 {
        self.went_far.iter().filter(|&&burst| other.stirred[burst]).count() as f32
            / self.went_far.len() as f32
    }

    fn absorb(&mut self, other: Self) {
        self.columns.extend(other.columns);
        self.stirred.iter_mut().zip(other.stirred).for_each(|(own, other)| *own |= other);
        self.went_far = self.went_far.iter().copied().merge(other.went_far).dedup().collect();
    }
}

/// Returns the groups, and the columns that keep nothing and go with several.
pub fn moving_together(
    play: &Play,
    candidates: &[usize],
    lasting: &[usize],
    columns: &Columns,
    world: &World,
) -> (Vec<Vec<usize>>, Vec<usize>) {
    let (mut groups, passing): (Vec<_>, Vec<_>) = each_column(play, candidates, lasting, columns, world)
        .into_iter()
        .filter(|own| !own.went_far.is_empty())
        .sorted_by_key(|own| own.went_far.len())
        .partition(|own| lasting.contains(&own.columns[0]));
    // The least busy come first, so that what they join can still join another.
    let mut next = 0;
    while next < groups.len() {
        let shares = groups.iter().map(|other| groups[next].share_with(other)).enumerate();
        let homes = shares.filter(|&(home, share)| home != next && share > TOGETHER);
        match homes.max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((home, _)) => {
                let own = std::mem::take(&mut groups[next]);
                groups[home].absorb(own);
                groups.remove(next);
            }
            None => next += 1,
        }
    }
    // A column that keeps nothing, such as a contact, never links two objects.
    let mut shared = Vec::new();
    for own in passing {
        match groups.iter().positions(|group| own.share_with(group) > TOGETHER).collect_vec()[..] {
            [] => {}
            [home] => groups[home].columns.extend(own.columns),
            _ => shared.extend(own.columns),
        }
    }
    (groups.into_iter().map(|group| group.columns.into_iter().sorted().collect()).sorted().collect(), shared)
}

fn each_column(
    play: &Play,
    candidates: &[usize],
    lasting: &[usize],
    columns: &Columns,
    world: &World,
) -> Vec<Movers> {
    let mut all =
        candidates.iter().map(|&column| Movers { columns: vec![column], ..Movers::default() }).collect_vec();
    for rows in &play.episodes {
        let bursts = bursts(&activity(rows, lasting, world), world.rest);
        for (own, &column) in all.iter_mut().zip(candidates) {
            let active = activity(rows, &[column], world);
            let far = (FAR * columns.deviation[column]).max(2.0 * world.thresholds[column]);
            for burst in &bursts {
                let values = rows.slice(s![burst.start..=burst.end, column]);
                if values.iter().any(|value| (value - values[0]).abs() > far) {
                    own.went_far.push(own.stirred.len());
                }
                own.stirred.push(active[burst.clone()].contains(&true));
            }
        }
    }
    all
}
