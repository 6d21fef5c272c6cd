//! The named pieces that tasks are made of.

use std::fmt::Display;
use std::sync::Arc;

use glam::{DQuat, DVec3};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::{Drive, Plan};
use crate::environment::ObservationGroup;
use crate::kinematics::Arm;
use crate::mujoco::{Body, Joint, Model, Point, Simulation};
use crate::render::Camera;

/// This names the reward term that pays for each goal.
pub const GOALS: &str = "goals";

pub type Condition = Arc<dyn Fn(&Simulation) -> bool + Send + Sync>;
pub type Reset = Box<dyn Fn(&mut Simulation, &mut ChaCha8Rng) + Send + Sync>;
/// Measures the state, given the action that led to it.
pub type Measure<T = f64> = Box<dyn Fn(&Simulation, &[f32]) -> T + Send + Sync>;
/// Measures a subject in the state.
type Gauge<T> = fn(&T, &Simulation) -> f64;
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
    /// These groups of geoms are drawn.
    pub groups: Vec<u8>,
    /// Tells the user what to try when the simulation diverges.
    pub instability_hint: &'static str,
}

impl Parts {
    /// Lists the name and weight of each term.
    pub fn reward_terms(&self) -> Vec<(&str, f64)> {
        self.rewards
            .iter()
            .map(|term| (term.name.as_str(), term.weight))
            .chain((!self.goals.is_empty()).then_some((GOALS, 1.0)))
            .collect()
    }

    pub fn has_failed(&self, simulation: &Simulation) -> bool {
        self.failure.as_ref().is_some_and(|holds| holds(simulation))
    }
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
    /// If it holds near some values of observed columns, these are their names and values.
    pub observed: Vec<(String, f32)>,
    /// Instructions are made of these. The second are for evaluation alone.
    pub phrases: Vec<String>,
    pub held_out_phrases: Vec<String>,
}

pub struct Observation {
    pub group: ObservationGroup,
    pub write: Writer,
}

impl Observation {
    /// Observes one number for each item, in the column that goes with it.
    pub fn each<T: Copy + Send + Sync + 'static>(
        name: &str,
        columns: impl Iterator<Item = (impl Display, T)>,
        read: impl Fn(&Simulation, T) -> f64 + Send + Sync + 'static,
    ) -> Self {
        let (columns, items): (Vec<_>, Vec<_>) = columns.unzip();
        Self {
            group: ObservationGroup::new(name, columns),
            write: Box::new(move |simulation, out| {
                out.extend(items.iter().map(|&item| read(simulation, item) as f32))
            }),
        }
    }

    pub fn joints(name: &str, model: &Model, joints: &[Joint], read: fn(&Simulation, Joint) -> f64) -> Self {
        Self::each(name, joints.iter().map(|joint| (model.joint_name(joint), *joint)), read)
    }

    /// Observes a point in the world's frame.
    pub fn position(name: &str, point: Point) -> Self {
        Self::vector(name, move |simulation| point.at(simulation))
    }

    /// Observes the vector from one point to another, in the world's axes.
    pub fn offset(name: &str, from: Point, to: Point) -> Self {
        Self::vector(name, move |simulation| from.to(to, simulation))
    }

    /// Observes a body's orientation in the world.
    pub fn orientation(name: &str, body: Body) -> Self {
        Self::rotation(name, move |simulation| simulation.body_orientation(body))
    }

    pub fn rotation(name: &str, read: impl StateFn<DQuat>) -> Self {
        Self::numbers(name, ["x", "y", "z", "w"], move |simulation| read(simulation).to_array())
    }

    pub fn numbers<const N: usize>(name: &str, columns: [&str; N], read: impl StateFn<[f64; N]>) -> Self {
        Self {
            group: ObservationGroup::new(name, columns),
            write: Box::new(move |simulation, out| out.extend(read(simulation).map(|value| value as f32))),
        }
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
    /// Returns a maker of terms about one subject, such as a cube. A term has a name, and pays its weighted measure
    /// at every step.
    pub fn about<T: Clone + Send + Sync + 'static>(subject: &T) -> impl Fn(&str, f64, Gauge<T>) -> Self {
        move |name, weight, measure| {
            let subject = subject.clone();
            let measure: Measure = Box::new(move |simulation, _| measure(&subject, simulation));
            Self { name: name.to_owned(), weight, pays_change: false, measure }
        }
    }
}

pub fn uniform(rng: &mut ChaCha8Rng, [low, high]: [f64; 2]) -> f64 {
    low + (high - low) * rng.random::<f64>()
}

/// Adds normal noise to each joint's start, within its limits.
pub fn jitter_joints(joints: Vec<Joint>, deviation: f64) -> Reset {
    Box::new(move |simulation, rng| {
        for &joint in &joints {
            let noise = deviation * rng.sample::<f64, _>(StandardNormal);
            simulation.set_joint(joint, joint.limit(simulation.joint_position(joint) + noise));
        }
    })
}
