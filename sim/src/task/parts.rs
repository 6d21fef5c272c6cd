//! The named pieces that tasks are made of.

use anyhow::Result;
use glam::{DQuat, DVec3};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

pub use super::drive::Drive;
use crate::environment::ObservationGroup;
use crate::mujoco::{Body, Joint, Model, Simulation, Site};

pub type Condition = Box<dyn Fn(&Simulation) -> bool + Send + Sync>;
pub type Reset = Box<dyn Fn(&mut Simulation, &mut ChaCha8Rng) + Send + Sync>;
/// Of the state, and of the action that led to it.
pub type Measure<T = f64> = Box<dyn Fn(&Simulation, &[f32]) -> T + Send + Sync>;
type Writer = Box<dyn Fn(&Simulation, &mut Vec<f32>) + Send + Sync>;

/// One of the goals that must be met in order. Once met, it stays met.
pub struct Goal {
    pub name: String,
    /// Of the state, and of the observation with its noise.
    pub holds: Measure<bool>,
}

pub struct Observation {
    pub group: ObservationGroup,
    pub write: Writer,
}

impl Observation {
    pub fn new(name: &str, columns: &[impl AsRef<str>], write: Writer) -> Self {
        let columns = columns.iter().map(|column| format!("{name}.{}", column.as_ref())).collect();
        Self { group: ObservationGroup { name: name.to_owned(), columns }, write }
    }

    /// One number for each named joint.
    pub fn joints(
        name: &str,
        model: &Model,
        names: &[String],
        read: fn(&Simulation, Joint) -> f64,
    ) -> Result<Self> {
        let joints = names.iter().map(|name| model.joint(name)).collect::<Result<Vec<_>>>()?;
        let write = move |simulation: &Simulation, out: &mut Vec<f32>| {
            out.extend(joints.iter().map(|&joint| read(simulation, joint) as f32));
        };
        Ok(Self::new(name, names, Box::new(write)))
    }

    /// A site's position in the world.
    pub fn position(name: &str, site: Site) -> Self {
        Self::vector(name, move |simulation| simulation.site_position(site))
    }

    /// The vector from one site to another, in the world's axes.
    pub fn offset(name: &str, from: Site, to: Site) -> Self {
        Self::vector(name, move |simulation| simulation.site_position(to) - simulation.site_position(from))
    }

    /// A body's orientation in the world, as a quaternion in xyzw order.
    pub fn orientation(name: &str, body: Body) -> Self {
        Self::numbers(name, ["x", "y", "z", "w"], move |simulation| {
            simulation.body_orientation(body).to_array()
        })
    }

    pub fn numbers<const COUNT: usize>(
        name: &str,
        columns: [&str; COUNT],
        read: impl Fn(&Simulation) -> [f64; COUNT] + Send + Sync + 'static,
    ) -> Self {
        let write = move |simulation: &Simulation, out: &mut Vec<f32>| {
            out.extend(read(simulation).map(|value| value as f32));
        };
        Self::new(name, &columns, Box::new(write))
    }

    pub fn vector(name: &str, read: impl Fn(&Simulation) -> DVec3 + Send + Sync + 'static) -> Self {
        Self::numbers(name, ["x", "y", "z"], move |simulation| read(simulation).to_array())
    }
}

pub struct RewardTerm {
    pub name: String,
    pub weight: f64,
    /// Pays the measure's change over a step, so that an episode earns its last value less its first.
    pub pays_change: bool,
    pub measure: Measure,
}

impl RewardTerm {
    /// Pays the weighted measure at every step.
    pub fn level(
        name: &str,
        weight: f64,
        measure: impl Fn(&Simulation) -> f64 + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.to_owned(),
            weight,
            pays_change: false,
            measure: Box::new(move |simulation, _| measure(simulation)),
        }
    }

    pub fn change(
        name: &str,
        weight: f64,
        measure: impl Fn(&Simulation) -> f64 + Send + Sync + 'static,
    ) -> Self {
        Self { pays_change: true, ..Self::level(name, weight, measure) }
    }
}

pub fn distance(simulation: &Simulation, a: Site, b: Site) -> f64 {
    simulation.site_position(a).distance(simulation.site_position(b))
}

pub fn uniform(stream: &mut ChaCha8Rng, [low, high]: [f64; 2]) -> f64 {
    low + (high - low) * stream.random::<f64>()
}

/// Starts the named joints at fixed positions.
pub fn set_joints(model: &Model, values: Vec<(String, f64)>) -> Result<Reset> {
    let slots = values.iter().map(|(name, value)| Ok((model.joint(name)?.position, *value)));
    let slots = slots.collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |simulation, _| {
        for &(index, value) in &slots {
            simulation.positions_mut()[index] = value;
        }
    }))
}

/// Adds normal noise to each joint's start, within its limits.
pub fn jitter_joints(joints: Vec<Joint>, deviation: f64) -> Reset {
    Box::new(move |simulation, stream| {
        for Joint { position, range: [low, high], .. } in &joints {
            let angle = &mut simulation.positions_mut()[*position];
            *angle = (*angle + deviation * stream.sample::<f64, _>(StandardNormal)).clamp(*low, *high);
        }
    })
}

/// Stands a free body at a uniformly drawn x, y and yaw.
pub fn place_upright(joint: Joint, x: [f64; 2], y: [f64; 2], height: f64, yaw: [f64; 2]) -> Reset {
    Box::new(move |simulation, stream| {
        let position = DVec3::new(uniform(stream, x), uniform(stream, y), height);
        stand_upright(simulation, joint, position, uniform(stream, yaw));
    })
}

pub fn stand_upright(simulation: &mut Simulation, joint: Joint, position: DVec3, yaw: f64) {
    let turn = DQuat::from_rotation_z(yaw);
    let pose = [position.x, position.y, position.z, turn.w, turn.x, turn.y, turn.z];
    simulation.positions_mut()[joint.position..][..7].copy_from_slice(&pose);
}
