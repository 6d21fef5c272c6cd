//! Measures how far and how fast the demonstrations went.

use itertools::Itertools;
use ndarray::{Array2, Axis};

use super::corpus::Corpus;
use super::observations::SAMPLE_ROWS;
use crate::demos::{Demonstrations, Role};
use crate::measures::{evenly, root_mean_square};
use crate::phrases::TOLD;
use crate::vision::SEEN;
use crate::{Description, Envelope, Extent, Follower};

/// An action is a target for a measurement that lies within this share of the action's own deviation.
const NEAR: f32 = 0.5;
/// A speed is mostly small, so its root mean square is below this share of its largest size. A switch's is not.
const MOSTLY_SMALL: f32 = 0.7;

/// Only direct actions have one.
pub fn measure(sources: &[Demonstrations], corpus: &Corpus, description: &Description) -> Option<Envelope> {
    let columns = &description.columns;
    if columns.iter().any(|column| column.role != Role::Action) {
        return None;
    }
    let is_measured =
        |name: &&String| name.split_once('.').is_none_or(|(group, _)| ![SEEN, TOLD].contains(&group));
    let measured = description.architecture.observations.iter().take_while(is_measured);
    let names = columns.iter().map(|column| &column.name).chain(measured).collect_vec();
    let order = |source: &Demonstrations| names.iter().map(|name| source.column_index(name)).collect();
    let orders: Vec<Vec<_>> = sources.iter().map(order).collect::<Option<_>>()?;
    // Each is [rows, actions + measurements], and is made as it is needed.
    let episodes = || {
        let shown = corpus.episodes.0.iter().filter(|(.., episode)| episode.rows() > 0);
        shown.map(|&(_, source, episode)| episode.values.select(Axis(1), &orders[source]))
    };
    let row = |row: usize| {
        let (source, episode, row) = corpus.episodes.find(row);
        orders[source].iter().map(move |&column| episode.values[[row, column]])
    };
    let sample = evenly(corpus.starts.iter().copied(), SAMPLE_ROWS).into_iter().flat_map(row).collect_vec();
    let sample = Array2::from_shape_vec((sample.len() / names.len(), names.len()), sample).ok()?;
    let followers = followers(&sample, columns.len());

    let mut ranges = vec![[f32::MAX, f32::MIN]; names.len()];
    let mut steps = vec![0_f32; columns.len()];
    let mut leads = vec![0_f32; columns.len()];
    for episode in episodes() {
        for (values, [low, high]) in episode.columns().into_iter().zip(&mut ranges) {
            *low = values.fold(*low, |low, &value| low.min(value));
            *high = values.fold(*high, |high, &value| high.max(value));
        }
        let largest = |start: f32, (a, b): (&f32, &f32)| start.max((a - b).abs());
        for (action, follower) in followers.iter().enumerate() {
            let own = episode.column(action);
            steps[action] = own.iter().tuple_windows().fold(steps[action], largest);
            if let Some(follower) = follower {
                leads[action] =
                    own.iter().zip(episode.column(columns.len() + follower)).fold(leads[action], largest);
            }
        }
    }
    let extent = |action: usize| {
        let range @ [low, high] = ranges[action];
        let size = root_mean_square(sample.column(action).into_iter().copied()) as f32;
        let is_speed = low < 0.0 && 0.0 < high && size < MOSTLY_SMALL * high.max(-low);
        Extent {
            range,
            step: steps[action],
            first: description.first_pose.as_ref().unwrap_or(&description.mean)[action],
            follower: followers[action].map(|observation| Follower { observation, lead: leads[action] }),
            rests_at_zero: is_speed && followers[action].is_none(),
        }
    };
    Some(Envelope {
        actions: (0..columns.len()).map(extent).collect(),
        observations: ranges[columns.len()..].to_vec(),
    })
}

/// Returns the measurement that each action is a target for. `sample` is [rows, actions + measurements].
fn followers(sample: &Array2<f32>, actions: usize) -> Vec<Option<usize>> {
    let measurements = sample.ncols() - actions;
    let nearest = |action: usize| {
        let own = sample.column(action);
        let gap = |at: usize| root_mean_square((&own - &sample.column(actions + at)).into_iter()) as f32;
        let (at, gap) = (0..measurements).map(|at| (at, gap(at))).min_by(|a, b| a.1.total_cmp(&b.1))?;
        (gap < NEAR * own.std(0.0)).then_some(at)
    };
    let found = (0..actions).map(nearest).collect_vec();
    // A still joint or a squeezing gripper shows little of this, and follows the pattern of those that do.
    let offsets = found.iter().enumerate().filter_map(|(action, at)| at.as_ref()?.checked_sub(action));
    let shared = offsets.sorted().dedup_with_count().max();
    match shared.filter(|&(count, offset)| 3 * count >= actions && offset + actions <= measurements) {
        Some((_, offset)) => (0..actions).map(|action| found[action].or(Some(action + offset))).collect(),
        None => found,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_still_joint_follows_the_pattern_of_the_others_and_a_speed_follows_nothing() {
        let sample = |lag: f32| {
            Array2::from_shape_fn((200, 5), |(row, column)| {
                let phase = 0.05 * row as f32;
                [(phase + lag).sin(), 3.0, 9.0, phase.sin(), 3.1][column]
            })
        };
        assert_eq!(followers(&sample(0.1), 2), [Some(1), Some(2)]);
        assert_eq!(followers(&sample(std::f32::consts::FRAC_PI_2), 2), [None, None]);
    }
}
