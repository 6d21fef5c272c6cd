//! Finds the ends of a model's arms, and names them.

use anyhow::Result;
use itertools::Itertools;

use super::gripper::{self, Gripper};
use super::hand::{self, Hand};
use crate::kinematics::Fingers;
use crate::mujoco::{Actuator, Body, Joint, Model, Simulation};
use crate::scene::Finger;

/// A hand with more actuators than this is dexterous, and each of its joints stays an action.
const MAX_GRIPPER_ACTUATORS: usize = 6;

/// The end of one arm.
pub struct Effector<'a> {
    pub fingers: Fingers,
    /// These work its gripper.
    pub actuators: Vec<&'a Actuator>,
}

impl<'a> Effector<'a> {
    /// Returns the end of the longest chain of driven joints, for a robot that has no fingers.
    pub fn bare(model: &Model, driven: &[Joint]) -> Option<Self> {
        let follows = |joint: &Joint| model.couplings.iter().any(|coupling| coupling.follower == *joint);
        let moved = model.joints.iter().filter(|joint| driven.contains(joint) || follows(joint));
        let length = |&body: &Body| (arm_joints(model, driven, body).len(), model.joints_above(body).len());
        let palm = moved.map(|joint| joint.body).max_by_key(length)?;
        Some(Self { fingers: Fingers { palm, roots: Vec::new() }, actuators: Vec::new() })
    }

    /// Works out its gripper and its hand, whose names begin with `prefix`. It leaves the fingers open.
    pub fn survey(
        &self,
        prefix: &str,
        state: &mut Simulation,
        driven: &[Joint],
    ) -> Result<(Option<Gripper<'a>>, Option<Hand>)> {
        let Self { fingers, actuators } = self;
        let along = hand::approach(state, fingers);
        let tried: Vec<_> = actuators
            .iter()
            .map(|actuator| gripper::survey(actuator, state, fingers, along))
            .try_collect()?;
        let settled = |control: fn(&Finger) -> f64| {
            gripper::settled(
                state,
                fingers,
                &tried.iter().map(|finger| (finger.actuator.control, control(finger))).collect_vec(),
            )
        };
        let closed = settled(|finger| finger.closed)?;
        let open = settled(|finger| finger.open)?;
        let gripper =
            (!tried.is_empty()).then(|| Gripper { name: format!("{prefix}gripper"), fingers: tried });
        let joints = arm_joints(state.model(), driven, fingers.palm);
        let mut hand = hand::survey(format!("{prefix}hand"), [&closed, &open], fingers, joints, along);
        if let Some(hand) = &mut hand {
            hand.arm.gripper = gripper.as_ref().map(|gripper| gripper.name.clone());
        }
        state.positions_mut().copy_from_slice(open.positions());
        state.refresh_frames();
        Ok((gripper, hand))
    }
}

fn arm_joints(model: &Model, driven: &[Joint], palm: Body) -> Vec<Joint> {
    model.joints_above(palm).into_iter().filter(|joint| driven.contains(joint)).collect()
}

/// Finds each set of fingers or of suction cups, with its actuators, in a refreshed state.
pub fn find_all<'a>(model: &'a Model, state: &Simulation) -> Vec<Effector<'a>> {
    let actuators = &model.actuators;
    let mut driven = Vec::new();
    for actuator in actuators {
        for joint in state.joints_moved_by(actuator) {
            driven.push((joint, format!("{} {}", model.joint_name(&joint), actuator.name)));
        }
    }
    let mut all = Fingers::find_all(state, &driven);
    for cup in actuators.iter().filter_map(|actuator| actuator.sticks) {
        if !model.is_floating(cup)
            && !model.is_fixed(cup)
            && all.iter().all(|fingers| !model.is_under(cup, fingers.palm))
        {
            all.push(Fingers { palm: model.link_of(cup), roots: Vec::new() });
        }
    }
    let effector = |fingers: Fingers| {
        let joints = fingers.joints(model);
        let works = |actuator: &&Actuator| match actuator.sticks {
            Some(cup) => model.is_under(cup, fingers.palm),
            None => {
                let moved = state.joints_moved_by(actuator);
                !moved.is_empty() && moved.iter().all(|joint| joints.contains(joint))
            }
        };
        let own = actuators.iter().filter(works).collect_vec();
        Effector { actuators: if own.len() <= MAX_GRIPPER_ACTUATORS { own } else { Vec::new() }, fingers }
    };
    all.into_iter().map(effector).collect()
}

/// Tells arms apart by the first word in which their wrists' names differ, such as `left`, or else by number.
pub fn prefixes(model: &Model, effectors: &[Effector]) -> Vec<String> {
    let wrists = effectors
        .iter()
        .map(|end| {
            model
                .joints_above(end.fingers.palm)
                .into_iter()
                .map(|joint| model.joint_name(&joint))
                .rfind(|name| !name.is_empty())
                .unwrap_or_default()
        })
        .collect_vec();
    if wrists.len() == 1 {
        return vec![String::new()];
    }
    let words = |place: usize| {
        let word = |name: &String| {
            name.split(|letter: char| !letter.is_alphanumeric()).nth(place).map(str::to_owned)
        };
        wrists.iter().map(word).collect::<Option<Vec<_>>>()
    };

    (0..)
        .map_while(|place| words(place).filter(|words| !words.is_empty()))
        .find(|words| words.iter().all_unique())
        .unwrap_or_else(|| (1..=wrists.len()).map(|number| format!("arm{number}")).collect())
        .into_iter()
        .map(|word| word + "_")
        .collect()
}
