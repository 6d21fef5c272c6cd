//! The named pieces that tasks are made of.

use anyhow::Result;
use glam::{DQuat, DVec3};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

pub use super::drive::Drive;
use super::expert::Plan;
use crate::environment::ObservationGroup;
use crate::kinematics::Arm;
use crate::mujoco::{Body, Joint, Model, Simulation, Site};
use crate::render::Camera;

pub type Condition = Box<dyn Fn(&Simulation) -> bool + Send + Sync>;
pub type Reset = Box<dyn Fn(&mut Simulation, &mut ChaCha8Rng) + Send + Sync>;
/// Measures the state, given the action that led to it.
pub type Measure<T = f64> = Box<dyn Fn(&Simulation, &[f32]) -> T + Send + Sync>;
type Writer = Box<dyn Fn(&Simulation, &mut Vec<f32>) + Send + Sync>;

/// Abbreviates the bounds of a closure that reads the simulation.
pub trait StateFn<T>: Fn(&Simulation) -> T + Send + Sync + 'static {}
impl<T, F: Fn(&Simulation) -> T + Send + Sync + 'static> StateFn<T> for F {}

/// Plans at least the given seconds ahead on a copy of the simulation, which it may change freely. The
/// generator gives the same draws throughout an episode.
pub type Expert = Box<dyn Fn(&mut Simulation, &mut ChaCha8Rng, f64) -> Plan + Send + Sync>;

/// Holds what a task adds to its compiled model: how it is driven, reset, observed and rewarded.
#[derive(Default)]
pub struct Parts {
    pub drives: Vec<Drive>,
    pub arms: Vec<Arm>,
    pub resets: Vec<Reset>,
    pub observations: Vec<Observation>,
    pub rewards: Vec<RewardTerm>,
    pub success: Option<Condition>,
    /// This ends the episode without success.
    pub failure: Option<Condition>,
    /// Goals are met in this order. If there are any, success is meeting all, and the score counts those met.
    pub goals: Vec<Goal>,
    /// Each observed column gets uniform noise of this half width. The list is empty if there is no noise.
    pub noise: Vec<f32>,
    pub skill_cost: f32,
    pub reads: Reads,
    pub expert: Option<Expert>,
    pub camera: Camera,
}

/// Says how much of a state must be computed for a task's parts. Each level includes those before it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reads {
    Joints,
    /// Frames and actuators' lengths are read. Recorded positions are judged from their frames alone.
    #[default]
    Frames,
    /// Contacts, velocities and sensors are read, in recorded positions too.
    Contacts,
    Forces,
}

/// Goals must be met in order, and each stays met.
pub struct Goal {
    pub name: String,
    /// The test sees the state and the noisy observation.
    pub holds: Measure<bool>,
    /// Instructions are made of these. The second are for evaluation alone.
    pub phrases: Vec<String>,
    pub held_out_phrases: Vec<String>,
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

    /// Observes one number for each named joint.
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

    /// Observes a site's position in the world's frame.
    pub fn position(name: &str, site: Site) -> Self {
        Self::vector(name, move |simulation| simulation.site_position(site))
    }

    /// Observes the vector from one site to another, in the world's axes.
    pub fn offset(name: &str, from: Site, to: Site) -> Self {
        Self::vector(name, move |simulation| simulation.site_position(to) - simulation.site_position(from))
    }

    /// Observes a body's orientation in the world, as a quaternion in xyzw order.
    pub fn orientation(name: &str, body: Body) -> Self {
        Self::numbers(name, ["x", "y", "z", "w"], move |simulation| {
            simulation.body_orientation(body).to_array()
        })
    }

    pub fn numbers<const N: usize>(name: &str, columns: [&str; N], read: impl StateFn<[f64; N]>) -> Self {
        let write = move |simulation: &Simulation, out: &mut Vec<f32>| {
            out.extend(read(simulation).map(|value| value as f32));
        };
        Self::new(name, &columns, Box::new(write))
    }

    pub fn vector(name: &str, read: impl StateFn<DVec3>) -> Self {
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
    pub fn level(name: &str, weight: f64, measure: impl StateFn<f64>) -> Self {
        let measure: Measure = Box::new(move |simulation, _| measure(simulation));
        Self { name: name.to_owned(), weight, pays_change: false, measure }
    }

    pub fn change(name: &str, weight: f64, measure: impl StateFn<f64>) -> Self {
        Self { pays_change: true, ..Self::level(name, weight, measure) }
    }
}

pub fn distance(simulation: &Simulation, a: Site, b: Site) -> f64 {
    simulation.site_position(a).distance(simulation.site_position(b))
}

pub fn uniform(rng: &mut ChaCha8Rng, [low, high]: [f64; 2]) -> f64 {
    low + (high - low) * rng.random::<f64>()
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
    Box::new(move |simulation, rng| {
        for Joint { position, range: [low, high], .. } in &joints {
            let angle = &mut simulation.positions_mut()[*position];
            *angle = (*angle + deviation * rng.sample::<f64, _>(StandardNormal)).clamp(*low, *high);
        }
    })
}

/// Stands a free body at a uniformly drawn x, y and yaw.
pub fn place_upright(body: Body, x: [f64; 2], y: [f64; 2], height: f64, yaw: [f64; 2]) -> Reset {
    Box::new(move |simulation, rng| {
        let position = DVec3::new(uniform(rng, x), uniform(rng, y), height);
        simulation.place(body, position, DQuat::from_rotation_z(uniform(rng, yaw)));
    })
}
