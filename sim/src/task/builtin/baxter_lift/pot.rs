//! The pot, and how each hand stands to it.

use std::f64::consts::FRAC_PI_6;

use anyhow::Result;
use glam::DVec3;

use crate::mujoco::{Body, Geom, Model, Point, Simulation};
use crate::robots::Arm;
use crate::robots::baxter::BAXTER;

/// The pot's centre is this high when it stands on the table.
pub const RESTING_HEIGHT: f64 = 0.87;
pub const PLACEMENT_X: [f64; 2] = [0.70, 0.81];
const SUCCESS_ELEVATION: f64 = 0.15;

#[derive(Clone, Copy)]
pub struct Pot(pub Body);

impl Pot {
    /// Returns the pot's rise in metres, or 0 if it is tilted by over 30°.
    pub fn upright_elevation(self, simulation: &Simulation) -> f64 {
        let upright = (simulation.body_orientation(self.0) * DVec3::Z).z >= FRAC_PI_6.cos();
        if upright { simulation.body_position(self.0).z - RESTING_HEIGHT } else { 0.0 }
    }

    pub fn is_lifted(self, simulation: &Simulation) -> bool {
        self.upright_elevation(simulation) > SUCCESS_ELEVATION
    }
}

/// Pairs an arm with the handle that it takes.
#[derive(Clone)]
pub struct Hand {
    pub arm: Arm,
    pub handle: Point,
    handle_geoms: Vec<Geom>,
    /// The fingertips belong here, 2 cm below the bar, which then lies between the pads.
    pub grasp: Point,
}

impl Hand {
    pub fn new(model: &Model, side: &str) -> Result<Self> {
        let arm = BAXTER.arm(model, side)?;
        let handle = format!("{side}_handle");
        let grasp = model.site(&format!("{side}_grasp"))?;
        Ok(Self { arm, handle: model.site(&handle)?, handle_geoms: model.geoms(&handle)?, grasp })
    }

    pub fn fingers_touching(&self, simulation: &Simulation) -> usize {
        self.arm.fingers_touching(simulation, &self.handle_geoms)
    }

    /// Returns the vector from the grasping point to the hand.
    pub fn offset(&self, simulation: &Simulation) -> DVec3 {
        self.grasp.to(self.arm.chain.tip, simulation)
    }

    /// Grows from 0 to 1 as the hand leaves a cone above its handle. From the side it would catch a strut.
    pub fn aiming_error(&self, simulation: &Simulation) -> f64 {
        let offset = self.offset(simulation);
        ((offset.truncate().length() - 0.5 * (offset.z - 0.04).max(0.0)) / 0.05).clamp(0.0, 1.0)
    }

    pub fn published_reach(&self, simulation: &Simulation) -> f64 {
        match self.fingers_touching(simulation) {
            0 => 1.0 - self.arm.chain.tip.to(self.handle, simulation).length().tanh(),
            _ => 1.0,
        }
    }
}
