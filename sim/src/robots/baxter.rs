//! Baxter, and its MJCF. Frames, masses, limits, gains and collision sizes are the figures of robosuite 0.3.0. The
//! shapes that only show are ours.

use super::Robot;
use super::gripper::{self, Fingers};
use super::mjcf::{DARK, GREY, Link, RED};
use crate::config::Physics;

/// Actions and the robot's observation have the arms in this order.
pub const SIDES: [&str; 2] = ["right", "left"];
pub const HOME: [[f64; 7]; 2] = [
    [0.535, -0.093, 0.038, 0.166, 0.643, 1.960, -1.297],
    [-0.518, -0.026, -0.076, 0.175, -0.748, 1.641, -0.158],
];

pub const BAXTER: Robot = Robot {
    arms: &[(SIDES[0], HOME[0]), (SIDES[1], HOME[1])],
    joints: ["s0", "s1", "e0", "e1", "w0", "w1", "w2"],
    links: LINKS,
    hand: "wrist",
    has_grippers: true,
    merges_bodies: true,
};
pub const BAXTER_WITH_TOOLS: Robot = Robot { has_grippers: false, merges_bodies: false, ..BAXTER };

/// Builds a pose in the order of [`BAXTER`]'s drives.
pub fn pose(angles: &[Vec<f64>; 2], openness: f64) -> Vec<f64> {
    [&angles[0][..], &angles[1], &[openness; 2]].concat()
}

/// The flange and the centre of a gripper's palm lie this many metres along the wrist's z.
const FLANGE: f64 = 0.11355;
const PALM: f64 = 0.13855;

const LINK_NAMES: [&str; 7] = [
    "upper_shoulder",
    "lower_shoulder",
    "upper_elbow",
    "lower_elbow",
    "upper_forearm",
    "lower_forearm",
    "wrist",
];
const LINKS: [Link; 7] = [
    Link {
        frame: r#"pos="0.055695 0 0.011038""#,
        inertial: r#"mass="5.70044" pos="0.01783 0.00086 0.19127" quat="0.975667 0.0673303 -0.206117 0.0325173" diaginertia="0.0498344 0.0377511 0.0331351""#,
        joint: r#"range="-1.70168 1.70168" armature="0.01""#,
        actuator: (60.0, 2.0),
        hulls: &[("0 0 0.1361", "0.06 0.1361")],
        shapes: &[
            ("cylinder", "0 0 -0.04 0 0 0.07", 0.085, DARK),
            ("capsule", "0 0 0.12 0.03 0 0.25", 0.08, RED),
        ],
    },
    Link {
        frame: r#"pos="0.069 0 0.27035" quat="1 -1 0 0""#,
        inertial: r#"mass="3.22698" pos="0.06845 0.00269 -0.00529" quat="0.447487 0.536948 0.56425 0.439391" diaginertia="0.0278991 0.0212327 0.0112937""#,
        joint: r#"range="-2.147 1.047" armature="0.01""#,
        actuator: (50.0, 2.0),
        hulls: &[("0 0 0", "0.06 0.06")],
        shapes: &[("cylinder", "0 0 -0.088 0 0 0.088", 0.062, DARK)],
    },
    Link {
        frame: r#"pos="0.102 0 0" quat="1 1 1 1""#,
        inertial: r#"mass="4.31272" pos="-0.00276 0.00132 0.18086" quat="0.838995 -0.0423128 -0.121287 0.52876" diaginertia="0.0287695 0.0273625 0.011409""#,
        joint: r#"range="-3.05418 3.05418" armature="0.01""#,
        actuator: (20.0, 2.0),
        hulls: &[("0 0 -0.0535", "0.06 0.0535")],
        shapes: &[
            ("cylinder", "0 0 -0.07 0 0 0.01", 0.068, DARK),
            ("capsule", "0 0 0.04 0.02 0 0.23", 0.065, RED),
        ],
    },
    Link {
        frame: r#"pos="0.069 0 0.26242" quat="1 -1 -1 -1""#,
        inertial: r#"mass="2.07206" pos="0.02611 0.00159 -0.01117" quat="0.440433 0.577149 0.562777 0.395221" diaginertia="0.0132096 0.00950002 0.00685697""#,
        joint: r#"range="-0.05 2.618" armature="0.01""#,
        actuator: (20.0, 2.0),
        hulls: &[("0 0 0", "0.06 0.05")],
        shapes: &[("cylinder", "0 0 -0.072 0 0 0.072", 0.055, DARK)],
    },
    Link {
        frame: r#"pos="0.10359 0 0" quat="1 1 1 1""#,
        inertial: r#"mass="2.24665" pos="-0.00168 0.0046 0.13952" quat="0.892709 -0.0256256 0.00446984 0.449882" diaginertia="0.016916 0.0165511 0.00371123""#,
        joint: r#"range="-3.059 3.059" armature="0.01""#,
        actuator: (5.0, 4.0),
        hulls: &[("0 0 -0.044", "0.06 0.044")],
        shapes: &[
            ("cylinder", "0 0 -0.08 0 0 0.01", 0.056, DARK),
            ("capsule", "0 0 0.03 0.005 0 0.24", 0.052, RED),
        ],
    },
    Link {
        frame: r#"pos="0.01 0 0.2707" quat="1 -1 -1 -1""#,
        inertial: r#"mass="1.60979" pos="0.06041 0.00697 0.006" quat="0.456911 0.468526 0.475683 0.587743" diaginertia="0.00708828 0.00552689 0.00379383""#,
        joint: r#"range="-1.5708 2.094" armature="0.01""#,
        actuator: (5.0, 4.0),
        hulls: &[("0 0 0", "0.06 0.05")],
        shapes: &[
            ("cylinder", "0 0 -0.06 0 0 0.06", 0.048, DARK),
            ("capsule", "0.03 0 0 0.1 0 0", 0.047, RED),
        ],
    },
    Link {
        frame: r#"pos="0.115975 0 0" quat="1 1 1 1""#,
        inertial: r#"mass="0.35093" pos="0.00198 0.00125 0.01855" quat="0.0594843 0.68926 -0.16016 0.704082" diaginertia="0.0003082 0.000269928 0.000251035""#,
        joint: r#"range="-3.059 3.059" armature="0.01""#,
        actuator: (5.0, 4.0),
        hulls: &[("0 0 0", "0.06 0.0825")],
        shapes: &[("cylinder", "0 0 0 0 0 0.11", 0.04, DARK)],
    },
];

const EXCLUSIONS: &str = r#"<exclude body1="right_upper_shoulder" body2="right_upper_elbow"/>
<exclude body1="left_upper_shoulder" body2="left_upper_elbow"/>"#;

/// Writes a whole model: Baxter with its grippers on a floor, with `contents` added to the world.
pub fn scene(name: &str, physics: Physics, contents: &str) -> String {
    let [right, left] = SIDES.map(|side| arm(side, physics, hand(side, physics)));
    BAXTER.scene(name, physics, &[body(physics), right, left], EXCLUSIONS, contents)
}

/// Writes a whole model: Baxter with a tool on each flange in place of its gripper.
pub fn scene_with_tools(name: &str, physics: Physics, right: &str, left: &str) -> String {
    // The hand's point stays where a gripper has it, so that skills of hand poses carry over.
    let grip = PALM + gripper::LENGTH;
    // A tool reaches any link, so none goes without its published shape.
    let holding = |side, tool| {
        let hand =
            format!(r#"<site name="{side}_grip" pos="0 0 {grip}"/><frame pos="0 0 {FLANGE}">{tool}</frame>"#);
        arm(side, Physics::Exact, hand)
    };
    let bodies = [body(Physics::Exact), holding("right", right), holding("left", left)];
    BAXTER_WITH_TOOLS.scene(name, physics, &bodies, EXCLUSIONS, "")
}

/// Writes the pedestal, torso and head.
fn body(physics: Physics) -> String {
    let pedestal = match physics {
        Physics::Fast => "",
        Physics::Exact => {
            r#"<geom class="hull" type="box" pos="-0.04 0 -0.8" size="0.46 0.425 0.16"/>
<geom class="hull" type="capsule" pos="0 0 -0.35" size="0.165 0.25"/>
"#
        }
    };
    format!(
        r#"{pedestal}<geom class="hull" pos="0.04 -0.04 0.75" size="0.22" conaffinity="7"/>
<geom class="hull" pos="0.04 0.04 0.75" size="0.22" conaffinity="7"/>
<geom class="look" type="box" pos="-0.04 0 -0.86" size="0.4 0.36 0.04" rgba="{DARK}"/>
<geom class="look" type="cylinder" fromto="0 0 -0.83 0 0 0" size="0.1" rgba="{GREY}"/>
<geom class="look" type="capsule" fromto="0.02 -0.2 0.05 0.02 0.2 0.05" size="0.11" rgba="{DARK}"/>
<geom class="look" type="capsule" fromto="-0.02 0 0.12 -0.02 0 0.42" size="0.165" rgba="{DARK}"/>
<geom class="look" type="ellipsoid" pos="0.05 0 0.33" size="0.125 0.135 0.19" rgba="{RED}"/>
<body name="head" pos="0.06 0 0.686">
<inertial mass="0.988" pos="0.0547 0 0" diaginertia="0.0076 0.0107 0.0096"/>
<joint name="head_pan" axis="0 0 1" range="-1.5708 1.5708" armature="0.01"/>
<geom class="look" type="cylinder" fromto="0 0 -0.14 0 0 0.09" size="0.06" rgba="{DARK}"/>
<geom class="look" type="box" pos="0.09 0 0" size="0.025 0.135 0.095" rgba="{RED}"/>
<geom class="look" type="box" pos="0.112 0 0" size="0.005 0.11 0.072" rgba="0.93 0.95 0.98 1"/>
<geom class="look" type="ellipsoid" pos="0.117 -0.045 0.005" size="0.002 0.018 0.024" rgba="{DARK}"/>
<geom class="look" type="ellipsoid" pos="0.117 0.045 0.005" size="0.002 0.018 0.024" rgba="{DARK}"/>
</body>"#
    )
}

fn arm(side: &str, physics: Physics, hand: String) -> String {
    let sign = if side == "left" { 1.0 } else { -1.0 };
    let y = sign * 0.219645;
    let turn = sign * 0.382684;
    let mut lines = vec![format!(r#"<body pos="0.024645 {y} 0.118588" quat="0.923879 0 0 {turn}">"#)];
    for ((link, name), joint) in LINKS.iter().zip(LINK_NAMES).zip(BAXTER.joint_names(side)) {
        lines.push(link.open(&format!("{side}_{name}"), &joint, |centre, size| match physics {
            Physics::Exact => Some(format!(r#"<geom class="hull" type="cylinder" pos="{centre}" size="{size}"/>"#)),
            // A raised elbow meets the head, which turns the hand aside. Only the head takes class 4.
            // With friction, the long step would jolt the pot out of the hand.
            Physics::Fast => (name == "lower_elbow").then(|| {
                format!(r#"<geom class="hull" type="cylinder" size="{size}" contype="4" conaffinity="0" condim="1" priority="1"/>"#)
            }),
        }));
    }
    lines.push(hand);
    lines.push("</body>".repeat(LINKS.len() + 1));
    lines.join("\n")
}

fn hand(side: &str, physics: Physics) -> String {
    // Capsules meet in one point by a formula, where cylinders need a search and boxes give four.
    const CAPSULES: &str = r#"<geom class="hull" type="capsule" pos="0 0 -0.13855" size="0.06 0.03"/>
<geom class="hull" type="capsule" fromto="0 -0.025 0.006 0 0.025 0.006" size="0.029" margin="0"/>"#;
    match physics {
        Physics::Exact => gripper::body(side, PALM, gripper::PALM, Fingers::Published),
        Physics::Fast => gripper::body(side, PALM, CAPSULES, Fingers::Round),
    }
}
