//! Segments and contexts in the few, well-scaled numbers that a critic reads.

use itertools::izip;

use super::{Description, Reach};

/// An outline has each column's mean over this many equal parts of a segment.
pub const OUTLINE_PARTS: usize = 2;

impl Description {
    pub fn reach(&self, column: usize) -> Reach {
        self.reaches.get(column).copied().unwrap_or(Reach { anchor: None, distance: self.scale[column] })
    }

    pub(super) fn outline_rows(part: usize, steps: usize) -> std::ops::Range<usize> {
        part * steps / OUTLINE_PARTS..((part + 1) * steps).div_ceil(OUTLINE_PARTS)
    }

    /// Maps `poses` [steps × columns] to [parts × columns]: their means less each column's anchor, in its reach.
    pub fn outline(&self, poses: &[f32], context: &[f32]) -> impl Iterator<Item = f32> {
        let width = self.columns.len();
        let steps = poses.len() / width;
        (0..OUTLINE_PARTS * width).map(move |cell| {
            let part = cell / width;
            let column = cell % width;
            let rows = Self::outline_rows(part, steps);
            let mean = rows.clone().map(|row| poses[row * width + column]).sum::<f32>() / rows.len() as f32;
            let Reach { anchor, distance } = self.reach(column);
            (mean - anchor.map_or(self.mean[column], |anchor| context[anchor])) / distance
        })
    }

    /// Counts the numbers of [`Self::motion`].
    pub fn motion_size(&self) -> usize {
        self.architecture.derived.len()
    }

    /// Returns what a context adds to an observation: how that last changed, normalised.
    pub fn motion(&self, context: &[f32]) -> impl Iterator<Item = f32> {
        let seen = self.architecture.observations.len();
        let values = &context[self.columns.len() + seen..];
        izip!(values, &self.observation_mean[seen..], &self.observation_scale[seen..])
            .map(|(value, mean, scale)| self.architecture.clipped((value - mean) / scale))
    }
}
