//! The fingers of a hand: which links they are, and how far they stand apart.

use anyhow::Result;
use glam::DVec3;
use itertools::Itertools;

use crate::mujoco::{Body, Geom, Joint, Model, Simulation};

/// A joint, an actuator or a link with one of these in its name is a finger's.
const FINGER_WORDS: [&str; 5] = ["finger", "jaw", "claw", "knuckle", "thumb"];
/// A joint with this in its name may also be a wrist's, and is if it has one of the other words too.
const GRIPPER_WORD: &str = "grip";
const WRIST_WORDS: [&str; 8] = ["wrist", "roll", "rot", "yaw", "pitch", "tilt", "twist", "turn"];
/// A finger's parts lie within this many metres of its root, or within twice that if it is named as one.
const MAX_LENGTH: f64 = 0.2;
const MAX_JOINTS: usize = 5;
/// The masses of two fingers that mirror each other differ by less than this factor.
const TWIN_RATIO: f64 = 1.25;

#[derive(Clone)]
pub struct Fingers {
    /// This link carries them.
    pub palm: Body,
    /// These are the first links of the fingers, and of their linkages.
    pub roots: Vec<Body>,
}

pub fn has_word(name: &str, words: &[&str]) -> bool {
    words.iter().any(|word| name.to_lowercase().contains(word))
}

/// Returns the links that are jointed to this one.
fn branches(model: &Model, link: Body) -> Vec<Body> {
    model
        .joints
        .iter()
        .filter(|joint| joint.is_scalar() && model.link_above(joint.body) == link)
        .map(|joint| joint.body)
        .dedup()
        .collect()
}

/// Looks for fingers by a robot's build first, since many models only number their joints.
struct Search<'a> {
    state: &'a Simulation,
    model: &'a Model,
    driven: &'a [(Joint, String)],
}

impl Search<'_> {
    /// Returns the names that go with each driven joint of a branch, from its root outward.
    fn driven_names(&self, root: Body) -> Vec<String> {
        let names = |joint| {
            self.driven
                .iter()
                .filter(|driven| driven.0 == joint)
                .map(|driven| driven.1.clone())
                .reduce(|all, name| all + " " + &name)
        };
        self.model.joints_under(root).into_iter().filter_map(names).collect()
    }

    fn is_short(&self, root: Body, length: f64) -> bool {
        let origin = self.state.body_position(root);
        let is_near = |geom: Geom| self.state.geom_position(geom).distance(origin) <= length;
        self.model.joints_under(root).len() <= MAX_JOINTS
            && self.model.geoms_under(root).into_iter().all(is_near)
    }

    fn scalar_joints_above(&self, link: Body) -> usize {
        self.model.joints_above(link).iter().filter(|joint| joint.is_scalar()).count()
    }

    /// Returns a link's short branches that mirror another, if any of those is driven.
    fn twins(&self, link: Body) -> Vec<Body> {
        let mut short = branches(self.model, link);
        short.retain(|&root| self.is_short(root, MAX_LENGTH) && !self.carries_twins(root));
        let mirrors = |a: Body, b: Body| {
            a != b && (1.0 / TWIN_RATIO..TWIN_RATIO).contains(&(self.model.mass(a) / self.model.mass(b)))
        };
        let twins = short.iter().copied().filter(|&a| short.iter().any(|&b| mirrors(a, b))).collect_vec();
        // Wheels mirror each other too, but have no limits.
        let grips = |&root: &Body| {
            !self.driven_names(root).is_empty() && self.model.joints_under(root)[0].range[1].is_finite()
        };
        if twins.iter().any(grips) { twins } else { Vec::new() }
    }

    fn carries_twins(&self, link: Body) -> bool {
        !self.twins(link).is_empty()
            || branches(self.model, link).into_iter().any(|next| self.carries_twins(next))
    }

    fn is_named(&self, root: Body) -> bool {
        let names = self.driven_names(root);
        let Some(first) = names.first() else { return false };
        let is_gripper =
            names.len() == 1 && has_word(first, &[GRIPPER_WORD]) && !has_word(first, &WRIST_WORDS);
        // The last link of a short arm is often called a finger too.
        let is_finger_link =
            self.scalar_joints_above(root) > 3 && has_word(&self.model.body_name(root), &FINGER_WORDS);
        // So are an animal's toes.
        let is_finger = match self.model.is_floating(root) {
            true => has_word(first, &[GRIPPER_WORD]) && has_word(first, &FINGER_WORDS),
            false => has_word(first, &FINGER_WORDS) || is_finger_link,
        };
        (is_gripper || is_finger) && self.is_short(root, 2.0 * MAX_LENGTH) && !self.carries_twins(root)
    }

    fn fingers_of(&self, palm: Body) -> Option<Fingers> {
        let mut roots = branches(self.model, palm);
        let twins = self.twins(palm);
        let has_named = roots.iter().any(|&root| self.is_named(root));
        let is_hand = match self.scalar_joints_above(palm) {
            0 => !twins.is_empty() && has_named,
            1 => has_named,
            _ => has_named || !twins.is_empty() && !self.model.is_floating(palm),
        };
        let is_linkage = |root: Body| self.driven_names(root).is_empty() && self.is_short(root, MAX_LENGTH);
        roots.retain(|root| twins.contains(root) || self.is_named(*root) || is_linkage(*root));
        is_hand.then_some(Fingers { palm, roots })
    }
}

impl Fingers {
    /// Finds every hand's fingers, in a simulation with fresh frames. `driven` has each joint that an actuator
    /// moves, with the names of both.
    pub fn find_all(state: &Simulation, driven: &[(Joint, String)]) -> Vec<Self> {
        let model = state.model();
        let search = Search { state, model, driven };

        let mut found: Vec<Self> = Vec::new();
        for palm in model.joints.iter().map(|joint| model.link_above(joint.body)).unique() {
            if !found.iter().any(|hand| hand.include(model, palm)) {
                found.extend(search.fingers_of(palm));
            }
        }
        found
    }

    /// Takes all that is jointed to a link for its fingers.
    pub fn on(model: &Model, palm: Body) -> Self {
        Self { palm, roots: branches(model, palm) }
    }

    pub fn include(&self, model: &Model, body: Body) -> bool {
        self.roots.iter().any(|&root| model.is_under(body, root))
    }

    /// Returns their hinges and slides.
    pub fn joints(&self, model: &Model) -> Vec<Joint> {
        self.roots.iter().flat_map(|&root| model.joints_under(root)).filter(Joint::is_scalar).collect()
    }

    /// Returns the geoms of each finger that has any. Those that collide are preferred.
    pub fn geoms(&self, model: &Model) -> Vec<Vec<Geom>> {
        let mut fingers = self.roots.iter().map(|&root| model.geoms_under(root)).collect_vec();
        if fingers.iter().flatten().any(|&geom| model.collides(geom)) {
            fingers.iter_mut().for_each(|geoms| geoms.retain(|&geom| model.collides(geom)));
        }
        fingers.retain(|geoms| !geoms.is_empty());
        fingers
    }

    /// Lets the fingers follow their controls for a second, while all else stays as it is.
    pub fn settle(&self, simulation: &mut Simulation) -> Result<()> {
        let joints = self.joints(simulation.model());
        let mut positions = simulation.positions().to_vec();
        let mut velocities = vec![0.0; simulation.velocities().len()];
        for _ in 0..(1.0 / simulation.model().timestep()).min(5000.0) as usize {
            simulation.step(1)?;
            for &joint in &joints {
                positions[joint.position] = simulation.joint_position(joint);
                velocities[joint.velocity] = simulation.joint_velocity(joint);
            }
            simulation.positions_mut().copy_from_slice(&positions);
            simulation.velocities_mut().copy_from_slice(&velocities);
        }
        simulation.refresh_frames();
        Ok(())
    }

    /// Returns the mean metres between the geoms of different fingers. A lone jaw is measured from the line
    /// through the palm that runs `along` the hand.
    pub fn spread(&self, simulation: &Simulation, along: DVec3) -> f64 {
        let fingers = self.geoms(simulation.model());
        let at = |geom: &Geom| simulation.geom_position(*geom);
        let mut gaps = Vec::new();
        if let [jaw] = &fingers[..] {
            let wrist = simulation.body_position(self.palm);
            gaps.extend(jaw.iter().map(|geom| (at(geom) - wrist).reject_from(along).length()));
        }
        for (index, finger) in fingers.iter().enumerate() {
            for other in fingers[..index].iter().flatten() {
                gaps.extend(finger.iter().map(|geom| at(geom).distance(at(other))));
            }
        }
        gaps.iter().sum::<f64>() / gaps.len().max(1) as f64
    }
}
