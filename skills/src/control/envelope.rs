//! How far and how fast the demonstrations went, in their own units.

use itertools::izip;
use serde::{Deserialize, Serialize};

/// Joints that are together this many leads off their way have jumped. A knock gives fewer.
pub const JUMP_LEADS: f32 = 6.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Envelope {
    pub actions: Vec<Extent>,
    /// The range of each of the decoder's first observations, which are those that a robot measures.
    pub observations: Vec<[f32; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub range: [f32; 2],
    /// The largest change from one control step to the next.
    pub step: f32,
    /// The mean of the episodes' first actions.
    pub first: f32,
    /// It is `None` unless the action is a target for something that is measured.
    pub follower: Option<Follower>,
    /// Whether it is taken for a speed or a displacement, which holds the pose at 0.
    pub rests_at_zero: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Follower {
    /// Its number among [`Envelope::observations`].
    pub observation: usize,
    /// The furthest that the target was from it.
    pub lead: f32,
}

impl Envelope {
    /// Allows each action this share more of its range, at either end, and of its speed and its lead.
    pub fn widened(mut self, margin: f32) -> Self {
        for Extent { range: [low, high], step, follower, .. } in &mut self.actions {
            let room = margin * (*high - *low);
            *low -= room;
            *high += room;
            *step *= 1.0 + margin;
            follower.iter_mut().for_each(|follower| follower.lead *= 1.0 + margin);
        }
        self
    }

    /// Returns the action that keeps a robot where it is measured to be.
    pub fn staying(&self, measured: &[f32]) -> Vec<f32> {
        let stay = |extent: &Extent| match extent.follower {
            Some(follower) => measured[follower.observation],
            None if extent.rests_at_zero => 0.0,
            None => extent.first,
        };
        self.actions.iter().map(stay).collect()
    }

    /// Tells whether a joint is further from its target in `action` than any was in the demonstrations.
    pub fn is_left_behind(&self, measured: &[f32], action: &[f32]) -> bool {
        izip!(&self.actions, self.staying(measured), action)
            .any(|(own, now, target)| (target - now).abs() > own.lead())
    }

    /// Tells whether the arm reads as if someone else had moved it. A joint that was only slow or blocked lies
    /// between where it was measured `before` and its target.
    pub fn has_jumped(&self, measured: &[f32], before: &[f32], action: &[f32]) -> bool {
        let off_its_way = |(own, now, stood, target): (&Extent, f32, f32, &f32)| {
            (now - now.max(stood.min(*target)).min(stood.max(*target))).abs() / own.lead()
        };
        izip!(&self.actions, self.staying(measured), self.staying(before), action)
            .map(off_its_way)
            .sum::<f32>()
            > JUMP_LEADS
    }
}

impl Extent {
    /// Returns how far its joint may be from it. One that always kept up may still be a step behind.
    pub fn lead(&self) -> f32 {
        self.follower.map_or(f32::INFINITY, |follower| follower.lead.max(self.step).max(f32::EPSILON))
    }
}
