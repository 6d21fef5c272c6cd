//! The peg and the plate, and how they stand to each other.

use glam::DVec3;

use crate::mujoco::{Body, Point, Simulation};

pub const PEG_HALF_LENGTH: f64 = 0.13;

/// The peg lies along its body's z, and passes through the plate along the plate's z.
#[derive(Clone, Copy)]
pub struct Tools {
    pub peg: Body,
    pub peg_centre: Point,
    pub plate: Body,
    pub plate_origin: Point,
    pub hole: Point,
}

impl Tools {
    fn to_hole(self, simulation: &Simulation) -> DVec3 {
        self.peg_centre.to(self.hole, simulation)
    }

    /// Returns how far the hole lies ahead of the peg's centre, along the peg: robosuite's `t`.
    pub fn ahead(&self, simulation: &Simulation) -> f64 {
        self.to_hole(simulation).dot(axis(simulation, self.peg))
    }

    /// Returns the hole's distance from the peg's line: robosuite's `d`.
    pub fn aside(&self, simulation: &Simulation) -> f64 {
        self.to_hole(simulation).cross(axis(simulation, self.peg)).length()
    }

    /// Returns the cosine between the peg and the plate's normal, whichever way they face.
    pub fn alignment(&self, simulation: &Simulation) -> f64 {
        axis(simulation, self.peg).dot(axis(simulation, self.plate)).abs()
    }

    pub fn is_inserted(&self, simulation: &Simulation) -> bool {
        self.aside(simulation) < 0.06
            && (-0.12..=0.14).contains(&self.ahead(simulation))
            && self.alignment(simulation) > 0.95
    }

    /// Returns how far the peg's tip is in front of the plate's middle plane.
    pub fn clearance(&self, simulation: &Simulation) -> f64 {
        let from_tip = self.to_hole(simulation) - PEG_HALF_LENGTH * axis(simulation, self.peg);
        from_tip.dot(axis(simulation, self.plate))
    }

    /// Returns the metres left until the peg is centred in the hole, if it must enter by its tip.
    pub fn way_left(&self, simulation: &Simulation) -> f64 {
        let ahead = self.ahead(simulation);
        let aside = self.aside(simulation);
        let withdrawal = (PEG_HALF_LENGTH + 0.03 - ahead).max(0.0);
        let is_beside = ((aside - 0.04) / 0.03).clamp(0.0, 1.0);
        aside + ahead.abs() + 2.0 * is_beside * withdrawal
    }
}

pub fn axis(simulation: &Simulation, body: Body) -> DVec3 {
    simulation.body_orientation(body) * DVec3::Z
}
