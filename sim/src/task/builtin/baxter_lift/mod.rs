//! Baxter grasps a pot by both handles and lifts it: robosuite 0.3.0's `BaxterLift`.

mod expert;
mod pot;

use std::f64::consts::PI;
use std::sync::Arc;

use anyhow::Result;
use glam::{DQuat, DVec3};

use super::{Build, Code, TaskEntry};
use crate::config::{Physics, RewardKind};
use crate::mujoco::Model;
use crate::render::Camera;
use crate::robots::baxter::{self, BAXTER, SIDES};
use crate::robots::mjcf::{AMBER, BLUE, COLLIDES_AS_OBJECT, table};
use crate::scene::{Observation, Parts, RewardTerm, uniform};
use pot::{Hand, PLACEMENT_X, Pot, RESTING_HEIGHT};

pub const ENTRY: TaskEntry = TaskEntry {
    name: "baxter-lift",
    summary: "grasp a pot by both handles and lift it 15 cm, upright",
    build: Build::Code(Code { horizon: 60, model, parts }),
};

fn model(physics: Physics) -> String {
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
    let left = handle("left", 1.0, physics);
    let right = handle("right", -1.0, physics);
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
    baxter::scene(ENTRY.name, physics, &contents)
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

fn parts(model: &Model, reward: RewardKind) -> Result<Parts> {
    let pot = Pot(model.body("pot")?);
    let hands = [Hand::new(model, "right")?, Hand::new(model, "left")?];
    let [right, left] = &hands;

    let mut parts = BAXTER.parts(model)?;
    parts.observations.extend([
        Observation::position("pot_pos", model.site("pot")?),
        Observation::orientation("pot_quat", pot.0),
        Observation::position("left_hand_pos", left.arm.chain.tip),
        Observation::position("right_hand_pos", right.arm.chain.tip),
        Observation::position("left_handle_pos", left.handle),
        Observation::position("right_handle_pos", right.handle),
        Observation::offset("left_hand_to_handle", left.arm.chain.tip, left.handle),
        Observation::offset("right_hand_to_handle", right.arm.chain.tip, right.handle),
    ]);
    parts.resets.push(Box::new(move |simulation, rng| {
        let position = DVec3::new(uniform(rng, PLACEMENT_X), uniform(rng, [-0.015, 0.015]), RESTING_HEIGHT);
        simulation.place(pot.0, position, DQuat::from_rotation_z(uniform(rng, [-0.15 * PI, 0.15 * PI])));
    }));
    Ok(Parts {
        rewards: rewards(reward, pot, &hands),
        success: Some(Arc::new(move |simulation| pot.is_lifted(simulation))),
        expert: Some(Box::new(move |scratch, rng, _| expert::plan(scratch, rng, pot, &hands))),
        camera: Camera::looking([2.75, -1.15, 1.85], [0.5, 0.0, 1.17], 0.5),
        ..parts
    })
}

fn rewards(kind: RewardKind, pot: Pot, hands: &[Hand; 2]) -> Vec<RewardTerm> {
    let of_pot = RewardTerm::about(&pot);
    let lifted = of_pot("lifted", 1.0, |pot, simulation| pot.is_lifted(simulation).into());
    if kind == RewardKind::Sparse {
        return vec![lifted];
    }
    let each_hand = |name: &str, weight, measure| {
        [0, 1]
            .map(|side| RewardTerm::about(&hands[side])(&format!("{}_{name}", SIDES[side]), weight, measure))
    };
    let mut terms = vec![of_pot("lift", 10.0, |pot, simulation| {
        (pot.upright_elevation(simulation) - 0.05).clamp(0.0, 0.2)
    })];
    terms.extend(each_hand("reach", 0.5, Hand::published_reach));
    if kind == RewardKind::Guided {
        // The published terms pay nothing for closing a hand or for the first 5 cm, so hovering
        // at the handles is a local optimum of them.
        terms.extend(each_hand("near", 0.5, |hand, simulation| {
            1.0 - (10.0 * hand.offset(simulation).length()).tanh()
        }));
        terms.extend(each_hand("hold", 0.5, |hand, simulation| {
            f64::from(hand.fingers_touching(simulation) == 2)
        }));
        terms.extend(each_hand("aim", -0.2, Hand::aiming_error));
        terms
            .push(of_pot("rise", 30.0, |pot, simulation| pot.upright_elevation(simulation).clamp(0.0, 0.05)));
        terms.push(lifted);
    }
    terms
}
