//! Finds the order in which a data set's columns would fit a task's.

use itertools::Itertools;

use super::compared::{Compared, Spread};

/// Each column that is out of place, with the column whose data belongs there.
pub type Moves<'a> = Vec<[&'a Compared; 2]>;

/// Tells whether the second column's data could be the first column of the task.
pub type Fit<'a> = &'a dyn Fn(&Compared, &Compared) -> bool;

/// Pairs the task's columns with the data's by the rank of where they start, if each pair then fits.
fn by_rank<'a>(columns: &[&'a Compared], fits: Fit) -> Option<Moves<'a>> {
    let sorted = |of: fn(&Compared) -> Spread| {
        columns.iter().copied().sorted_by(|a, b| of(a).middle().total_cmp(&of(b).middle()))
    };
    let mut pairs = sorted(|column| column.task)
        .zip(sorted(|column| column.data_starts))
        .map(<[_; 2]>::from)
        .collect_vec();
    if !pairs.iter().all(|[place, held]| fits(place, held)) {
        return None;
    }
    // Columns that start alike are ranked by chance, and go back to their own places.
    for index in 0..pairs.len() {
        let [place, held] = pairs[index];
        let holder = pairs.iter().position(|[_, other]| other.name == place.name)?;
        if fits(place, place) && fits(pairs[holder][0], held) {
            pairs[holder][1] = held;
            pairs[index][1] = place;
        }
    }
    let moved = |column: &&Compared| {
        pairs.iter().find(|[place, held]| place.name == column.name && held.name != place.name)
    };
    Some(columns.iter().filter_map(moved).copied().collect())
}

/// Returns an order in which every column fits, if at least two do not as they are.
pub fn reordered<'a>(columns: &'a [Compared], fits: Fit) -> Option<Moves<'a>> {
    let misfits = columns.iter().filter(|column| !fits(column, column)).collect_vec();
    if misfits.len() < 2 {
        return None;
    }
    by_rank(&misfits, fits).or_else(|| by_rank(&Vec::from_iter(columns), fits))
}

/// Finds two columns that fit only in each other's place, whatever the rest do.
pub fn swapped<'a>(columns: &'a [Compared], fits: Fit) -> Option<Moves<'a>> {
    let misfits = columns.iter().filter(|column| !fits(column, column));
    let (a, b) = misfits.tuple_combinations().find(|(a, b)| fits(a, b) && fits(b, a))?;
    Some(vec![[a, b], [b, a]])
}
