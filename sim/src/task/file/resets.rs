//! `[reset]`: where the joints start.

use anyhow::{Result, ensure};

use super::lookup::Lookup;
use super::spec::{Number, Resets, Span};
use crate::mujoco::Model;
use crate::scene::parts::{Drive, Reset, jitter_joints, uniform};

/// Returns the resets in the order in which they apply.
pub fn build(chosen: &Resets, lookup: &Lookup, drives: &[Drive]) -> Result<Vec<Reset>> {
    let mut resets: Vec<Reset> = Vec::new();
    if let Some(name) = &chosen.keyframe {
        let keyframe = lookup.find(name, Model::keyframe)?;
        resets.push(Box::new(move |simulation, _| simulation.reset_to(keyframe)));
    }
    if let Some(given) = &chosen.qpos {
        let values: Vec<_> = given.get_ref().iter().map(|number| number.0).collect();
        let count = lookup.model.position_names().len();
        ensure!(
            values.len() == count,
            "{}: reset.qpos has {} numbers. Give the model's {count} positions",
            lookup.line(given),
            values.len()
        );
        resets.push(Box::new(move |simulation, _| simulation.positions_mut().copy_from_slice(&values)));
    }
    for (name, &Span(span)) in &chosen.joints {
        let joint = lookup.joint(name)?;
        let [low, high] = joint.range;
        ensure!(
            span[0] >= low - 1e-3 && span[1] <= high + 1e-3,
            "{}: the joint {} has a range of {low:.4} to {high:.4}. Start it within that, in radians or metres",
            lookup.line(name),
            name.get_ref()
        );
        resets.push(Box::new(move |simulation, rng| {
            simulation.positions_mut()[joint.position] = uniform(rng, span).clamp(low, high);
        }));
    }
    if let Some(Number(deviation)) = chosen.noise {
        resets.push(jitter_joints(drives.iter().filter_map(Drive::joint).collect(), deviation));
    }
    // A joint that follows another starts where that holds it, unless the file says where.
    let given = chosen.joints.keys().map(|name| lookup.joint(name)).collect::<Result<Vec<_>>>()?;
    let mut couplings = lookup.model.couplings().to_vec();
    couplings.retain(|coupling| chosen.qpos.is_none() && !given.contains(&coupling.follower));
    resets.push(Box::new(move |simulation, _| simulation.follow(&couplings)));
    Ok(resets)
}
