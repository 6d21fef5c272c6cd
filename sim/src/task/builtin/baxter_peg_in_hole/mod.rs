//! Baxter puts the peg on its right hand through the plate on its left: robosuite 0.3.0's
//! `BaxterPegInHole`.

mod expert;

use anyhow::Result;
use glam::DVec3;
use rand_chacha::ChaCha8Rng;

use super::{Build, Code, TaskEntry};
use crate::config::{Physics, RewardKind};
use crate::mujoco::{Body, Model, Simulation, Site};
use crate::render::Camera;
use crate::robots::baxter::{self, BAXTER_WITH_TOOLS};
use crate::robots::mjcf::{AMBER, BLUE, COLLIDES_AS_OBJECT, VisualGeoms};
use crate::scene::parts::{Observation, Parts, RewardTerm, distance, jitter_joints};

pub const ENTRY: TaskEntry = TaskEntry {
    name: "baxter-peg-in-hole",
    summary: "put the peg on one hand through the plate on the other",
    build: Build::Code(Code { rate_hz: 10.0, horizon: 40, model, parts }),
};

/// robosuite draws it from 0.015 to 0.03.
const PEG_RADIUS: f64 = 0.0225;
const PEG_HALF_LENGTH: f64 = 0.13;
/// robosuite always starts at home. This deviation of each joint, in radians, is ours.
const START_JITTER: f64 = 0.05;

fn model(physics: Physics, visuals: VisualGeoms) -> String {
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
    baxter::scene_with_tools(ENTRY.name, physics, visuals, [&peg, &plate])
}

/// The peg lies along its body's z, and passes through the plate along the plate's z.
#[derive(Clone, Copy)]
struct Tools {
    peg: Body,
    peg_centre: Site,
    plate: Body,
    plate_origin: Site,
    hole: Site,
}

impl Tools {
    fn to_hole(self, simulation: &Simulation) -> DVec3 {
        simulation.site_position(self.hole) - simulation.site_position(self.peg_centre)
    }

    /// Returns how far the hole lies ahead of the peg's centre, along the peg: robosuite's `t`.
    fn ahead(self, simulation: &Simulation) -> f64 {
        self.to_hole(simulation).dot(axis(simulation, self.peg))
    }

    /// Returns the hole's distance from the peg's line: robosuite's `d`.
    fn aside(self, simulation: &Simulation) -> f64 {
        self.to_hole(simulation).cross(axis(simulation, self.peg)).length()
    }

    /// Returns the cosine between the peg and the plate's normal, whichever way they face.
    fn alignment(self, simulation: &Simulation) -> f64 {
        axis(simulation, self.peg).dot(axis(simulation, self.plate)).abs()
    }

    fn is_inserted(self, simulation: &Simulation) -> bool {
        self.aside(simulation) < 0.06
            && (-0.12..=0.14).contains(&self.ahead(simulation))
            && self.alignment(simulation) > 0.95
    }

    /// Returns how far the peg's tip is in front of the plate's middle plane.
    fn clearance(self, simulation: &Simulation) -> f64 {
        let from_tip = self.to_hole(simulation) - PEG_HALF_LENGTH * axis(simulation, self.peg);
        from_tip.dot(axis(simulation, self.plate))
    }

    /// Returns the metres left until the peg is centred in the hole, if it must enter by its tip.
    fn way_left(self, simulation: &Simulation) -> f64 {
        let ahead = self.ahead(simulation);
        let aside = self.aside(simulation);
        let withdrawal = (PEG_HALF_LENGTH + 0.03 - ahead).max(0.0);
        let is_beside = ((aside - 0.04) / 0.03).clamp(0.0, 1.0);
        aside + ahead.abs() + 2.0 * is_beside * withdrawal
    }
}

fn axis(simulation: &Simulation, body: Body) -> DVec3 {
    simulation.body_orientation(body) * DVec3::Z
}

fn parts(model: &Model, reward: RewardKind) -> Result<Parts> {
    let robot = BAXTER_WITH_TOOLS;
    let tools = Tools {
        peg: model.body("peg")?,
        peg_centre: model.site("peg")?,
        plate: model.body("plate")?,
        plate_origin: model.site("plate")?,
        hole: model.site("hole")?,
    };
    let mut observations = robot.observations(model)?;
    observations.extend([
        Observation::position("plate_pos", tools.plate_origin),
        Observation::orientation("plate_quat", tools.plate),
        Observation::offset("plate_to_peg", tools.plate_origin, tools.peg_centre),
        Observation::orientation("peg_quat", tools.peg),
        Observation::numbers("peg_fit", ["cos", "ahead", "aside"], move |simulation| {
            [tools.alignment(simulation), tools.ahead(simulation), tools.aside(simulation)]
        }),
    ]);
    let arms = [robot.chain(model, "right")?, robot.chain(model, "left")?];
    let joints = arms.iter().flat_map(|arm| arm.joints.clone()).collect();
    let go_home = robot.go_home(model)?;
    let jitter = jitter_joints(joints, START_JITTER);
    // The peg's tip is near the plate at home, so some draws would start with one inside the other.
    let start = move |simulation: &mut Simulation, rng: &mut ChaCha8Rng| loop {
        go_home(simulation, rng);
        jitter(simulation, rng);
        simulation.refresh_frames();
        if tools.clearance(simulation) > 0.05 {
            break;
        }
    };
    Ok(Parts {
        resets: vec![Box::new(start)],
        observations,
        rewards: rewards(reward, tools),
        success: Some(Box::new(move |simulation| tools.is_inserted(simulation))),
        expert: Some(Box::new(move |scratch, rng, _| expert::plan(scratch, rng, tools, &arms))),
        camera: Camera::looking([2.8, -1.25, 1.95], [0.5, 0.0, 1.2], 0.48),
        ..robot.parts(model)?
    })
}

fn rewards(kind: RewardKind, tools: Tools) -> Vec<RewardTerm> {
    let term = |name: &str, weight: f64, measure: fn(Tools, &Simulation) -> f64| {
        RewardTerm::level(name, weight, move |simulation| measure(tools, simulation))
    };
    let mut terms = vec![term("inserted", 1.0, |tools, simulation| tools.is_inserted(simulation).into())];
    if kind != RewardKind::Sparse {
        terms.extend([
            term("reach", 1.0, |tools, simulation| {
                1.0 - distance(simulation, tools.peg_centre, tools.plate_origin).tanh()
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
