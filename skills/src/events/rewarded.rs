//! Finds the goal of a task that shows none, from the rewards in its data.

use std::collections::HashSet;

use itertools::Itertools;
use ndarray::{Array1, Array2, Axis};

use super::Event;
use super::least_squares::{fit, fit_robustly};
use super::measures::{distance, medians, quantile};
use super::play::Play;
use super::world::{Goal, Object, World};

/// A ball is fitted to at least this many crossings of its surface.
const MIN_CROSSINGS: usize = 8;
/// A place is rewarded if it pays this share of the reward's least step more than another.
const MIN_GAIN: f64 = 0.5;

/// It takes the reward for a sum over the objects, each of which pays while it is near its goal.
pub fn rewarded_places(play: &Play, world: &World, events: &[Event]) -> Goal {
    let mut crossings = vec![Vec::new(); world.objects.len()];
    let mut steps = Vec::new();
    let mut levels = HashSet::new();
    for (episode, rewards) in play.rewards.iter().enumerate() {
        let last = play.episodes[episode].nrows() - 1;
        for row in (1..rewards.len().min(last)).filter(|&row| rewards[row] != rewards[row - 1]) {
            // A reward may belong to the state before its action or after, and this row lies between the two crossings.
            let moved =
                |object: &Object| object.moved(play.row(episode, row - 1), play.row(episode, row + 1));
            if let Some(object) = world.objects.iter().map(moved).position_max_by(f32::total_cmp) {
                crossings[object].push(world.objects[object].place_in(play.row(episode, row)));
                steps.push((rewards[row] - rewards[row - 1]).abs());
                levels.insert(rewards[row].to_bits());
            }
        }
    }
    // Such a sum has few levels. A distance has a new one at each change, and would give some objects no goal.
    if levels.len() > (world.objects.len() + 1).max(steps.len() / 4) {
        return vec![None; world.objects.len()];
    }
    // A skill may change several objects at once, so one object's share is among the smallest steps.
    let step = f64::from(quantile(steps, 0.1));
    let balls = (0..world.objects.len()).map(|object| {
        world.is_placed(object).then(|| centre(&crossings[object], world.objects[object].reach)).flatten()
    });
    let fixed =
        (0..world.objects.len()).filter(|&object| !world.is_placed(object) && step > 0.0).collect_vec();
    let mut goal = balls.collect_vec();
    for (object, place) in best_places(play, world, events, &fixed, step) {
        goal[object] = Some(place);
    }
    goal
}

/// Fits a ball to points of its surface, as |x|² = 2 c·x + k. `None` if they lie on none that is small beside the
/// object's `reach`, or are so few that they would fit anything.
fn centre(points: &[Vec<f32>], reach: f32) -> Option<Vec<f32>> {
    let width = points.first()?.len();
    if points.len() < MIN_CROSSINGS.max(2 * (width + 1)) {
        return None;
    }
    let inputs = Array2::from_shape_fn((points.len(), width), |(row, column)| f64::from(points[row][column]));
    let (weights, _) = fit_robustly(&inputs, &inputs.map_axis(Axis(1), |point| point.dot(&point)));
    let centre = weights[..width].iter().map(|weight| *weight as f32 / 2.0).collect_vec();
    let [near, far] =
        [0.2, 0.8].map(|share| quantile(points.iter().map(|point| distance(point, &centre)), share));
    (far < (2.0 * near).min(reach)).then_some(centre)
}

/// Objects of fixed outcomes rest in few places. A linear fit gives each place its share of the reward.
fn best_places(
    play: &Play,
    world: &World,
    events: &[Event],
    objects: &[usize],
    step: f64,
) -> Vec<(usize, Vec<f32>)> {
    let paid = |event: &Event| {
        play.rewards[event.episode].get(event.end).copied().filter(|reward| reward.is_finite())
    };
    let (events, rewards): (Vec<_>, Vec<_>) =
        events.iter().filter_map(|event| Some((event, f64::from(paid(event)?)))).unzip();
    // Each has an object, and the events after which it rested in one place.
    let mut clusters = Vec::<(usize, Vec<usize>)>::new();
    for (&object, index) in objects.iter().cartesian_product(0..events.len()) {
        let is_there = |(own, members): &&mut (usize, Vec<usize>)| {
            *own == object
                && world.objects[object]
                    .is_near(&events[members[0]].after[object], &events[index].after[object])
        };
        match clusters.iter_mut().find(is_there) {
            Some((_, members)) => members.push(index),
            None => clusters.push((object, vec![index])),
        }
    }
    let mut inputs = Array2::zeros((events.len(), clusters.len()));
    for (column, (_, members)) in clusters.iter().enumerate() {
        members.iter().for_each(|&row| inputs[[row, column]] = 1.0);
    }
    let shares = fit(&inputs, &Array1::from(rewards));
    let best = |&object: &usize| {
        let own = clusters
            .iter()
            .zip(&shares)
            .filter(|((own, members), _)| *own == object && members.len() >= MIN_CROSSINGS);
        let (low, high) = own.clone().map(|(_, &share)| share).minmax().into_option()?;
        let paying =
            own.filter(|(_, share)| high - **share < MIN_GAIN * step && high - low >= MIN_GAIN * step);
        let ((_, members), _) = paying.max_by_key(|((_, members), _)| members.len())?;
        Some((object, medians(members.iter().map(|&index| &events[index].after[object]))))
    };
    objects.iter().filter_map(best).collect()
}
