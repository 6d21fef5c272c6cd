//! A cube on Sawyer's table, and how the hand stands to it.

use anyhow::Result;
use glam::{DQuat, DVec2, DVec3};
use rand_chacha::ChaCha8Rng;

use super::model::{SAWYER, SIDE, TABLE_X};
use crate::mujoco::{Body, Geom, Model, Point, Simulation};
use crate::robots::Arm;
use crate::robots::mjcf::{COLLIDES_AS_OBJECT, TABLE_HEIGHT};
use crate::scene::{Observation, uniform};

/// This is in kg/m³. robosuite draws a density and a friction for each model; we take the middle ones.
const DENSITY: f64 = 1000.0;
/// robosuite asks for a random turn with `True`, which its sampler reads as one radian.
const YAW: f64 = 1.0;
/// Fingers that are nearer each other than this have no cube between them.
const EMPTY_GAP: f64 = -0.015;

#[derive(Clone)]
pub struct Cube {
    name: &'static str,
    pub arm: Arm,
    pub half_size: f64,
    pub body: Body,
    pub centre: Point,
    pub geoms: Vec<Geom>,
}

impl Cube {
    pub fn xml(name: &str, half_size: f64, colour: &str) -> String {
        format!(
            r#"<body name="{name}" pos="{TABLE_X} 0 1">
<joint name="{name}" type="free"/>
<site name="{name}"/>
<geom name="{name}" type="box" size="{half_size} {half_size} {half_size}" density="{DENSITY}" rgba="{colour}" {COLLIDES_AS_OBJECT}/>
</body>"#
        )
    }

    pub fn new(model: &Model, name: &'static str, half_size: f64) -> Result<Self> {
        Ok(Self {
            name,
            arm: SAWYER.arm(model, SIDE)?,
            half_size,
            body: model.body(name)?,
            centre: model.site(name)?,
            geoms: model.geoms(name)?,
        })
    }

    /// Observes its position, its orientation, and the way from it to the hand.
    pub fn observations(&self) -> [Observation; 3] {
        let name = self.name;
        [
            Observation::position(&format!("{name}_pos"), self.centre),
            Observation::orientation(&format!("{name}_quat"), self.body),
            Observation::offset(&format!("{name}_to_hand"), self.centre, self.arm.chain.tip),
        ]
    }

    /// Stands the cube within `spread`, in x and y, of a point `left` metres from the table's centre. Returns where.
    pub fn place(&self, simulation: &mut Simulation, rng: &mut ChaCha8Rng, left: f64, spread: f64) -> DVec2 {
        let [x, y] = [TABLE_X, left].map(|centre| centre + uniform(rng, [-spread, spread]));
        let position = DVec3::new(x, y, TABLE_HEIGHT + self.half_size);
        simulation.place(self.body, position, DQuat::from_rotation_z(YAW));
        DVec2::new(x, y)
    }

    /// Returns the weight in newtons.
    pub fn weight(&self) -> f64 {
        9.81 * DENSITY * (2.0 * self.half_size).powi(3)
    }

    pub fn position(&self, simulation: &Simulation) -> DVec3 {
        self.centre.at(simulation)
    }

    /// Returns its rise from the table, in metres.
    pub fn elevation(&self, simulation: &Simulation) -> f64 {
        self.position(simulation).z - TABLE_HEIGHT - self.half_size
    }

    /// robosuite counts it as lifted when its centre is over 4 cm above the table.
    pub fn is_lifted(&self, simulation: &Simulation) -> bool {
        self.position(simulation).z > TABLE_HEIGHT + 0.04
    }

    /// This is robosuite's reaching reward, from 0 to 1.
    pub fn nearness(&self, simulation: &Simulation) -> f64 {
        1.0 - (10.0 * self.arm.chain.tip.to(self.centre, simulation).length()).tanh()
    }

    /// This is robosuite's test of a grasp, which shut fingertips pass by resting on top.
    pub fn touches_both_fingers(&self, simulation: &Simulation) -> bool {
        self.arm.fingers_touching(simulation, &self.geoms) == 2
    }

    pub fn is_held(&self, simulation: &Simulation) -> bool {
        self.touches_both_fingers(simulation) && self.arm.gap(simulation) > EMPTY_GAP
    }

    /// Grows from 0 to 1 as the hand leaves a cone above the cube. From the side it would push.
    pub fn aiming_error(&self, simulation: &Simulation) -> f64 {
        let offset = self.centre.to(self.arm.chain.tip, simulation);
        let allowed = 0.01 + (offset.z - self.half_size).max(0.0);
        ((offset.truncate().length() - allowed) / 0.03).clamp(0.0, 1.0)
    }
}
