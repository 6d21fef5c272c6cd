//! `[goal_space]`: a point that must come near another, as hindsight and the map need it.

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::lookup::Lookup;
use super::observe::Observe;
use super::spec::{Name, Number};
use crate::environment::GOAL_GROUPS;
use crate::scene::parts::Observation;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GoalPoints {
    pub achieved: Name,
    pub desired: Name,
    /// It is in metres.
    pub within: Number,
}

impl GoalPoints {
    pub fn observations(&self, observe: &Observe, lookup: &Lookup) -> Result<[Observation; 3]> {
        ensure!(self.within.0 > 0.0, "goal_space.within must be above 0");
        ensure!(
            !observe.locates(&self.desired),
            "{}: {} is under [observe] too, where it would still show when the goal is changed. Remove it there",
            lookup.line(&self.desired),
            self.desired
        );
        let achieved = lookup.point(&self.achieved)?;
        let desired = lookup.point(&self.desired)?;
        Ok([
            Observation::vector(GOAL_GROUPS[0], move |state| achieved.at(state)),
            Observation::vector(GOAL_GROUPS[1], move |state| desired.at(state)),
            Observation::vector(GOAL_GROUPS[2], move |state| desired.at(state) - achieved.at(state)),
        ])
    }
}
