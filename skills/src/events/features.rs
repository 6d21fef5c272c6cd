//! What the decoder and the stop read.
//!
//! The decoder reads offsets from the hand, and no speeds, with which it would go on as it was going and overlook its
//! target. It does not see where the target is apart from the hand, by which it would learn single events by heart.

use std::iter::repeat_n;

use super::measures::distance;
use super::world::{Intent, Object, World};

/// An offset, in usual moves, is squashed at each of these gains, so that both far and near ones show.
const GAINS: [f32; 3] = [2.0, 8.0, 24.0];
/// The same for the robot's offset from a kind's spot, in its deviations.
const SPOT_GAIN: f32 = 3.0;
const CLIP: f32 = 5.0;

pub fn one_hot(index: usize, count: usize) -> impl Iterator<Item = f32> {
    (0..count).map(move |own| f32::from(own == index))
}

pub fn padded(values: impl IntoIterator<Item = f32>, width: usize) -> impl Iterator<Item = f32> {
    values.into_iter().chain(std::iter::repeat(0.0)).take(width)
}

impl World {
    fn normalised<'a>(&'a self, row: &'a [f32], columns: &'a [usize]) -> impl Iterator<Item = f32> {
        columns
            .iter()
            .map(|&column| ((row[column] - self.mean[column]) / self.scale[column]).clamp(-CLIP, CLIP))
    }

    /// Returns where the object would be if the robot held it now.
    fn hand(&self, object: &Object, row: &[f32]) -> Vec<f32> {
        let inputs = self.robot.iter().map(|&column| row[column]).chain([1.0]);
        object
            .hand
            .iter()
            .map(|weights| weights.iter().zip(inputs.clone()).map(|(a, b)| a * b).sum())
            .collect()
    }

    /// Measures how far the furthest of a skill's objects is from its target, in its usual moves.
    fn left(&self, row: &[f32], intent: &Intent) -> f32 {
        let each = self.kinds[intent.kind].effects.iter().zip(&intent.targets).map(|(effect, target)| {
            let object = &self.objects[effect.object];
            distance(&object.place_in(row), target) / object.reach
        });
        each.fold(0.0, f32::max)
    }

    /// Counts the columns at the end of the decoder's features. They are readings, which take noise in training.
    pub fn readings(&self) -> usize {
        self.robot.len() + self.objects.iter().map(|object| object.columns.len()).max().unwrap_or(0)
    }

    pub fn decoder_inputs(&self) -> usize {
        self.motions() + 1 + (3 * GAINS.len() - 1) * self.widest_place() + self.robot.len() + self.readings()
    }

    /// Appends the decoder's features.
    pub fn write_features(&self, row: &[f32], intent: &Intent, features: &mut Vec<f32>) {
        let kind = &self.kinds[intent.kind];
        let object = &self.objects[kind.subject()];
        let hand = self.hand(object, row);
        features.extend(one_hot(kind.motion, self.motions()));
        for place in [&object.place_in(row), &intent.targets[0]] {
            for gain in GAINS {
                let offsets =
                    place.iter().zip(&hand).map(|(own, hand)| (gain * (own - hand) / object.reach).tanh());
                features.extend(padded(offsets, self.widest_place()));
            }
        }
        // What is left of the way shows only from near by, where it is the same in many events.
        for gain in &GAINS[1..] {
            let left =
                object.place.iter().zip(&intent.targets[0]).map(|(&column, target)| target - row[column]);
            let left = left.take(hand.len()).map(|left| (gain * left / object.reach).tanh());
            features.extend(padded(left, self.widest_place()));
        }
        features.push((GAINS[1] * self.left(row, intent)).tanh());
        if kind.places_seen().is_some() {
            features.extend(repeat_n(0.0, self.robot.len()));
        } else {
            let spot = &self.kinds.iter().find(|first| first.motion == kind.motion).unwrap_or(kind).spot;
            let offset = |(&column, usual): (&usize, &f32)| {
                (SPOT_GAIN * (row[column] - usual) / self.scale[column]).tanh()
            };
            features.extend(self.robot.iter().zip(spot).map(offset));
        }
        // A switch is worked in the same way whichever way it stands.
        let own = if hand.is_empty() { &[] } else { &object.columns[..] };
        features.extend(padded(
            self.normalised(row, &self.robot).chain(self.normalised(row, own)),
            self.readings(),
        ));
    }

    pub fn stop_inputs(&self) -> usize {
        self.decoder_inputs() + 4
    }

    /// Appends the stop's features. `first` is the skill's first row, and `earlier` the row of a window ago.
    pub fn write_stop_features(
        &self,
        [first, earlier, now]: [&[f32]; 3],
        intent: &Intent,
        features: &mut Vec<f32>,
    ) {
        let moved = |then| self.objects.iter().map(|object| object.moved(then, now)).fold(0.0, f32::max);
        for (then, gains) in [(first, [2.0, 8.0]), (earlier, [10.0, 50.0])] {
            features.extend(gains.map(|gain| (gain * moved(then)).tanh()));
        }
        self.write_features(now, intent, features);
    }
}
