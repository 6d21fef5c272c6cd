//! Sawyer, and its MJCF. Frames, masses, limits, gains and collision sizes are the figures of
//! robosuite 0.3.0. The shapes that only show are ours.

use anyhow::Result;

use crate::config::Physics;
use crate::mujoco::Model;
use crate::render::Camera;
use crate::robots::Robot;
use crate::robots::gripper::{self, Fingers};
use crate::robots::mjcf::{DARK, GREY, Link, RED, table};
use crate::scene::{Parts, jitter_joints};

pub const SIDE: &str = "right";
pub const HOME: [f64; 7] = [-0.5538, -0.8208, 0.4155, 1.8409, -0.4955, 0.6482, 1.9628];
/// The table's centre is this many metres in front of the robot.
pub const TABLE_X: f64 = 0.56;

pub const SAWYER: Robot = Robot {
    arms: &[(SIDE, HOME)],
    joints: ["j0", "j1", "j2", "j3", "j4", "j5", "j6"],
    links: LINKS,
    hand: "hand",
    has_grippers: true,
    merges_bodies: false,
};

/// Links nearer the base than this cannot reach the table's top without the others.
const FIRST_FAST_HULL: usize = 3;

const LINKS: [Link; 7] = [
    Link {
        frame: r#"pos="0 0 0.08""#,
        inertial: r#"mass="5.3213" pos="0.024366 0.010969 0.14363" quat="0.894823 0.00899958 -0.170275 0.412573" diaginertia="0.0651588 0.0510944 0.0186218""#,
        joint: r#"range="-3.0503 3.0503""#,
        actuator: (8.0, 1.74),
        hulls: &[("0.08 0 0.23", "0.07")],
        shapes: &[
            ("capsule", "0 0 0.03 0 0 0.23", 0.072, RED),
            ("capsule", "0.02 0 0.22 0.081 0.01 0.237", 0.068, RED),
        ],
    },
    Link {
        frame: r#"pos="0.081 0.05 0.237" quat="1 -1 1 1""#,
        inertial: r#"mass="4.505" pos="-0.0030849 -0.026811 0.092521" quat="0.424888 0.891987 0.132364 -0.0794296" diaginertia="0.0224339 0.0221624 0.0097097""#,
        joint: r#"range="-3.8095 2.2736""#,
        actuator: (7.0, 1.328),
        hulls: &[("0 0 0.1225", "0.07"), ("0 0 0.035", "0.07 0.07")],
        shapes: &[
            ("cylinder", "0 0 -0.02 0 0 0.11", 0.07, DARK),
            ("capsule", "0 0 0.1425 0 -0.1 0.1425", 0.064, RED),
        ],
    },
    Link {
        frame: r#"pos="0 -0.14 0.1425" quat="1 1 0 0""#,
        inertial: r#"mass="1.745" pos="-0.00016044 -0.014967 0.13582" quat="0.707831 -0.0524761 0.0516007 0.702537" diaginertia="0.0257928 0.025506 0.00292515""#,
        joint: r#"range="-3.0426 3.0426""#,
        actuator: (6.0, 1.957),
        hulls: &[("0 0 0.08", "0.06 0.17"), ("0 0 0.26", "0.06")],
        shapes: &[("cylinder", "0 0 -0.02 0 0 0.02", 0.066, DARK), ("capsule", "0 0 0 0 0 0.26", 0.055, RED)],
    },
    Link {
        frame: r#"pos="0 -0.042 0.26" quat="1 -1 0 0""#,
        inertial: r#"mass="2.5097" pos="-0.0048135 -0.0281 -0.084154" quat="0.902999 0.385391 -0.0880901 0.168247" diaginertia="0.0102404 0.0096997 0.00369622""#,
        joint: r#"range="-3.0439 3.0439""#,
        actuator: (4.0, 1.957),
        hulls: &[("0 -0.01 -0.12", "0.06")],
        shapes: &[
            ("cylinder", "0 0 0.02 0 0 -0.1", 0.054, DARK),
            ("capsule", "0 0 -0.1265 0 -0.09 -0.1265", 0.052, RED),
        ],
    },
    Link {
        frame: r#"pos="0 -0.125 -0.1265" quat="1 1 0 0""#,
        inertial: r#"mass="1.1136" pos="-0.0018844 0.0069001 0.1341" quat="0.803612 0.031257 -0.0298334 0.593582" diaginertia="0.0136549 0.0135493 0.00127353""#,
        joint: r#"range="-2.9761 2.9761""#,
        actuator: (2.0, 3.485),
        hulls: &[("0 0 0.11", "0.045 0.15"), ("0 0.01 0.26", "0.06")],
        shapes: &[
            ("cylinder", "0 0 -0.02 0 0 0.02", 0.054, DARK),
            ("capsule", "0 0 0 0 0 0.275", 0.044, RED),
        ],
    },
    Link {
        frame: r#"pos="0 0.031 0.275" quat="1 -1 0 0""#,
        inertial: r#"mass="1.5625" pos="0.0061133 -0.023697 0.076416" quat="0.404076 0.9135 0.0473125 0.00158335" diaginertia="0.00474131 0.00422857 0.00190672""#,
        joint: r#"range="-2.9761 2.9761" damping="0.2""#,
        actuator: (0.5, 3.485),
        hulls: &[("0 0 0.1", "0.06")],
        shapes: &[
            ("cylinder", "0 0 -0.01 0 0 0.08", 0.043, DARK),
            ("capsule", "0 0 0.1053 0 -0.07 0.1053", 0.045, RED),
        ],
    },
    Link {
        frame: r#"pos="0 -0.11 0.1053" quat="0.0616248 0.06163 -0.704416 0.704416""#,
        inertial: r#"mass="0.3292" pos="-8.0726e-06 0.0085838 -0.0049566" quat="0.479044 0.515636 -0.513069 0.491322" diaginertia="0.000360258 0.000311068 0.000214974""#,
        joint: r#"range="-4.7124 4.7124" damping="0.1""#,
        actuator: (0.1, 4.545),
        hulls: &[("0 0.015 -0.01", "0.055 0.025")],
        shapes: &[("cylinder", "0 0 -0.03 0 0 0.025", 0.042, DARK)],
    },
];

/// As in robosuite, the hand starts above the table's centre, give or take 0.02 rad in each joint.
pub fn parts(model: &Model) -> Result<Parts> {
    let mut parts = SAWYER.parts(model)?;
    parts.resets.push(jitter_joints(parts.arms[0].chain.joints.clone(), 0.02));
    Ok(Parts { camera: Camera::looking([1.85, -1.3, 1.6], [0.35, 0.0, 1.16], 0.5), ..parts })
}

/// Writes a whole model: Sawyer at its table, with `contents` added to the world.
pub fn scene(name: &str, physics: Physics, contents: &str) -> String {
    // The first link's sphere is tangent to the base. Rounding would make them a brake at some angles.
    let exclusion = format!(r#"<exclude body1="torso" body2="{SIDE}_l0"/>"#);
    let contents = format!("{}\n{contents}", table(TABLE_X));
    SAWYER.scene(name, physics, &[pedestal(physics), arm(physics)], &exclusion, &contents)
}

fn pedestal(physics: Physics) -> String {
    let hulls = match physics {
        Physics::Fast => "",
        Physics::Exact => {
            r#"<geom class="hull" margin="0" type="box" pos="-0.325 0 -0.38" size="0.11 0.2 0.265"/>
<geom class="hull" margin="0" type="box" pos="-0.1225 0 -0.758" size="0.385 0.35 0.155"/>
<geom class="hull" margin="0" type="cylinder" pos="-0.02 0 -0.29" size="0.18 0.31"/>
<geom class="hull" margin="0" type="cylinder" pos="0 0 0.12" size="0.08 0.12"/>
"#
        }
    };
    format!(
        r#"{hulls}<geom class="look" type="box" pos="-0.12 0 -0.86" size="0.28 0.33 0.04" rgba="{DARK}"/>
<geom class="look" type="cylinder" fromto="0 0 -0.83 0 0 0" size="0.08" rgba="{GREY}"/>
<geom class="look" type="cylinder" fromto="0 0 -0.02 0 0 0.01" size="0.13" rgba="{DARK}"/>
<geom class="look" type="cylinder" fromto="0 0 0 0 0 0.09" size="0.085" rgba="{DARK}"/>"#
    )
}

/// The head turns freely on the first link.
fn head(physics: Physics) -> String {
    let neck = match physics {
        Physics::Exact => r#"<geom class="hull" margin="0" pos="0 0 0.08" size="0.018"/>"#,
        Physics::Fast => "",
    };
    format!(
        r#"<body name="head" pos="0 0 0.2965">
<inertial mass="1.5796" pos="0.0053207 -2.6549e-05 0.1021" quat="0.999993 7.08405e-05 -0.00359857 -0.000626247" diaginertia="0.0118334 0.00827089 0.00496574"/>
<joint name="head_pan" axis="0 0 1" range="-5.0952 0.9064"/>
{neck}
<geom class="look" type="cylinder" fromto="0 0 -0.02 0 0 0.2" size="0.028" rgba="{DARK}"/>
<geom class="look" type="box" pos="0.025 0 0.115" size="0.014 0.12 0.075" rgba="{DARK}"/>
<geom class="look" type="box" pos="0.037 0 0.115" size="0.004 0.102 0.06" rgba="0.93 0.95 0.98 1"/>
<geom class="look" type="ellipsoid" pos="0.041 -0.04 0.12" size="0.002 0.016 0.021" rgba="{DARK}"/>
<geom class="look" type="ellipsoid" pos="0.041 0.04 0.12" size="0.002 0.016 0.021" rgba="{DARK}"/>
</body>"#
    )
}

fn arm(physics: Physics) -> String {
    // A fast link meets the table and the cubes only, as the capsule that encloses its cylinder.
    let (class, long) = match physics {
        Physics::Exact => (r#"class="hull" margin="0""#, "cylinder"),
        Physics::Fast => (r#"class="hull" margin="0" contype="0""#, "capsule"),
    };
    let mut lines = Vec::new();
    for (index, (link, joint)) in LINKS.iter().zip(SAWYER.joint_names(SIDE)).enumerate() {
        lines.push(link.open(&format!("{SIDE}_l{index}"), &joint, |centre, size| {
            let kind = if size.contains(' ') { long } else { "sphere" };
            (physics == Physics::Exact || index >= FIRST_FAST_HULL)
                .then(|| format!(r#"<geom {class} type="{kind}" pos="{centre}" size="{size}"/>"#))
        }));
        if index == 0 {
            lines.push(head(physics));
        }
    }
    let palm = format!(r#"<geom {class} type="{long}" quat="0 0 1 1" size="0.029 0.05"/>"#);
    let fingers = if physics == Physics::Exact { Fingers::Published } else { Fingers::Flat };
    lines.push(format!(r#"<body name="{SIDE}_hand" pos="0 0 0.0245" quat="0.707105 0 0 0.707108">"#));
    lines.push(gripper::body(SIDE, 0.025, &palm, fingers));
    lines.push("</body>".repeat(LINKS.len() + 1));
    lines.join("\n")
}
