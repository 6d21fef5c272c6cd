//! Rethink's electric gripper, from the figures of robosuite 0.3.0. Its fingers slide along y.

use super::mjcf::{DARK, GREY};

/// The fingers start an episode at these positions.
pub const START: [f64; 2] = [0.020833, -0.020833];
/// This is the palm's published collision shape.
pub const PALM: &str = r#"<geom class="hull" type="cylinder" quat="0 0 1 1" size="0.029 0.05" margin="0"/>"#;
/// The point between the fingertips is this many metres from the palm's centre.
pub const LENGTH: f64 = 0.095;
/// The fingers' positions differ by 0.023 when they rest open, and by −0.023 when shut on nothing.
pub const OPEN_GAP: f64 = 0.02;

/// Returns the names that the real robot reports, left finger first.
pub fn joint_names(side: &str) -> [String; 2] {
    ["l", "r"].map(|finger| format!("{}_gripper_{finger}_finger_joint", &side[..1]))
}

/// Chooses a finger's collision shape.
#[derive(Clone, Copy)]
pub enum Fingers {
    /// robosuite uses three boxes.
    Published,
    /// One capsule suits a bar that lies between the pads.
    Round,
    /// One box stops on a cube's top, where a round tip would slide off into a grasp.
    Flat,
}

/// Writes the gripper, `mount` metres along its parent's z. `hulls` are the palm's collision shapes.
pub fn body(side: &str, mount: f64, hulls: &str, fingers: Fingers) -> String {
    let [left_joint, right_joint] = joint_names(side);
    let left = finger(&format!("{side}_finger_l"), &left_joint, 1.0, fingers);
    let right = finger(&format!("{side}_finger_r"), &right_joint, -1.0, fingers);
    format!(
        r#"<body pos="0 0 {mount}">
<inertial mass="0.3001" pos="0 0 0" diaginertia="2e-8 2e-8 3e-8"/>
{hulls}
<geom class="look" type="cylinder" quat="0 0 1 1" size="0.029 0.05" rgba="{DARK}"/>
<site name="{side}_grip" pos="0 0 {LENGTH}"/>
{left}
{right}
</body>"#
    )
}

/// `sign` is the finger's side of the gripper, along y.
fn finger(name: &str, joint: &str, sign: f64, fingers: Fingers) -> String {
    // A single shape has the pad's inner side and tip.
    let y = sign * 0.01625;
    let shape = match fingers {
        Fingers::Published => None,
        // Its one contact resists twist as a flat pad does.
        Fingers::Round => Some(format!(
            r#"type="capsule" fromto="0 {y} 0.01 0 {y} 0.071" size="0.0075" condim="4" friction="0 0.004 0""#
        )),
        Fingers::Flat => Some(format!(r#"pos="0 {y} 0.0405" size="0.005 0.0075 0.038""#)),
    };
    let (boxes, hull) = match shape {
        None => (r#"class="finger""#.to_owned(), String::new()),
        Some(shape) => (
            format!(r#"class="look" type="box" rgba="{GREY}""#),
            format!(r#"<geom name="{name}_hull" class="finger" {shape} group="3"/>"#),
        ),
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
{hull}
</body>"#,
        sign * 0.00575
    )
}

fn finger_range(sign: f64) -> &'static str {
    if sign > 0.0 { "-0.0115 0.020833" } else { "-0.020833 0.0115" }
}

/// Each finger's control range is the other's joint range, so a closing finger keeps pressing.
pub fn actuators(side: &str) -> [String; 2] {
    let [left, right] = joint_names(side);
    [(right, finger_range(1.0)), (left, finger_range(-1.0))].map(|(joint, range)| {
        format!(
            r#"<position name="{joint}" joint="{joint}" kp="10000" ctrlrange="{range}" forcerange="-20 20"/>"#
        )
    })
}
