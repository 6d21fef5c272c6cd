//! Finds objects, events and kinds of skill in play, with no labels.

mod columns;
mod grouping;
mod kinds;
mod objects;
mod segmenting;

use anyhow::{Result, ensure};
use itertools::Itertools;
use ndarray::s;

pub use segmenting::{Event, events_in};

use super::play::Play;
use super::rewarded::rewarded_places;
use super::world::World;
use columns::Columns;

const WINDOW_SECONDS: f64 = 0.2;
/// The example has up to this many rows.
const EXAMPLE_ROWS: usize = 600;
/// The statistics of the columns grow with the square of their number.
const MAX_COLUMNS: usize = 1024;
const NAME_THEM: &str = "Name their columns in skills.objects, or choose another skills.decoder";

pub struct Discovered {
    pub world: World,
    pub events: Vec<Event>,
}

/// `names` has one for each column, of which the first `poses` are the robot's pose. `named` are the user's objects.
pub fn discover(
    play: &Play,
    names: &[&str],
    (poses, reads_pose): (usize, bool),
    named: &[String],
    rate_hz: f64,
) -> Result<Discovered> {
    ensure!(
        names.len() <= MAX_COLUMNS,
        "skills between events read up to {MAX_COLUMNS} columns, and the data has {}. Leave some out with demos.ignore",
        names.len()
    );
    let window = ((WINDOW_SECONDS * rate_hz).round() as usize).clamp(2, 50);
    let mut columns = Columns::of(play, window);
    columns.rests[..poses].fill(false);
    let mut world = World {
        mean: columns.mean.clone(),
        scale: columns.deviation.clone(),
        thresholds: columns.thresholds.clone(),
        window,
        ..World::default()
    };
    let (groups, shared) = objects::find(play, &columns, names, named, &mut world)?;
    ensure!(!groups.is_empty(), "no object rests and moves in the demonstrations. {NAME_THEM}");
    let is_read = |column: &usize| {
        !columns.is_speed[*column]
            && !shared.contains(column)
            && !groups.iter().any(|group| group.columns.contains(column))
    };
    world.robot = (if reads_pose { 0 } else { poses }..names.len()).filter(is_read).collect();
    ensure!(!world.robot.is_empty(), "every column is an object's, and none the robot's. {NAME_THEM}");
    objects::describe(play, groups, &mut world);

    let mut events = events_in(play, &world);
    kinds::classify(play, &mut world, &mut events);
    ensure!(
        !world.kinds.is_empty(),
        "the demonstrations hold {} events, and no {} of them are alike. Give more, or name the objects in skills.objects",
        events.len(),
        kinds::MIN_EVENTS
    );
    world.rewarded = rewarded_places(play, &world, &events);
    let busiest = events
        .iter()
        .counts_by(|event| event.episode)
        .into_iter()
        .max_by_key(|&(episode, count)| (count, episode));
    let shown = &play.episodes[busiest.map_or(0, |(episode, _)| episode)];
    let shown = shown.slice(s![..shown.nrows().min(EXAMPLE_ROWS), ..]);
    world.example = shown.rows().into_iter().map(|row| row.to_vec()).collect();
    Ok(Discovered { world, events })
}
