//! Baxter puts the peg on its right hand through the plate on its left: robosuite 0.3.0's
//! `BaxterPegInHole`.

mod expert;
mod tools;

use std::sync::Arc;

use anyhow::Result;

use super::{Build, Code, TaskEntry};
use crate::config::{Physics, RewardKind};
use crate::mujoco::Model;
use crate::render::Camera;
use crate::robots::baxter::{self, BAXTER_WITH_TOOLS};
use crate::robots::mjcf::{AMBER, BLUE, COLLIDES_AS_OBJECT};
use crate::scene::{Observation, Parts, RewardTerm, jitter_joints};
use tools::{PEG_HALF_LENGTH, Tools};

pub const ENTRY: TaskEntry = TaskEntry {
    name: "baxter-peg-in-hole",
    summary: "put the peg on one hand through the plate on the other",
    build: Build::Code(Code { horizon: 40, model, parts }),
};

/// robosuite draws it from 0.015 to 0.03.
const PEG_RADIUS: f64 = 0.0225;
/// robosuite always starts at home. This deviation of each joint, in radians, is ours.
const START_JITTER: f64 = 0.05;

fn model(physics: Physics) -> String {
    let peg = format!(
        r#"<body name="peg" pos="0 0 0.15">
<site name="peg"/>
<geom type="cylinder" size="{PEG_RADIUS} {PEG_HALF_LENGTH}" rgba="{AMBER}" {COLLIDES_AS_OBJECT}/>
</body>"#
    );
    // In one long step a rammed peg sinks a centimetre into the plate, which would pass for inserted.
    let (half_thickness, density) = match physics {
        Physics::Exact => (0.02, 1000.0),
        Physics::Fast => (0.03, 2000.0 / 3.0),
    };
    let boards = [
        ("0 0 0", "0.06 0.17"),
        ("0.22 0 0", "0.06 0.17"),
        ("0.11 0.11 0", "0.05 0.06"),
        ("0.11 -0.11 0", "0.05 0.06"),
    ]
    .map(|(centre, size)| {
        format!(r#"<geom type="box" pos="{centre}" size="{size} {half_thickness}" density="{density}" rgba="{BLUE}" {COLLIDES_AS_OBJECT}/>"#)
    })
    .join("\n");
    // The published measures take the hole to be 1 cm from its middle.
    let plate = format!(
        r#"<body name="plate" pos="0.11 0 0.18" quat="0 0 1 1">
<site name="plate"/>
<site name="hole" pos="0.1 0 0"/>
{boards}
</body>"#
    );
    baxter::scene_with_tools(ENTRY.name, physics, &peg, &plate)
}

fn parts(model: &Model, reward: RewardKind) -> Result<Parts> {
    let tools = Tools {
        peg: model.body("peg")?,
        peg_centre: model.site("peg")?,
        plate: model.body("plate")?,
        plate_origin: model.site("plate")?,
        hole: model.site("hole")?,
    };
    let mut parts = BAXTER_WITH_TOOLS.parts(model)?;
    parts.observations.extend([
        Observation::position("plate_pos", tools.plate_origin),
        Observation::orientation("plate_quat", tools.plate),
        Observation::offset("plate_to_peg", tools.plate_origin, tools.peg_centre),
        Observation::orientation("peg_quat", tools.peg),
        Observation::numbers("peg_fit", ["cos", "ahead", "aside"], move |simulation| {
            [tools.alignment(simulation), tools.ahead(simulation), tools.aside(simulation)]
        }),
    ]);
    let arms = Vec::from_iter(parts.arms.iter().map(|arm| arm.chain.clone()));
    let go_home = parts.resets.remove(0);
    let jitter = jitter_joints(arms.iter().flat_map(|arm| arm.joints.clone()).collect(), START_JITTER);
    // The peg's tip is near the plate at home, so some draws would start with one inside the other.
    parts.resets.push(Box::new(move |simulation, rng| {
        loop {
            go_home(simulation, rng);
            jitter(simulation, rng);
            simulation.refresh_frames();
            if tools.clearance(simulation) > 0.05 {
                break;
            }
        }
    }));
    Ok(Parts {
        rewards: rewards(reward, tools),
        success: Some(Arc::new(move |simulation| tools.is_inserted(simulation))),
        expert: Some(Box::new(move |scratch, rng, _| expert::plan(scratch, rng, tools, &arms))),
        camera: Camera::looking([2.8, -1.25, 1.95], [0.5, 0.0, 1.2], 0.48),
        ..parts
    })
}

fn rewards(kind: RewardKind, tools: Tools) -> Vec<RewardTerm> {
    let term = RewardTerm::about(&tools);
    let mut terms = vec![term("inserted", 1.0, |tools, simulation| tools.is_inserted(simulation).into())];
    if kind != RewardKind::Sparse {
        terms.extend([
            term("reach", 1.0, |tools, simulation| {
                1.0 - tools.peg_centre.to(tools.plate_origin, simulation).length().tanh()
            }),
            term("aside", 1.0, |tools, simulation| 1.0 - tools.aside(simulation).tanh()),
            term("ahead", 1.0, |tools, simulation| 1.0 - tools.ahead(simulation).abs().tanh()),
            term("align", 1.0, Tools::alignment),
        ]);
    }
    if kind == RewardKind::Guided {
        // The published terms pay most of their worth for a peg that lies along the plate's edge.
        terms.extend([
            term("thread", 3.0, |tools, simulation| 1.0 - (2.0 * tools.way_left(simulation)).tanh()),
            term("square", 1.0, |tools, simulation| {
                ((tools.alignment(simulation) - 0.8) / 0.18).clamp(0.0, 1.0)
            }),
        ]);
    }
    terms
}
