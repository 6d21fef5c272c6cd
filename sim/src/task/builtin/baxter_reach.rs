//! Baxter brings both hands to their goals. Skills cost a little, so it pays to stop on arrival.

use std::sync::Arc;

use anyhow::Result;
use glam::DQuat;
use rand_chacha::ChaCha8Rng;

use super::{Build, Code, TaskEntry};
use crate::config::{Physics, RewardKind};
use crate::kinematics::Chain;
use crate::mujoco::{Body, Model, Point, Simulation};
use crate::render::Camera;
use crate::robots::baxter::{self, BAXTER, HOME, SIDES};
use crate::scene::{Observation, Parts, Plan, RewardTerm, uniform};

pub const ENTRY: TaskEntry = TaskEntry {
    name: "baxter-reach",
    summary: "bring both hands within 10 cm of their goals, with few skills",
    build: Build::Code(Code { horizon: 30, model, parts }),
};

const TOLERANCE: f64 = 0.1;
const MARGIN: f64 = 0.02;
const SKILL_COST: f32 = 0.1;
/// Goals are where the hands would be if both shoulders swung outward by one drawn angle, and
/// each rose by one of its own.
const SWING: [f64; 2] = [0.2, 2.1];
const RISE: [f64; 2] = [0.0, 0.5];

fn model(physics: Physics) -> String {
    let markers = SIDES.map(|side| {
        format!(
            r#"<body name="{side}_goal" mocap="true">
<site name="{side}_goal"/>
<geom class="look" size="0.04" rgba="0.1 0.62 0.42 1"/>
</body>"#
        )
    });
    baxter::scene(ENTRY.name, physics, &markers.join("\n"))
}

#[derive(Clone)]
struct Hand {
    chain: Chain,
    marker: Body,
    goal: Point,
}

impl Hand {
    fn new(model: &Model, side: &str) -> Result<Self> {
        let name = format!("{side}_goal");
        Ok(Self { chain: BAXTER.chain(model, side)?, marker: model.body(&name)?, goal: model.site(&name)? })
    }

    fn distance(&self, simulation: &Simulation) -> f64 {
        self.chain.tip.to(self.goal, simulation).length()
    }
}

fn arrived(hands: &[Hand; 2], simulation: &Simulation) -> bool {
    hands.iter().all(|hand| hand.distance(simulation) < TOLERANCE)
}

fn parts(model: &Model, reward: RewardKind) -> Result<Parts> {
    let hands = [Hand::new(model, "right")?, Hand::new(model, "left")?];
    let mut parts = BAXTER.parts(model)?;
    for (side, hand) in SIDES.into_iter().zip(&hands) {
        parts.observations.extend([
            Observation::position(&format!("{side}_goal_pos"), hand.goal),
            Observation::offset(&format!("{side}_hand_to_goal"), hand.chain.tip, hand.goal),
        ]);
    }
    let placed = hands.clone();
    let judged = hands.clone();
    parts.resets.push(Box::new(move |simulation, rng| place_goals(simulation, rng, &placed)));
    Ok(Parts {
        rewards: rewards(reward, &hands),
        success: Some(Arc::new(move |simulation| arrived(&judged, simulation))),
        skill_cost: SKILL_COST,
        expert: Some(Box::new(move |scratch, rng, _| plan_reach(scratch, rng, &hands))),
        camera: Camera::looking([3.6, -0.7, 2.2], [0.1, 0.0, 1.15], 0.55),
        ..parts
    })
}

fn place_goals(simulation: &mut Simulation, rng: &mut ChaCha8Rng, hands: &[Hand; 2]) {
    let swing = uniform(rng, SWING);
    for ((Hand { chain, marker, .. }, home), outward) in hands.iter().zip(HOME).zip([-1.0, 1.0]) {
        let mut angles = home;
        angles[0] += outward * swing;
        angles[1] -= uniform(rng, RISE);
        chain.set_angles(simulation, &angles);
        simulation.place(*marker, chain.tip.at(simulation), DQuat::IDENTITY);
        chain.set_angles(simulation, &home);
    }
}

/// Every term pays its change, so waiting at the goal earns nothing.
fn rewards(kind: RewardKind, hands: &[Hand; 2]) -> Vec<RewardTerm> {
    let of_both = RewardTerm::about(hands);
    let mut terms = vec![of_both("arrived", 1.0, |hands, simulation| arrived(hands, simulation).into())];
    if kind == RewardKind::Guided {
        // Without a margin, a policy stops on the very edge of the tolerance.
        terms.push(of_both("margin", 0.3, |[right, left], simulation| {
            ((TOLERANCE - right.distance(simulation).max(left.distance(simulation))) / MARGIN).clamp(0.0, 1.0)
        }));
    }
    for (side, hand) in SIDES.into_iter().zip(hands) {
        let term = RewardTerm::about(hand);
        if kind != RewardKind::Sparse {
            terms.push(term(&format!("{side}_approach"), 1.0, |hand, simulation| -hand.distance(simulation)));
        }
        if kind == RewardKind::Guided {
            terms.push(term(&format!("{side}_near"), 0.5, |hand, simulation| {
                1.0 - (3.0 * hand.distance(simulation)).tanh()
            }));
        }
    }
    terms.into_iter().map(|term| RewardTerm { pays_change: true, ..term }).collect()
}

/// Swings and raises each shoulder of the home pose until the hand lies in its goal's direction.
fn plan_reach(scratch: &mut Simulation, rng: &mut ChaCha8Rng, hands: &[Hand; 2]) -> Plan {
    let start = hands.each_ref().map(|hand| hand.chain.angles(scratch));
    let end = [0, 1].map(|side| {
        let Hand { chain, goal, .. } = &hands[side];
        chain.set_angles(scratch, &HOME[side]);
        let shoulder = Chain { joints: chain.joints[..2].to_vec(), ..*chain };
        shoulder.solve(scratch, goal.at(scratch), None, &HOME[side][..2]);
        chain.angles(scratch)
    });
    let mut plan = Plan::starting_at(baxter::pose(&start, 1.0));
    plan.then_at_speed(uniform(rng, [1.0, 1.5]), baxter::pose(&end, 1.0));
    plan
}
