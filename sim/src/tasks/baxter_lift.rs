//! Baxter grasps a pot by both handles and lifts it: robosuite 0.3.0's `BaxterLift`.

use std::f64::consts::{FRAC_PI_6, PI};

use anyhow::Result;
use glam::{DQuat, DVec3};
use rand_chacha::ChaCha8Rng;

use super::TaskEntry;
use crate::baxter::{self, Arm, COLLIDES_AS_OBJECT, COLLIDES_AS_SCENERY, SIDES};
use crate::expert::Plan;
use crate::mujoco::{Body, Geom, Model, Simulation, Site};
use crate::render::Camera;
use crate::task::parts::{Observation, RewardTerm, distance, place_upright, uniform};
use crate::task::{Looks, Parts, Physics, RewardKind};

pub const ENTRY: TaskEntry = TaskEntry {
    name: "baxter-lift",
    summary: "grasp a pot by both handles and lift it 15 cm, upright",
    defaults: r#"skills.demos = ["builtin:human-lifts"]"#,
    rate_hz: 10.0,
    horizon: 60,
    model,
    parts,
};

/// The height of the pot's centre when it stands on the table.
const RESTING_HEIGHT: f64 = 0.87;
const SUCCESS_ELEVATION: f64 = 0.15;

fn model(physics: Physics, looks: Looks) -> String {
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
    .map(|(centre, size)| {
        format!(r#"<geom type="box" pos="{centre}" size="{size}" rgba="0.13 0.42 0.68 1" {walls}/>"#)
    })
    .join("\n");
    let (left, right) = (handle("left", 1.0, physics), handle("right", -1.0, physics));
    let contents = format!(
        r#"<geom name="table" type="box" pos="0.85 0 0.4" size="0.4 0.4 0.4" rgba="0.84 0.73 0.58 1" {COLLIDES_AS_SCENERY}/>
<body name="pot" pos="0.75 0 {RESTING_HEIGHT}">
<joint name="pot" type="free"/>
<site name="pot"/>
{walls}
{block}
{left}
{right}
</body>"#
    );
    baxter::scene(ENTRY.name, physics, looks, &contents)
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
    let solid = format!(r#"type="box" rgba="0.96 0.66 0.13 1" {boxes}"#);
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
    /// How far the pot has risen, or nothing if it is tilted by over 30°.
    fn upright_elevation(self, simulation: &Simulation) -> f64 {
        let upright = (simulation.body_orientation(self.0) * DVec3::Z).z >= FRAC_PI_6.cos();
        if upright { simulation.body_position(self.0).z - RESTING_HEIGHT } else { 0.0 }
    }

    fn is_lifted(self, simulation: &Simulation) -> bool {
        self.upright_elevation(simulation) > SUCCESS_ELEVATION
    }
}

/// An arm and the handle that it takes.
#[derive(Clone)]
struct Hand {
    arm: Arm,
    handle: Site,
    handle_geoms: Vec<Geom>,
    /// Where the fingertips belong: 2 cm below the bar, which then lies between the pads.
    grasp: Site,
}

impl Hand {
    fn new(model: &Model, side: &str, arm: Arm) -> Result<Self> {
        let handle = format!("{side}_handle");
        let grasp = model.site(&format!("{side}_grasp"))?;
        Ok(Self { arm, handle: model.site(&handle)?, handle_geoms: model.geoms(&handle)?, grasp })
    }

    fn fingers_touching(&self, simulation: &Simulation) -> usize {
        self.arm.fingers.iter().filter(|finger| simulation.touching(finger, &self.handle_geoms)).count()
    }

    /// From 0 to 1: how far the hand is outside a cone above its handle. A hand that sweeps in from
    /// the side catches a strut.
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
    let [right, left] = baxter::arms(model)?;
    let hands = [Hand::new(model, "right", right)?, Hand::new(model, "left", left)?];
    let [right, left] = &hands;

    let mut observations = baxter::observations(model)?;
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
    let placement = place_upright(model.joint("pot")?, [0.70, 0.81], [-0.015, 0.015], RESTING_HEIGHT, yaw);
    Ok(Parts {
        drives: baxter::drives(model)?,
        arms: baxter::chains(model)?,
        resets: vec![baxter::go_home(model)?, placement],
        observations,
        rewards: rewards(reward, pot, &hands),
        success: Box::new(move |simulation| pot.is_lifted(simulation)),
        skill_cost: 0.0,
        expert: Box::new(move |scratch, stream| plan_lift(scratch, stream, pot, &hands)),
        camera: Camera {
            eye: DVec3::new(2.75, -1.15, 1.85),
            target: DVec3::new(0.5, 0.0, 1.17),
            field_of_view: 0.5,
        },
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

/// Comes from above, closes and lifts, at a pace drawn for each episode.
fn plan_lift(scratch: &mut Simulation, stream: &mut ChaCha8Rng, pot: Pot, hands: &[Hand; 2]) -> Plan {
    // The elbows are rolled outward, clear of the head.
    const POSTURES: [[f64; 7]; 2] =
        [[0.9, -0.4, 0.8, 0.9, 0.0, 0.8, 0.1], [-0.9, -0.4, -0.8, 0.9, 0.0, 0.8, -0.1]];
    // The far placements are out of reach of a vertical hand.
    const FORWARD_TILT: f64 = 0.3;

    let mut plan =
        Plan::starting_at(baxter::pose(&hands.each_ref().map(|hand| hand.arm.chain.angles(scratch)), 1.0));
    let rotation = scratch.body_orientation(pot.0) * DQuat::from_rotation_y(PI - FORWARD_TILT);
    let mut go_to = |seconds: f64, height: f64, openness: f64| {
        let angles = [0, 1].map(|side| {
            let target = scratch.site_position(hands[side].grasp) + height * DVec3::Z;
            hands[side].arm.chain.solve(scratch, target, Some(rotation), &POSTURES[side])
        });
        plan.then(seconds, baxter::pose(&angles, openness));
    };
    go_to(uniform(stream, [1.1, 1.7]), 0.12, 1.0);
    go_to(uniform(stream, [0.5, 0.9]), 0.0, 1.0);
    go_to(uniform(stream, [0.1, 0.4]), 0.0, 1.0);
    go_to(uniform(stream, [0.4, 0.7]), 0.0, 0.0);
    let seconds = uniform(stream, [0.9, 1.5]);
    for height in [0.12, 0.24, 0.36] {
        go_to(seconds / 3.0, height, 0.0);
    }
    plan
}
