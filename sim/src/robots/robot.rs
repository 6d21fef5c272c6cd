//! What Baxter and Sawyer share: arms of seven velocity-controlled joints, and one make of gripper.

use anyhow::Result;
use itertools::Itertools;

use super::gripper::{self, OPEN_GAP};
use super::mjcf::{COLLIDES_AS_SCENERY, GREY, Link};
use crate::config::Physics;
use crate::kinematics::{self, Chain, Posture};
use crate::mujoco::{Geom, Joint, Model, Simulation};
use crate::render::DEFAULT_GROUPS;
use crate::scene::{Drive, Observation, Parts};

/// Holds the names in a robot's model. Each but a finger joint's starts with its arm's side.
pub struct Robot {
    /// Each arm has a side and home angles. Actions and observations follow this order.
    pub arms: &'static [(&'static str, [f64; 7])],
    pub joints: [&'static str; 7],
    pub links: [Link; 7],
    /// This body gives the hand's orientation.
    pub hand: &'static str,
    pub has_grippers: bool,
    /// Merging jointless bodies into their parents is faster, but leaves no frame to observe.
    pub merges_bodies: bool,
}

/// An arm with its gripper.
#[derive(Clone)]
pub struct Arm {
    pub chain: Chain,
    fingers: [Vec<Geom>; 2],
    slides: Vec<Joint>,
    /// These are the velocity actuators' gains, in N m s/rad.
    gains: Vec<f64>,
}

impl Arm {
    pub fn fingers_touching(&self, simulation: &Simulation, object: &[Geom]) -> usize {
        self.fingers.iter().filter(|finger| simulation.touching(finger, object)).count()
    }

    /// Returns the first finger's position less the second's. The pads are 3.75 cm further apart than this.
    pub fn gap(&self, simulation: &Simulation) -> f64 {
        simulation.joint_position(self.slides[0]) - simulation.joint_position(self.slides[1])
    }

    pub fn is_open(&self, simulation: &Simulation) -> bool {
        self.gap(simulation) >= OPEN_GAP
    }

    /// Returns the rad/s that each joint loses to a weight in the hand, which nothing compensates.
    pub fn sag(&self, simulation: &Simulation, newtons: f64) -> Vec<f64> {
        self.chain
            .jacobian(simulation)
            .into_iter()
            .zip(&self.gains)
            .map(|((linear, _), gain)| newtons * linear.z / gain)
            .collect()
    }
}

fn find_joints(model: &Model, names: &[String]) -> Result<Vec<Joint>> {
    names.iter().map(|name| model.joint(name)).collect()
}

impl Robot {
    pub fn chain(&self, model: &Model, side: &str) -> Result<Chain> {
        Ok(Chain {
            joints: find_joints(model, &self.joint_names(side))?,
            tip: model.site(&format!("{side}_grip"))?,
            hand: model.body(&format!("{side}_{}", self.hand))?,
        })
    }

    pub fn arm(&self, model: &Model, side: &str) -> Result<Arm> {
        let gain = |name: &String| anyhow::Ok(model.actuator(name)?.gain);
        Ok(Arm {
            chain: self.chain(model, side)?,
            fingers: [model.geoms(&format!("{side}_finger_l"))?, model.geoms(&format!("{side}_finger_r"))?],
            slides: find_joints(model, &gripper::joint_names(side))?,
            gains: self.joint_names(side).iter().map(gain).try_collect()?,
        })
    }

    /// Drives the robot (every arm's joints, then every gripper) and starts it at home. It observes robosuite's
    /// robot state: 21 numbers for each arm, and then 9 for each gripper. A task adds the rest.
    pub fn parts(&self, model: &Model) -> Result<Parts> {
        let names = self.all_joint_names();
        let mut joints = find_joints(model, &names)?;
        let mut home = self.arms.iter().flat_map(|(_, home)| *home).collect_vec();
        let mut parts = Parts {
            drives: names.iter().map(|name| Drive::velocity(model, name)).try_collect()?,
            observations: vec![
                Observation::joints("joint_sin", model, &joints, |state, at| state.joint_position(at).sin()),
                Observation::joints("joint_cos", model, &joints, |state, at| state.joint_position(at).cos()),
                Observation::joints("joint_vel", model, &joints, Simulation::joint_velocity),
            ],
            groups: DEFAULT_GROUPS.into(),
            instability_hint: "try task.physics=exact or gentler actions",
            ..Parts::default()
        };
        for (side, _) in self.arms {
            let name = format!("{side}_gripper");
            let chain = self.chain(model, side)?;
            if self.has_grippers {
                let fingers = gripper::joint_names(side);
                let slides = find_joints(model, &fingers)?;
                parts.drives.push(Drive::gripper(model, &name, &fingers, OPEN_GAP)?);
                parts.observations.extend([
                    Observation::joints(&format!("{name}_qpos"), model, &slides, Simulation::joint_position),
                    Observation::position(&format!("{side}_eef_pos"), chain.tip),
                    Observation::orientation(&format!("{side}_eef_quat"), chain.hand),
                ]);
                joints.extend(slides);
                home.extend(gripper::START);
            }
            let arm = kinematics::Arm::new(format!("{side}_hand"), chain);
            parts.arms.push(kinematics::Arm { gripper: Some(name), posture: Posture::ElbowOut, ..arm });
        }
        parts.resets.push(Box::new(move |simulation, _| {
            joints.iter().zip(&home).for_each(|(&joint, &position)| simulation.set_joint(joint, position));
        }));
        Ok(parts)
    }

    /// Writes a whole model: the robot on a floor, with `contents` added to the world. Its `bodies` go in its base,
    /// which stands 0.913 m high.
    pub fn scene(
        &self,
        name: &str,
        physics: Physics,
        bodies: &[String],
        exclusions: &str,
        contents: &str,
    ) -> String {
        let stepping = match physics {
            Physics::Exact => r#"timestep="0.002""#,
            // This integrator lets the contact solver see the actuators' damping, which keeps a grasp
            // at long steps. At 33 ms it slips.
            Physics::Fast => r#"timestep="0.025" integrator="discrete""#,
        };
        let mut actuators = Vec::new();
        for (joint, Link { actuator: (gain, speed), .. }) in
            self.all_joint_names().iter().zip(self.links.iter().cycle())
        {
            actuators.push(format!(
                r#"<velocity name="{joint}" joint="{joint}" kv="{gain}" ctrlrange="-{speed} {speed}"/>"#
            ));
        }
        if self.has_grippers {
            actuators.extend(self.arms.iter().flat_map(|(side, _)| gripper::actuators(side)));
        }
        let merges_bodies = self.merges_bodies;
        let bodies = bodies.join("\n");
        format!(
            r#"<mujoco model="{name}">
<compiler angle="radian" fusestatic="{merges_bodies}" discardvisual="false"/>
<option cone="elliptic" impratio="20" {stepping}/>
<size memory="2M"/>
<default>
<default class="look"><geom contype="0" conaffinity="0" group="2"/></default>
<default class="hull"><geom contype="3" conaffinity="3" group="3" margin="0.001"/></default>
<default class="finger"><geom type="box" contype="0" conaffinity="3" friction="0 0 0" rgba="{GREY}"/></default>
</default>
<worldbody>
<light pos="1.8 1 4" dir="-0.3 -0.25 -1"/>
<geom name="floor" type="plane" size="0 0 1" rgba="0.9 0.91 0.93 1" {COLLIDES_AS_SCENERY}/>
<body name="torso" pos="0 0 0.913">
{bodies}
</body>
{contents}
</worldbody>
<contact>
{exclusions}
</contact>
<actuator>
{}
</actuator>
</mujoco>
"#,
            actuators.join("\n")
        )
    }

    pub fn joint_names(&self, side: &str) -> [String; 7] {
        self.joints.map(|joint| format!("{side}_{joint}"))
    }

    fn all_joint_names(&self) -> Vec<String> {
        self.arms.iter().flat_map(|(side, _)| self.joint_names(side)).collect()
    }
}
