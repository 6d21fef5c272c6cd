//! `[control.hands]`: the points that inverse kinematics moves.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use glam::{DQuat, DVec3};
use serde::Deserialize;

use super::lookup::Lookup;
use super::values::{Name, Number, vector};
use crate::kinematics::{Arm, Chain};
use crate::mujoco::{Joint, Point, Simulation};
use crate::scene::Drive;

/// No tool is longer than this many metres.
const MAX_OFFSET: f64 = 2.0;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HandEntry {
    point: Name,
    /// These two are in the frame of the point's body.
    offset: Option<[Number; 3]>,
    approach: Option<[Number; 3]>,
    gripper: Option<Name>,
    turns: Option<[Number; 3]>,
}

pub fn resolve(hands: &BTreeMap<Name, HandEntry>, lookup: &Lookup, drives: &[Drive]) -> Result<Vec<Arm>> {
    let arm = |(name, entry): (&Name, &HandEntry)| {
        entry
            .arm(name.get_ref(), lookup, drives, hands.len() == 1)
            .with_context(|| format!("{}, the hand {name}", lookup.line(name)))
    };
    hands.iter().map(arm).collect()
}

impl HandEntry {
    /// The arm has the controlled joints between the world and the point.
    fn arm(&self, name: &String, lookup: &Lookup, drives: &[Drive], is_alone: bool) -> Result<Arm> {
        let model = lookup.model;
        let (hand, at) = model.mount(lookup.point(&self.point)?);
        let mut joints = model.joints_above(hand);
        ensure!(
            joints.iter().all(Joint::is_scalar),
            "it hangs from a free or a ball joint. Inverse kinematics needs hinges and slides on a fixed base"
        );
        joints.retain(|&joint| drives.iter().any(|drive| drive.joint() == Some(joint)));
        ensure!(!joints.is_empty(), "no controlled joint moves {}. Name a point on the hand", self.point);
        let offset = self.offset.map_or(DVec3::ZERO, vector);
        ensure!(offset.length() <= MAX_OFFSET, "its offset is over {MAX_OFFSET} m. Give it in metres");
        let chain = Chain { joints, tip: Point::Offset(hand, at + offset), hand };
        let mut arm = Arm::measured(name.clone(), chain, &Simulation::at_rest(model)?);

        let grippers =
            Vec::from_iter(drives.iter().filter(|drive| drive.is_gripper()).map(|drive| &drive.column.name));
        arm.gripper = match (&self.gripper, &grippers[..]) {
            (Some(given), _) => {
                ensure!(
                    grippers.contains(&given.get_ref()),
                    "there is no gripper `{given}`. Add it under control.grippers"
                );
                Some(given.to_string())
            }
            (None, &[only]) if is_alone => Some(only.clone()),
            _ => grippers.contains(&name).then(|| name.clone()),
        };
        arm.turns = self.turns.map_or(arm.turns, vector);
        ensure!(
            arm.turns.min_element() >= 0.0 && arm.turns.max_element() <= 3.0,
            "`turns` must be from 0 to 3 radians"
        );
        if let Some(approach) = self.approach {
            let axis = vector(approach).try_normalize().context("`approach` has no length")?;
            arm.tool = DQuat::from_rotation_arc(DVec3::Z, axis);
        }
        Ok(arm)
    }
}
