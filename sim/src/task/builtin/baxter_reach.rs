//! Baxter brings both hands to their goals. Skills cost a little, so it pays to stop on arrival.

use anyhow::Result;
use rand_chacha::ChaCha8Rng;

use super::{Build, Code, TaskEntry};
use crate::config::{Physics, RewardKind};
use crate::mujoco::{Body, Model, Simulation, Site};
use crate::render::Camera;
use crate::robots::Arm;
use crate::robots::baxter::{self, BAXTER, HOME, SIDES};
use crate::robots::mjcf::VisualGeoms;
use crate::scene::expert::Plan;
use crate::scene::parts::{Observation, Parts, RewardTerm, distance, uniform};

pub const ENTRY: TaskEntry = TaskEntry {
    name: "baxter-reach",
    summary: "bring both hands within 10 cm of their goals, with few skills",
    build: Build::Code(Code { rate_hz: 10.0, horizon: 30, model, parts }),
};

const TOLERANCE: f64 = 0.1;
const MARGIN: f64 = 0.02;
const SKILL_COST: f32 = 0.1;
/// Goals are where the hands would be if both shoulders swung outward by one drawn angle, and
/// each rose by one of its own.
const SWING: [f64; 2] = [0.2, 2.1];
const RISE: [f64; 2] = [0.0, 0.5];

fn model(physics: Physics, visuals: VisualGeoms) -> String {
    let markers = SIDES.map(|side| {
        format!(
            r#"<body name="{side}_goal" mocap="true">
<site name="{side}_goal"/>
<geom class="look" size="0.04" rgba="0.1 0.62 0.42 1"/>
</body>"#
        )
    });
    baxter::scene(ENTRY.name, physics, visuals, &markers.join("\n"))
}

#[derive(Clone)]
struct Hand {
    arm: Arm,
    marker: Body,
    goal: Site,
}

impl Hand {
    fn new(model: &Model, side: &str) -> Result<Self> {
        let arm = BAXTER.arm(model, side)?;
        let name = format!("{side}_goal");
        Ok(Self { arm, marker: model.body(&name)?, goal: model.site(&name)? })
    }

    fn distance(&self, simulation: &Simulation) -> f64 {
        distance(simulation, self.arm.chain.tip, self.goal)
    }
}

fn arrived(hands: &[Hand; 2], simulation: &Simulation) -> bool {
    hands.iter().all(|hand| hand.distance(simulation) < TOLERANCE)
}

fn parts(model: &Model, reward: RewardKind) -> Result<Parts> {
    let hands = [Hand::new(model, "right")?, Hand::new(model, "left")?];
    let mut observations = BAXTER.observations(model)?;
    for (side, hand) in SIDES.into_iter().zip(&hands) {
        observations.push(Observation::position(&format!("{side}_goal_pos"), hand.goal));
        let tip = hand.arm.chain.tip;
        observations.push(Observation::offset(&format!("{side}_hand_to_goal"), tip, hand.goal));
    }
    let placed = hands.clone();
    let judged = hands.clone();
    Ok(Parts {
        resets: vec![
            BAXTER.go_home(model)?,
            Box::new(move |simulation, rng| place_goals(simulation, rng, &placed)),
        ],
        observations,
        rewards: rewards(reward, &hands),
        success: Some(Box::new(move |simulation| arrived(&judged, simulation))),
        skill_cost: SKILL_COST,
        expert: Some(Box::new(move |scratch, rng, _| plan_reach(scratch, rng, &hands))),
        camera: Camera::looking([3.6, -0.7, 2.2], [0.1, 0.0, 1.15], 0.55),
        ..BAXTER.parts(model)?
    })
}

fn place_goals(simulation: &mut Simulation, rng: &mut ChaCha8Rng, hands: &[Hand; 2]) {
    let swing = uniform(rng, SWING);
    for ((hand, home), outward) in hands.iter().zip(HOME).zip([-1.0, 1.0]) {
        let mut angles = home;
        angles[0] += outward * swing;
        angles[1] -= uniform(rng, RISE);
        hand.arm.chain.set_angles(simulation, &angles);
        simulation.move_mocap(hand.marker, simulation.site_position(hand.arm.chain.tip));
        hand.arm.chain.set_angles(simulation, &home);
    }
}

/// Every term pays its change, so waiting at the goal earns nothing.
fn rewards(kind: RewardKind, hands: &[Hand; 2]) -> Vec<RewardTerm> {
    let both = hands.clone();
    let mut terms =
        vec![RewardTerm::change("arrived", 1.0, move |simulation| f64::from(arrived(&both, simulation)))];
    if kind == RewardKind::Guided {
        // Without a margin, a policy stops on the very edge of the tolerance.
        let both = hands.clone();
        let inside = move |simulation: &Simulation| {
            let farthest = both.iter().map(|hand| hand.distance(simulation)).fold(0.0, f64::max);
            ((TOLERANCE - farthest) / MARGIN).clamp(0.0, 1.0)
        };
        terms.push(RewardTerm::change("margin", 0.3, inside));
    }
    for (side, hand) in SIDES.into_iter().zip(hands) {
        if kind != RewardKind::Sparse {
            let hand = hand.clone();
            terms.push(RewardTerm::change(&format!("{side}_approach"), 1.0, move |simulation| {
                -hand.distance(simulation)
            }));
        }
        if kind == RewardKind::Guided {
            let hand = hand.clone();
            let near = move |simulation: &Simulation| 1.0 - (3.0 * hand.distance(simulation)).tanh();
            terms.push(RewardTerm::change(&format!("{side}_near"), 0.5, near));
        }
    }
    terms
}

/// Swings and raises each shoulder of the home pose until the hand lies in its goal's direction.
fn plan_reach(scratch: &mut Simulation, rng: &mut ChaCha8Rng, hands: &[Hand; 2]) -> Plan {
    let start = hands.each_ref().map(|hand| hand.arm.chain.angles(scratch));
    let end = [0, 1].map(|side| {
        let Hand { arm, goal, .. } = &hands[side];
        arm.chain.set_angles(scratch, &HOME[side]);
        arm.chain.first_joints(2).solve(scratch, scratch.site_position(*goal), None, &HOME[side][..2]);
        arm.chain.angles(scratch)
    });
    let mut plan = Plan::starting_at(baxter::pose(&start, 1.0));
    plan.then_at_speed(uniform(rng, [1.0, 1.5]), baxter::pose(&end, 1.0));
    plan
}
