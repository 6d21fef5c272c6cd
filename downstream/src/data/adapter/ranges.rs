//! Compares a task's first observations with the data's, column by column.
//!
//! A task may well start where no demonstration went. So a misfit stops a run only if another order or another unit
//! explains it, or if it is too large or too common for any other cause.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use zpolicy_skills::demos::{Role, listed};

use super::IF_RIGHT;
use super::orders::{Moves, reordered, swapped};

/// Two ranges are apart if their gap is over this share of their sizes, and over the floor, which covers sensors' noise.
const MARGIN: f32 = 0.25;
const FLOOR: f32 = 0.02;
/// Degrees against radians, percent against shares, and millimetres against metres.
const DEGREE: f32 = std::f32::consts::PI / 180.0;
const FACTORS: [f32; 6] = [DEGREE, 1.0 / DEGREE, 0.01, 100.0, 0.001, 1000.0];
/// Values of this many times the largest in the data are in another unit, whichever it is.
const OTHER_SIZE: f32 = 10.0;
/// Fewer episodes than this do not show how large a column can be.
const SEVERAL: usize = 5;
/// Another order needs a wide margin then. This many show where a column starts, and allow a narrow one.
const MANY: usize = 10;
const WIDE_MARGIN: f32 = 1.5;
const NARROW_MARGIN: f32 = 0.15;
/// The sizes of two samples of one column lie within this ratio.
const ALIKE: f32 = 2.5;

/// The lowest and the highest of some values, and their root mean square.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    pub low: f32,
    pub high: f32,
    pub size: f32,
}

impl Spread {
    pub fn of(values: impl Iterator<Item = f32> + Clone) -> Self {
        let squares = values.clone().map(|value| f64::from(value).powi(2));
        Self {
            low: values.clone().fold(f32::INFINITY, f32::min),
            high: values.clone().fold(f32::NEG_INFINITY, f32::max),
            size: (squares.sum::<f64>() / values.count() as f64).sqrt() as f32,
        }
    }

    fn span(self) -> f32 {
        self.high - self.low
    }

    pub fn middle(self) -> f32 {
        self.low.midpoint(self.high)
    }

    fn largest(self) -> f32 {
        self.high.max(-self.low)
    }

    fn times(self, factor: f32) -> Self {
        Self { low: factor * self.low, high: factor * self.high, size: factor * self.size }
    }

    fn gap(self, other: Self) -> f32 {
        (self.low - other.high).max(other.low - self.high)
    }

    fn is_apart_from(self, other: Self, slack: f32) -> bool {
        !self.is_near(other, MARGIN, slack)
    }

    fn is_near(self, other: Self, margin: f32, slack: f32) -> bool {
        self.gap(other) <= margin * (self.span() + other.span()) + slack
    }
}

impl std::fmt::Display for Spread {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match [self.low, self.high].map(|value| format!("{value:.3}")) {
            [low, high] if low == high => write!(formatter, "{low}"),
            [low, high] => write!(formatter, "{low} to {high}"),
        }
    }
}

/// One column of the observation, as the task starts and as the data has it in the task's units.
pub struct Compared {
    pub name: String,
    pub data_name: String,
    /// Its role, if a setting such as `demos.degrees` could still give its unit.
    pub open_role: Option<Role>,
    pub task: Spread,
    pub data: Spread,
    pub data_starts: Spread,
}

/// Where the data is looked at.
#[derive(Clone, Copy)]
enum Within {
    AllRows,
    FirstRows,
}

impl Compared {
    /// Whether the task's values could be those of this column of the data, if that were multiplied by `factor`.
    fn holds(&self, task: Spread, within: Within, factor: f32) -> bool {
        match within {
            Within::AllRows => !task.is_apart_from(self.data.times(factor), FLOOR * factor.min(1.0)),
            Within::FirstRows => {
                let slack = FLOOR * factor.min(1.0) + 0.1 * factor * self.data.span();
                !task.is_apart_from(self.data_starts.times(factor), slack)
            }
        }
    }

    fn fits(&self, within: Within) -> bool {
        self.holds(self.task, within, 1.0)
    }

    /// Any factor would explain values near zero.
    fn is_explained_by(&self, factor: f32, within: Within) -> bool {
        let is_clear_of_zero = self.task.low.max(-self.task.high) > self.task.span();
        is_clear_of_zero && self.data.largest() > FLOOR && self.holds(self.task, within, factor)
    }

    /// Scores how badly it fits, from 0 to 2.
    pub fn misfit(&self) -> f32 {
        let ratio = (self.task.size / self.data_starts.size).ln().abs();
        let of_size = if ratio.is_finite() { (ratio / OTHER_SIZE.ln()).min(1.0) } else { 0.0 };
        f32::from(!self.fits(Within::AllRows)) + of_size
    }

    fn describe(&self, task: &str) -> String {
        let Self { name, data_name, data, data_starts, .. } = self;
        format!(
            "{task} starts with {name} at {}, and the data's {data_name} starts at {data_starts} and spans {data}",
            self.task
        )
    }

    /// Whether its starts, times `factor`, are as large as the task's.
    fn has_size_with(&self, factor: f32) -> bool {
        (1.0 / ALIKE..ALIKE).contains(&(self.task.size / (factor * self.data_starts.size)))
    }

    /// Returns the factor that brings its size nearest to the task's, if it needs one.
    fn best_factor(&self) -> Option<f32> {
        let size = if self.data_starts.size > 0.0 { self.data_starts.size } else { self.data.size };
        let error = |factor: &f32| (self.task.size / (factor * size)).ln().abs();
        let best = FACTORS.into_iter().min_by(|a, b| error(a).total_cmp(&error(b)))?;
        (error(&best) < ALIKE.ln()).then_some(best)
    }
}

fn other_order(task: &str, moves: &Moves) -> String {
    let rules =
        Vec::from_iter(moves.iter().map(|[place, held]| format!("{}={}", place.name, held.data_name)));
    format!(
        "their columns seem to be in another order: {}. They would fit with demos.observations={}",
        moves[0][0].describe(task),
        rules.join(",")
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
    let words = Vec::from_iter(settings.into_iter().chain(rules.as_deref()));
    format!(
        "they seem to be in another unit: {}. They would fit with {}",
        first.describe(task),
        words.join(" ")
    )
}

/// Random starts around zero lie within the range of a larger unit too, and only their size tells.
fn all_smaller(columns: &[Compared]) -> Option<(&Compared, f32)> {
    let sizeable = Vec::from_iter(columns.iter().filter(|column| column.data_starts.size > FLOOR));
    let error = |factor: &f32| {
        sizeable
            .iter()
            .map(|column| (column.task.size / (factor * column.data_starts.size)).ln().abs().min(ALIKE))
            .sum::<f32>()
    };
    let factor =
        FACTORS.into_iter().filter(|&factor| factor < 1.0).min_by(|a, b| error(a).total_cmp(&error(b)))?;
    let scaled = Vec::from_iter(sizeable.iter().filter(|column| column.has_size_with(factor)));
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
    let [outside, elsewhere] = [Within::AllRows, Within::FirstRows]
        .map(|within| Vec::from_iter(columns.iter().filter(can_tell).filter(|column| !column.fits(within))));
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
    let of_all =
        |&factor: &f32| elsewhere.iter().all(|column| column.is_explained_by(factor, Within::FirstRows));
    let of_one = |&column| {
        let explains = |&factor: &f32| Compared::is_explained_by(column, factor, Within::AllRows);
        Some((column, FACTORS.into_iter().find(explains).filter(|_| column.data.span() > 0.0)?))
    };
    let unit = elsewhere.first().copied().zip(FACTORS.into_iter().find(of_all));
    let by_size = || {
        let alone = columns.iter().find(|column| episodes >= SEVERAL && in_thousandths(column));
        all_smaller(columns).or(alone.zip(Some(0.001)))
    };
    if let Some((column, factor)) = unit.or_else(|| outside.iter().find_map(of_one)).or_else(by_size) {
        return Some(other_unit(task, columns, column, factor));
    }
    if let Some(moves) = swapped(columns, &anywhere) {
        return Some(other_order(task, &moves));
    }
    let is_larger = |column: &&Compared| {
        let is_known = episodes >= SEVERAL || can_tell(column) && !column.fits(Within::AllRows);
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
    let is_far = |column: &&Compared| column.task.is_apart_from(column.data, FLOOR + column.data.span());
    let far = Vec::from_iter(columns.iter().filter(is_far));
    Ok(far.first().map(|first| {
        let names = listed(far.iter().map(|column| &column.name));
        format!("no demonstration is near the task's start in {names}: {}", first.describe(task))
    }))
}

#[cfg(test)]
mod tests {
    use zpolicy_kernels::Stream;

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
