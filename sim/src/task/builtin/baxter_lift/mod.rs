//! Baxter grasps a pot by both handles and lifts it: robosuite 0.3.0's `BaxterLift`.

mod expert;

use std::f64::consts::{FRAC_PI_6, PI};

use anyhow::Result;
use glam::DVec3;

use super::{Build, Code, TaskEntry};
use crate::config::{Physics, RewardKind};
use crate::mujoco::{Body, Geom, Model, Simulation, Site};
use crate::render::Camera;
use crate::robots::Arm;
use crate::robots::baxter::{self, BAXTER, SIDES};
use crate::robots::mjcf::{AMBER, BLUE, COLLIDES_AS_OBJECT, VisualGeoms, table};
use crate::scene::parts::{Observation, Parts, RewardTerm, distance, place_upright};

pub const ENTRY: TaskEntry = TaskEntry {
    name: "baxter-lift",
    summary: "grasp a pot by both handles and lift it 15 cm, upright",
    build: Build::Code(Code { rate_hz: 10.0, horizon: 60, model, parts }),
};

/// The pot's centre is this high when it stands on the table.
const RESTING_HEIGHT: f64 = 0.87;
const PLACEMENT_X: [f64; 2] = [0.70, 0.81];
const SUCCESS_ELEVATION: f64 = 0.15;

fn model(physics: Physics, visuals: VisualGeoms) -> String {
    // Five walls rest on the table with 20 contacts, and one block of the same size with 4.
    let (walls, block) = match physics {
        Physics::Exact => (COLLIDES_AS_OBJECT, String::new()),
        Physics::Fast => (
            r#"class="look""#,
            format!(r#"<geom type="box" size="0.07 0.07 0.07" mass="0" group="3" {COLLIDES_AS_OBJECT}/>"#),
        ),
    };
    let walls = [
        ("0 0 -0.0575", "0.07 0.07 0.0125"),
        ("0 -0.0575 0", "0.07 0.0125 0.07"),
        ("0 0.0575 0", "0.07 0.0125 0.07"),
        ("0.0575 0 0", "0.0125 0.07 0.07"),
        ("-0.0575 0 0", "0.0125 0.07 0.07"),
    ]
    .map(|(centre, size)| format!(r#"<geom type="box" pos="{centre}" size="{size}" rgba="{BLUE}" {walls}/>"#))
    .join("\n");
    let (left, right) = (handle("left", 1.0, physics), handle("right", -1.0, physics));
    let table = table(0.85);
    let contents = format!(
        r#"{table}
<body name="pot" pos="0.75 0 {RESTING_HEIGHT}">
<joint name="pot" type="free"/>
<site name="pot"/>
{walls}
{block}
{left}
{right}
</body>"#
    );
    baxter::scene(ENTRY.name, physics, visuals, &contents)
}

fn handle(side: &str, sign: f64, physics: Physics) -> String {
    let [bar, strut, site] = [0.16, 0.115, 0.155].map(|y| sign * y);
    // In one long step a round fingertip slips past a thin strut, and a policy learns to count on that.
    // So the fast struts are wider and taller than the real ones.
    let hulls = [
        ("bar", format!(r#"type="capsule" fromto="-0.045 {bar} 0.06 0.045 {bar} 0.06" size="0.01""#)),
        ("far", format!(r#"type="box" pos="0.048 {strut} 0.054" size="0.017 0.045 0.024""#)),
        ("near", format!(r#"type="box" pos="-0.048 {strut} 0.054" size="0.017 0.045 0.024""#)),
    ];
    let hull = |(part, shape)| {
        format!(r#"<geom name="{side}_handle_{part}_hull" {shape} mass="0" group="3" {COLLIDES_AS_OBJECT}/>"#)
    };
    let (boxes, hulls) = match physics {
        Physics::Exact => (COLLIDES_AS_OBJECT, String::new()),
        Physics::Fast => (r#"class="look""#, hulls.map(hull).join("\n")),
    };
    let solid = format!(r#"type="box" rgba="{AMBER}" {boxes}"#);
    format!(
        r#"<geom name="{side}_handle_bar" pos="0 {bar} 0.06" size="0.055 0.01 0.01" {solid}/>
<geom name="{side}_handle_far" pos="0.045 {strut} 0.06" size="0.01 0.045 0.01" {solid}/>
<geom name="{side}_handle_near" pos="-0.045 {strut} 0.06" size="0.01 0.045 0.01" {solid}/>
{hulls}
<site name="{side}_handle" pos="0 {site} 0.06"/>
<site name="{side}_grasp" pos="0 {bar} 0.04"/>"#
    )
}

#[derive(Clone, Copy)]
struct Pot(Body);

impl Pot {
    /// Returns the pot's rise in metres, or 0 if it is tilted by over 30°.
    fn upright_elevation(self, simulation: &Simulation) -> f64 {
        let upright = (simulation.body_orientation(self.0) * DVec3::Z).z >= FRAC_PI_6.cos();
        if upright { simulation.body_position(self.0).z - RESTING_HEIGHT } else { 0.0 }
    }

    fn is_lifted(self, simulation: &Simulation) -> bool {
        self.upright_elevation(simulation) > SUCCESS_ELEVATION
    }
}

/// Pairs an arm with the handle that it takes.
#[derive(Clone)]
struct Hand {
    arm: Arm,
    handle: Site,
    handle_geoms: Vec<Geom>,
    /// The fingertips belong here, 2 cm below the bar, which then lies between the pads.
    grasp: Site,
}

impl Hand {
    fn new(model: &Model, side: &str) -> Result<Self> {
        let arm = BAXTER.arm(model, side)?;
        let handle = format!("{side}_handle");
        let grasp = model.site(&format!("{side}_grasp"))?;
        Ok(Self { arm, handle: model.site(&handle)?, handle_geoms: model.geoms(&handle)?, grasp })
    }

    fn fingers_touching(&self, simulation: &Simulation) -> usize {
        self.arm.gripper.fingers_touching(simulation, &self.handle_geoms)
    }

    /// Grows from 0 to 1 as the hand leaves a cone above its handle. From the side it would catch a strut.
    fn aiming_error(&self, simulation: &Simulation) -> f64 {
        let offset = simulation.site_position(self.arm.chain.tip) - simulation.site_position(self.grasp);
        ((offset.truncate().length() - 0.5 * (offset.z - 0.04).max(0.0)) / 0.05).clamp(0.0, 1.0)
    }

    fn published_reach(&self, simulation: &Simulation) -> f64 {
        match self.fingers_touching(simulation) {
            0 => 1.0 - distance(simulation, self.arm.chain.tip, self.handle).tanh(),
            _ => 1.0,
        }
    }
}

fn parts(model: &Model, reward: RewardKind) -> Result<Parts> {
    let pot = Pot(model.body("pot")?);
    let hands = [Hand::new(model, "right")?, Hand::new(model, "left")?];
    let [right, left] = &hands;

    let mut observations = BAXTER.observations(model)?;
    observations.extend([
        Observation::position("pot_pos", model.site("pot")?),
        Observation::orientation("pot_quat", pot.0),
        Observation::position("left_hand_pos", left.arm.chain.tip),
        Observation::position("right_hand_pos", right.arm.chain.tip),
        Observation::position("left_handle_pos", left.handle),
        Observation::position("right_handle_pos", right.handle),
        Observation::offset("left_hand_to_handle", left.arm.chain.tip, left.handle),
        Observation::offset("right_hand_to_handle", right.arm.chain.tip, right.handle),
    ]);
    let yaw = [-0.15 * PI, 0.15 * PI];
    let placement = place_upright(pot.0, PLACEMENT_X, [-0.015, 0.015], RESTING_HEIGHT, yaw);
    Ok(Parts {
        resets: vec![BAXTER.go_home(model)?, placement],
        observations,
        rewards: rewards(reward, pot, &hands),
        success: Some(Box::new(move |simulation| pot.is_lifted(simulation))),
        expert: Some(Box::new(move |scratch, rng, _| expert::plan(scratch, rng, pot, &hands))),
        camera: Camera::looking([2.75, -1.15, 1.85], [0.5, 0.0, 1.17], 0.5),
        ..BAXTER.parts(model)?
    })
}

fn rewards(kind: RewardKind, pot: Pot, hands: &[Hand; 2]) -> Vec<RewardTerm> {
    let lifted = RewardTerm::level("lifted", 1.0, move |simulation| f64::from(pot.is_lifted(simulation)));
    if kind == RewardKind::Sparse {
        return vec![lifted];
    }
    let each_hand = |name: &str, weight: f64, measure: fn(&Hand, &Simulation) -> f64| {
        [0, 1].map(|side| {
            let hand = hands[side].clone();
            RewardTerm::level(&format!("{}_{name}", SIDES[side]), weight, move |simulation| {
                measure(&hand, simulation)
            })
        })
    };
    let lift = move |simulation: &Simulation| (pot.upright_elevation(simulation) - 0.05).clamp(0.0, 0.2);
    let mut terms = vec![RewardTerm::level("lift", 10.0, lift)];
    terms.extend(each_hand("reach", 0.5, Hand::published_reach));
    if kind == RewardKind::Guided {
        // The published terms pay nothing for closing a hand or for the first 5 cm, so hovering
        // at the handles is a local optimum of them.
        terms.extend(each_hand("near", 0.5, |hand, simulation| {
            1.0 - (10.0 * distance(simulation, hand.arm.chain.tip, hand.grasp)).tanh()
        }));
        terms.extend(each_hand("hold", 0.5, |hand, simulation| {
            f64::from(hand.fingers_touching(simulation) == 2)
        }));
        terms.extend(each_hand("aim", -0.2, Hand::aiming_error));
        let rise = move |simulation: &Simulation| pot.upright_elevation(simulation).clamp(0.0, 0.05);
        terms.extend([RewardTerm::level("rise", 30.0, rise), lifted]);
    }
    terms
}
