//! `[reset]`: where the joints start.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::Deserialize;
use toml::Spanned;

use super::lookup::Lookup;
use super::placing::{self, Apart, Placing};
use super::values::{Name, Number, OneOrMore, Span};
use crate::mujoco::Model;
use crate::scene::{Drive, Reset, jitter_joints, uniform};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Resets {
    keyframe: Option<Name>,
    qpos: Option<Spanned<Vec<Number>>>,
    pub joints: BTreeMap<Name, Span>,
    noise: Option<Number>,
    pub bodies: BTreeMap<Name, Placing>,
    apart: Option<Spanned<OneOrMore<Apart>>>,
}

/// Returns the resets in the order in which they apply.
pub fn build(chosen: &Resets, lookup: &Lookup, drives: &[Drive]) -> Result<Vec<Reset>> {
    let mut resets: Vec<Reset> = Vec::new();
    if let Some(name) = &chosen.keyframe {
        let keyframe = lookup.find(name, Model::keyframe)?;
        resets.push(Box::new(move |simulation, _| simulation.reset_to(keyframe)));
    }
    if let Some(given) = &chosen.qpos {
        let values: Vec<_> = given.get_ref().iter().map(|number| number.0).collect();
        let count = lookup.model.position_names(false).len();
        ensure!(
            values.len() == count,
            "{}: reset.qpos has {} numbers. Give the model's {count} positions",
            lookup.line(given),
            values.len()
        );
        resets.push(Box::new(move |simulation, _| simulation.positions_mut().copy_from_slice(&values)));
    }
    // A joint that follows another starts where that holds it, unless the file says where.
    let mut couplings = if chosen.qpos.is_none() { lookup.model.couplings.clone() } else { Vec::new() };
    for (name, &Span(span)) in &chosen.joints {
        let joint = lookup.joint(name)?;
        let [low, high] = joint.range;
        ensure!(
            span[0] >= low - 1e-3 && span[1] <= high + 1e-3,
            "{}: the joint {name} has a range of {low:.4} to {high:.4}. Start it within that, in radians or metres",
            lookup.line(name)
        );
        resets.push(Box::new(move |simulation, rng| {
            simulation.set_joint(joint, joint.limit(uniform(rng, span)))
        }));
        couplings.retain(|coupling| coupling.follower != joint);
    }
    if let Some(Number(deviation)) = chosen.noise {
        resets.push(jitter_joints(drives.iter().filter_map(Drive::joint).collect(), deviation));
    }
    resets.push(Box::new(move |simulation, _| simulation.follow(&couplings)));
    resets.push(placing::build(&chosen.bodies, chosen.apart.as_ref(), lookup, &resets)?);
    Ok(resets)
}
