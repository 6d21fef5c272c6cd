//! `[control.hands]`: the points that inverse kinematics moves.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use glam::{DQuat, DVec3};
use serde::Deserialize;

use super::control::Control;
use super::lookup::Lookup;
use super::spec::{Name, Number, vector};
use crate::environment::Actuation;
use crate::kinematics::{Arm, Chain};
use crate::mujoco::{Model, Point, Simulation};
use crate::scene::parts::Drive;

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

pub fn resolve(control: &Control, model: &Arc<Model>, lookup: &Lookup, drives: &[Drive]) -> Result<Vec<Arm>> {
    if control.hands.is_empty() {
        return Ok(Vec::new());
    }
    let mut simulation = Simulation::new(model)?;
    simulation.refresh_frames();
    let columns = drives.iter().map(Drive::column).filter(|column| column.actuation == Actuation::Gripper);
    let grippers = Vec::from_iter(columns.map(|column| column.name));
    let arm = |(name, entry): (&Name, &HandEntry)| {
        let build = || {
            let arm = Arm::measured(name.get_ref().clone(), entry.chain(lookup, drives)?, &simulation);
            let approach =
                entry.approach.map(|given| vector(given).try_normalize().context("`approach` has no length"));
            let gripper = match (&entry.gripper, &grippers[..]) {
                (Some(given), _) => {
                    let given = given.get_ref();
                    ensure!(
                        grippers.contains(given),
                        "there is no gripper `{given}`. Add it under control.grippers"
                    );
                    Some(given.clone())
                }
                (None, []) => None,
                (None, [only]) if control.hands.len() == 1 => Some(only.clone()),
                (None, _) => grippers.iter().find(|gripper| *gripper == name.get_ref()).cloned(),
            };
            let turns = entry.turns.map_or(arm.turns, vector);
            ensure!(
                turns.min_element() >= 0.0 && turns.max_element() <= 3.0,
                "`turns` must be from 0 to 3 radians"
            );
            let tool =
                approach.transpose()?.map_or(arm.tool, |axis| DQuat::from_rotation_arc(DVec3::Z, axis));
            Ok(Arm { tool, gripper, turns, ..arm })
        };
        build().with_context(|| format!("{}, the hand {}", lookup.line(name), name.get_ref()))
    };
    control.hands.iter().map(arm).collect()
}

impl HandEntry {
    /// Finds the controlled joints between the world and the point.
    fn chain(&self, lookup: &Lookup, drives: &[Drive]) -> Result<Chain<Point>> {
        let model = lookup.model;
        let mut joints = Vec::new();
        let (hand, offset) = lookup.point(&self.point)?.on_body(model);
        for (joint, _) in
            model.joints_with_bodies().into_iter().filter(|&(_, body)| model.is_under(hand, body))
        {
            if !joint.is_scalar() {
                bail!(
                    "it hangs from a free or a ball joint. Inverse kinematics needs hinges and slides on a fixed base"
                );
            }
            let is_driven =
                drives.iter().filter_map(Drive::joint).any(|driven| driven.position == joint.position);
            joints.extend(is_driven.then_some(joint));
        }
        ensure!(
            !joints.is_empty(),
            "no controlled joint moves {}. Name a point on the hand",
            self.point.get_ref()
        );
        let is_near = self.offset.is_none_or(|offset| vector(offset).length() <= MAX_OFFSET);
        ensure!(is_near, "its offset is over {MAX_OFFSET} m. Give it in metres");
        Ok(Chain { joints, tip: Point::Offset(hand, offset + self.offset.map_or(DVec3::ZERO, vector)), hand })
    }
}
