//! Writes Baxter as MJCF. Frames, masses, limits, gains and collision sizes are the figures of
//! robosuite 0.3.0. The shapes that only show are ours.

use super::{JOINTS, SIDES, finger_names};
use crate::task::{Looks, Physics};

/// Collision classes for a task's own geoms. Hands meet both, and objects meet scenery.
pub const COLLIDES_AS_SCENERY: &str = r#"contype="1" conaffinity="0""#;
pub const COLLIDES_AS_OBJECT: &str = r#"contype="2" conaffinity="3""#;

const RED: &str = "0.72 0.11 0.1 1";
const DARK: &str = "0.17 0.17 0.19 1";
const GREY: &str = "0.62 0.63 0.66 1";

struct Link {
    name: &'static str,
    /// In the parent's frame.
    frame: &'static str,
    inertial: &'static str,
    range: [f64; 2],
    /// The velocity actuator's gain in N m s/rad, and its top speed in rad/s.
    actuator: (f64, f64),
    /// The collision cylinder, 6 cm in radius along z: its centre and half length.
    cylinder: (f64, f64),
    /// Type, end points, radius and colour of each shape that shows.
    shapes: &'static [(&'static str, &'static str, f64, &'static str)],
}

#[expect(clippy::approx_constant, reason = "the published limit is rounded")]
const LINKS: [Link; 7] = [
    Link {
        name: "upper_shoulder",
        frame: r#"pos="0.055695 0 0.011038""#,
        inertial: r#"mass="5.70044" pos="0.01783 0.00086 0.19127" quat="0.975667 0.0673303 -0.206117 0.0325173" diaginertia="0.0498344 0.0377511 0.0331351""#,
        range: [-1.70168, 1.70168],
        actuator: (60.0, 2.0),
        cylinder: (0.1361, 0.1361),
        shapes: &[
            ("cylinder", "0 0 -0.04 0 0 0.07", 0.085, DARK),
            ("capsule", "0 0 0.12 0.03 0 0.25", 0.08, RED),
        ],
    },
    Link {
        name: "lower_shoulder",
        frame: r#"pos="0.069 0 0.27035" quat="1 -1 0 0""#,
        inertial: r#"mass="3.22698" pos="0.06845 0.00269 -0.00529" quat="0.447487 0.536948 0.56425 0.439391" diaginertia="0.0278991 0.0212327 0.0112937""#,
        range: [-2.147, 1.047],
        actuator: (50.0, 2.0),
        cylinder: (0.0, 0.06),
        shapes: &[("cylinder", "0 0 -0.088 0 0 0.088", 0.062, DARK)],
    },
    Link {
        name: "upper_elbow",
        frame: r#"pos="0.102 0 0" quat="1 1 1 1""#,
        inertial: r#"mass="4.31272" pos="-0.00276 0.00132 0.18086" quat="0.838995 -0.0423128 -0.121287 0.52876" diaginertia="0.0287695 0.0273625 0.011409""#,
        range: [-3.05418, 3.05418],
        actuator: (20.0, 2.0),
        cylinder: (-0.0535, 0.0535),
        shapes: &[
            ("cylinder", "0 0 -0.07 0 0 0.01", 0.068, DARK),
            ("capsule", "0 0 0.04 0.02 0 0.23", 0.065, RED),
        ],
    },
    Link {
        name: "lower_elbow",
        frame: r#"pos="0.069 0 0.26242" quat="1 -1 -1 -1""#,
        inertial: r#"mass="2.07206" pos="0.02611 0.00159 -0.01117" quat="0.440433 0.577149 0.562777 0.395221" diaginertia="0.0132096 0.00950002 0.00685697""#,
        range: [-0.05, 2.618],
        actuator: (20.0, 2.0),
        cylinder: (0.0, 0.05),
        shapes: &[("cylinder", "0 0 -0.072 0 0 0.072", 0.055, DARK)],
    },
    Link {
        name: "upper_forearm",
        frame: r#"pos="0.10359 0 0" quat="1 1 1 1""#,
        inertial: r#"mass="2.24665" pos="-0.00168 0.0046 0.13952" quat="0.892709 -0.0256256 0.00446984 0.449882" diaginertia="0.016916 0.0165511 0.00371123""#,
        range: [-3.059, 3.059],
        actuator: (5.0, 4.0),
        cylinder: (-0.044, 0.044),
        shapes: &[
            ("cylinder", "0 0 -0.08 0 0 0.01", 0.056, DARK),
            ("capsule", "0 0 0.03 0.005 0 0.24", 0.052, RED),
        ],
    },
    Link {
        name: "lower_forearm",
        frame: r#"pos="0.01 0 0.2707" quat="1 -1 -1 -1""#,
        inertial: r#"mass="1.60979" pos="0.06041 0.00697 0.006" quat="0.456911 0.468526 0.475683 0.587743" diaginertia="0.00708828 0.00552689 0.00379383""#,
        range: [-1.5708, 2.094],
        actuator: (5.0, 4.0),
        cylinder: (0.0, 0.05),
        shapes: &[
            ("cylinder", "0 0 -0.06 0 0 0.06", 0.048, DARK),
            ("capsule", "0.03 0 0 0.1 0 0", 0.047, RED),
        ],
    },
    Link {
        name: "wrist",
        frame: r#"pos="0.115975 0 0" quat="1 1 1 1""#,
        inertial: r#"mass="0.35093" pos="0.00198 0.00125 0.01855" quat="0.0594843 0.68926 -0.16016 0.704082" diaginertia="0.0003082 0.000269928 0.000251035""#,
        range: [-3.059, 3.059],
        actuator: (5.0, 4.0),
        cylinder: (0.0, 0.0825),
        shapes: &[("cylinder", "0 0 0 0 0 0.11", 0.04, DARK)],
    },
];

/// A whole model: Baxter on a floor, with `contents` added to the world.
pub fn scene(name: &str, physics: Physics, looks: Looks, contents: &str) -> String {
    let stepping = match physics {
        Physics::Exact => r#"timestep="0.002""#,
        // This integrator lets the contact solver see the actuators' damping, which keeps a grasp
        // at long steps. At 33 ms it slips.
        Physics::Fast => r#"timestep="0.025" integrator="discrete""#,
    };
    let discard = looks == Looks::Dropped;
    let [right, left] = SIDES.map(|side| arm(side, physics));
    let body = body(physics);
    let exclusions =
        SIDES.map(|side| format!(r#"<exclude body1="{side}_upper_shoulder" body2="{side}_upper_elbow"/>"#));
    let (exclusions, actuators) = (exclusions.join("\n"), actuators());
    format!(
        r#"<mujoco model="{name}">
<compiler angle="radian" fusestatic="true" discardvisual="{discard}"/>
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
{body}
{right}
{left}
</body>
{contents}
</worldbody>
<contact>
{exclusions}
</contact>
<actuator>
{actuators}
</actuator>
</mujoco>
"#
    )
}

/// The pedestal, torso and head.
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

fn arm(side: &str, physics: Physics) -> String {
    let sign = if side == "left" { 1.0 } else { -1.0 };
    let (y, turn) = (sign * 0.219645, sign * 0.382684);
    let mut lines = vec![format!(r#"<body pos="0.024645 {y} 0.118588" quat="0.923879 0 0 {turn}">"#)];
    for (link, joint) in LINKS.iter().zip(JOINTS) {
        let Link { name, frame, inertial, range: [low, high], cylinder: (centre, half_length), .. } = link;
        lines.push(format!(r#"<body name="{side}_{name}" {frame}>"#));
        lines.push(format!("<inertial {inertial}/>"));
        lines.push(format!(
            r#"<joint name="{side}_{joint}" axis="0 0 1" range="{low} {high}" armature="0.01"/>"#
        ));
        if physics == Physics::Exact {
            lines.push(format!(
                r#"<geom class="hull" type="cylinder" pos="0 0 {centre}" size="0.06 {half_length}"/>"#
            ));
        } else if *name == "lower_elbow" {
            // A raised elbow meets the head, which turns the hand aside. Only the head takes class 4.
            // With friction, the long step would jolt the pot out of the hand.
            let shape = format!(r#"type="cylinder" size="0.06 {half_length}""#);
            lines.push(format!(
                r#"<geom class="hull" {shape} contype="4" conaffinity="0" condim="1" priority="1"/>"#
            ));
        }
        lines.extend(link.shapes.iter().map(|(kind, ends, radius, colour)| {
            format!(r#"<geom class="look" type="{kind}" fromto="{ends}" size="{radius}" rgba="{colour}"/>"#)
        }));
    }
    lines.push(gripper(side, physics));
    lines.push("</body>".repeat(LINKS.len() + 1));
    lines.join("\n")
}

fn gripper(side: &str, physics: Physics) -> String {
    let [left_joint, right_joint] = finger_names(side);
    let left = finger(&format!("{side}_finger_l"), &left_joint, 1.0, physics);
    let right = finger(&format!("{side}_finger_r"), &right_joint, -1.0, physics);
    // Capsules meet in one point by a formula, where cylinders need a search and boxes give four.
    let hulls = match physics {
        Physics::Exact => {
            r#"<geom class="hull" type="cylinder" quat="0 0 1 1" size="0.029 0.05" margin="0"/>"#
        }
        Physics::Fast => {
            r#"<geom class="hull" type="capsule" pos="0 0 -0.13855" size="0.06 0.03"/>
<geom class="hull" type="capsule" fromto="0 -0.025 0.006 0 0.025 0.006" size="0.029" margin="0"/>"#
        }
    };
    format!(
        r#"<body pos="0 0 0.13855">
<inertial mass="0.3001" pos="0 0 0" diaginertia="2e-8 2e-8 3e-8"/>
{hulls}
<geom class="look" type="cylinder" quat="0 0 1 1" size="0.029 0.05" rgba="{DARK}"/>
<site name="{side}_grip" pos="0 0 0.095"/>
{left}
{right}
</body>"#
    )
}

/// `sign` is the finger's side of the gripper, along y.
fn finger(name: &str, joint: &str, sign: f64, physics: Physics) -> String {
    let (boxes, capsule) = match physics {
        Physics::Exact => (r#"class="finger""#.to_owned(), String::new()),
        Physics::Fast => {
            // Its inner side and its tip are the pad's, and its one contact resists twist as a flat pad does.
            let y = sign * 0.01625;
            let shape = format!(
                r#"type="capsule" fromto="0 {y} 0.01 0 {y} 0.071" size="0.0075" condim="4" friction="0 0.004 0" group="3""#
            );
            (
                format!(r#"class="look" type="box" rgba="{GREY}""#),
                format!(r#"<geom name="{name}_hull" class="finger" {shape}/>"#),
            )
        }
    };
    let range = finger_range(sign);
    let [base, blade, pad, root_x, root_y] =
        [0.01, 0.01725, 0.01275, -0.005, -0.003].map(|offset| sign * offset);
    format!(
        r#"<body name="{name}" pos="0 {base} 0.02">
<inertial mass="0.03" pos="0 {} 0.025" diaginertia="0.02004 0.02004 0.02"/>
<joint name="{joint}" type="slide" axis="0 1 0" range="{range}" damping="100"/>
<geom name="{name}_blade" {boxes} pos="0 {blade} 0.04" size="0.005 0.00675 0.0375"/>
<geom name="{name}_root" {boxes} pos="{root_x} {root_y} 0.0083" size="0.005 0.025 0.0085"/>
<geom name="{name}_pad" {boxes} pos="0 {pad} 0.06" size="0.004 0.004 0.0185"/>
{capsule}
</body>"#,
        sign * 0.00575
    )
}

fn finger_range(sign: f64) -> &'static str {
    if sign > 0.0 { "-0.0115 0.020833" } else { "-0.020833 0.0115" }
}

fn actuators() -> String {
    let joints = SIDES.into_iter().flat_map(|side| {
        LINKS.iter().zip(JOINTS).map(move |(Link { actuator: (gain, speed), .. }, joint)| {
            format!(r#"<velocity name="{side}_{joint}" joint="{side}_{joint}" kv="{gain}" ctrlrange="-{speed} {speed}"/>"#)
        })
    });
    // Each finger's control range is the other's joint range, so a closing finger keeps pressing.
    let fingers = SIDES.into_iter().flat_map(|side| {
        let [left, right] = finger_names(side);
        [(right, finger_range(1.0)), (left, finger_range(-1.0))].map(|(joint, range)| {
            format!(r#"<position name="{joint}" joint="{joint}" kp="10000" ctrlrange="{range}" forcerange="-20 20"/>"#)
        })
    });
    joints.chain(fingers).collect::<Vec<_>>().join("\n")
}
