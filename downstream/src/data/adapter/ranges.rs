//! Compares a task's first observations with the data's, column by column.
//!
//! A task may well start where no demonstration went. So a misfit stops a run only if another order or another unit
//! explains it, or if it is too large or too common for any other cause.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use itertools::Itertools;
use zpolicy_skills::demos::{Role, listed};

use super::compared::{ALIKE, Compared, DEGREE, FACTORS, FLOOR, IF_RIGHT, MARGIN, OTHER_SIZE};
use super::orders::{Moves, reordered, swapped};

/// Fewer episodes than this do not show how large a column can be.
const SEVERAL: usize = 5;
/// Another order needs a wide margin then. This many show where a column starts, and allow a narrow one.
const MANY: usize = 10;
const WIDE_MARGIN: f32 = 1.5;
const NARROW_MARGIN: f32 = 0.15;

fn other_order(task: &str, moves: &Moves) -> String {
    let rules = moves.iter().map(|[place, held]| format!("{}={}", place.name, held.data_name)).join(",");
    format!(
        "their columns seem to be in another order: {}. They would fit with demos.observations={rules}",
        moves[0][0].describe(task)
    )
}

/// `first` needs this `factor`. The advice covers every column that seems to need one.
fn other_unit(task: &str, columns: &[Compared], first: &Compared, factor: f32) -> String {
    // Degrees and percent are too near for a size to tell apart, unless it is well known.
    let is_vague = |column: &Compared| column.task.span() > column.task.middle().abs();
    let factor = first.best_factor().filter(|_| !is_vague(first)).unwrap_or(factor);
    let mut settings = BTreeSet::new();
    let mut rules = Vec::new();
    for column in columns {
        let is_alike = column.name == first.name || is_vague(column) && column.has_size_with(factor);
        let own = if is_alike { Some(factor) } else { column.best_factor() };
        match (own, column.open_role) {
            (None, _) => {}
            (Some(DEGREE | 0.01), Some(Role::Joint)) => drop(settings.insert("demos.degrees=true")),
            (Some(DEGREE | 0.01), Some(Role::Gripper)) => drop(settings.insert("demos.gripper_open=100")),
            (Some(own), _) => rules.push(format!("{}={}*{own}", column.name, column.data_name)),
        }
    }
    let rules = (!rules.is_empty()).then(|| format!("'demos.observations={}'", rules.join(",")));
    let words = settings.into_iter().chain(rules.as_deref()).join(" ");
    format!("they seem to be in another unit: {}. They would fit with {words}", first.describe(task))
}

/// Random starts around zero lie within the range of a larger unit too, and only their size tells.
fn all_smaller(columns: &[Compared]) -> Option<(&Compared, f32)> {
    let sizeable = columns.iter().filter(|column| column.data_starts.size > FLOOR).collect_vec();
    let error = |factor: &f32| {
        sizeable
            .iter()
            .map(|column| column.size_error(factor * column.data_starts.size).min(ALIKE))
            .sum::<f32>()
    };
    let factor =
        FACTORS.into_iter().filter(|&factor| factor < 1.0).min_by(|a, b| error(a).total_cmp(&error(b)))?;
    let scaled = sizeable.iter().filter(|column| column.has_size_with(factor)).collect_vec();
    Some((**scaled.first().filter(|_| 2 * scaled.len() > sizeable.len())?, factor))
}

/// Data may well start a hundred times as widely as its task in one column, but not a thousand.
fn in_thousandths(column: &Compared) -> bool {
    let is_around_zero = column.data_starts.middle().abs() < MARGIN * column.data_starts.span();
    column.task.span() > FLOOR && is_around_zero && column.has_size_with(0.001)
}

fn fault(task: &str, columns: &[Compared], episodes: usize) -> Option<String> {
    // A few episodes may start anywhere within a column that the task draws widely.
    let can_tell =
        |column: &&Compared| episodes >= SEVERAL || column.task.span() <= MARGIN * column.task.middle().abs();
    let outside = columns.iter().filter(can_tell).filter(|column| !column.spans(1.0)).collect_vec();
    let elsewhere = columns.iter().filter(can_tell).filter(|column| !column.starts_alike(1.0)).collect_vec();
    let margin = match episodes {
        ..SEVERAL => WIDE_MARGIN,
        SEVERAL..MANY => MARGIN,
        _ => NARROW_MARGIN,
    };
    let anywhere =
        |place: &Compared, held: &Compared| place.task.is_near(held.data, margin.max(MARGIN), FLOOR);
    let at_start = |place: &Compared, held: &Compared| {
        let slack = if episodes < MANY { 0.1 * held.data.span() } else { 0.0 };
        place.task.is_near(held.data_starts, margin, FLOOR + slack)
    };
    if let Some(moves) = reordered(columns, &at_start).or_else(|| reordered(columns, &anywhere)) {
        return Some(other_order(task, &moves));
    }
    let of_all = |&factor: &f32| {
        elsewhere.iter().all(|column| column.is_clear_of_zero() && column.starts_alike(factor))
    };
    let mut telling = outside.iter().filter(|column| column.is_clear_of_zero() && column.data.span() > 0.0);
    let of_one =
        telling.find_map(|&column| Some((column, FACTORS.into_iter().find(|&factor| column.spans(factor))?)));
    let unit = elsewhere.first().copied().zip(FACTORS.into_iter().find(of_all));
    let alone = columns.iter().find(|column| episodes >= SEVERAL && in_thousandths(column));
    if let Some((column, factor)) = unit.or(of_one).or(all_smaller(columns)).or(alone.zip(Some(0.001))) {
        return Some(other_unit(task, columns, column, factor));
    }
    if let Some(moves) = swapped(columns, &anywhere) {
        return Some(other_order(task, &moves));
    }
    let is_larger = |column: &&Compared| {
        let is_known = episodes >= SEVERAL || can_tell(column) && !column.spans(1.0);
        is_known && column.data.span() > FLOOR && column.task.size > OTHER_SIZE * column.data.largest()
    };
    let is_mostly_outside = episodes >= SEVERAL && outside.len() > 1 && 2 * outside.len() > columns.len();
    let column = columns.iter().find(is_larger).or(outside.first().copied().filter(|_| is_mostly_outside))?;
    if let Some(factor) = column.best_factor() {
        return Some(other_unit(task, columns, column, factor));
    }
    Some(format!(
        "they seem to be in another unit: {}. Scale it, as in 'demos.observations={}={}*SCALE+OFFSET', or name the \
         column that holds it there",
        column.describe(task),
        column.name,
        column.data_name
    ))
}

/// Fails if the data has another order or another unit than the task. Returns a warning of any other misfit.
pub fn check(task: &str, columns: &[Compared], episodes: usize) -> Result<Option<String>> {
    if let Some(fault) = fault(task, columns, episodes) {
        bail!("{fault}. {IF_RIGHT}");
    }
    let is_far = |column: &&Compared| !column.task.is_near(column.data, MARGIN, FLOOR + column.data.span());
    let far = columns.iter().filter(is_far).collect_vec();
    Ok(far.first().map(|first| {
        let names = listed(far.iter().map(|column| &column.name));
        format!("no demonstration is near the task's start in {names}: {}", first.describe(task))
    }))
}

#[cfg(test)]
mod tests {
    use zpolicy_kernels::Stream;

    use super::super::compared::Spread;
    use super::super::starts::RESETS;
    use super::*;

    /// A column starts at `middle` ± `start`, and then moves by ± `travel`.
    #[derive(Clone, Copy)]
    struct Column {
        middle: f32,
        start: f32,
        travel: f32,
    }

    impl Column {
        fn times(self, factor: f32) -> Self {
            Self { middle: factor * self.middle, start: factor * self.start, travel: factor * self.travel }
        }
    }

    fn verdict(task: &[Column], data: &[Column], episodes: usize, stream: &mut Stream) -> Option<String> {
        let compare = |(index, (task, data)): (usize, (&Column, &Column))| {
            let mut starts = |column: &Column, count| {
                Spread::of(
                    Vec::from_iter((0..count).map(|_| column.middle + stream.symmetric(column.start)))
                        .into_iter(),
                )
            };
            let data_starts = starts(data, episodes);
            Compared {
                name: format!("seen.{index}"),
                data_name: format!("shown.{index}"),
                open_role: None,
                task: starts(task, RESETS as usize),
                data: Spread::of([data_starts.low - data.travel, data_starts.high + data.travel].into_iter()),
                data_starts,
            }
        };
        fault("arm", &Vec::from_iter(task.iter().zip(data).enumerate().map(compare)), episodes)
    }

    #[test]
    fn data_of_the_task_itself_is_never_refused_however_little_there_is() {
        for seed in 0..2000 {
            let stream = &mut Stream::new(seed, "columns", 0);
            let column = |_| {
                let mut size = || [0.0, 0.005, 0.1, 0.5, 1.0, 50.0][stream.below(6)];
                let [middle, start, travel] = [size(), size(), size()];
                Column { middle: middle * stream.normal(), start, travel }
            };
            let columns = Vec::from_iter((0..1 + seed % 40).map(column));
            let episodes = [1, 2, 10, 200][stream.below(4)];
            assert_eq!(verdict(&columns, &columns, episodes, stream), None, "seed {seed}");
        }
    }

    #[test]
    fn another_order_or_unit_is_named_even_where_the_whole_ranges_overlap() {
        let stream = &mut Stream::new(0, "columns", 0);
        for travel in [0.03, 1.5] {
            let arm = [-0.5, 0.9, 1.6, -1.2].map(|middle| Column { middle, start: 0.02, travel });
            let mut verdict = |data: [Column; 4]| verdict(&arm, &data, 20, stream).unwrap_or_default();
            assert!(
                verdict([arm[0], arm[2], arm[3], arm[1]])
                    .contains("seen.1=shown.3,seen.2=shown.1,seen.3=shown.2")
            );
            assert!(verdict(arm.map(|column| column.times(1.0 / DEGREE))).contains("seen.0=shown.0*0.01745"));
            assert!(verdict(arm.map(|column| column.times(DEGREE))).contains("another unit"));
            assert!(verdict([arm[0], arm[1], arm[2].times(1000.0), arm[3]]).contains("seen.2=shown.2*0.001"));
        }
        let [near, far] = [0.0, 1.7].map(|middle| Column { middle, start: 0.5, travel: 2.0 });
        assert!(
            verdict(&[near, far], &[far, near], 30, stream)
                .unwrap()
                .contains("seen.0=shown.1,seen.1=shown.0")
        );
        let in_millimetres = verdict(&[near, far], &[near.times(1000.0), far], 30, stream).unwrap();
        assert!(in_millimetres.ends_with("'demos.observations=seen.0=shown.0*0.001'"), "{in_millimetres}");
        let around_zero = [Column { middle: 0.0, start: 1.0, travel: 1.0 }; 3];
        for factor in [1.0 / DEGREE, 0.02] {
            let data = around_zero.map(|column| column.times(factor));
            assert!(verdict(&around_zero, &data, 20, stream).unwrap().contains("another unit"));
        }
    }
}
