//! The MJCF that robots and tasks share: collision classes, colours, links and the table.

/// These are the collision classes for a task's own geoms. Hands meet both, and objects meet scenery.
pub const COLLIDES_AS_SCENERY: &str = r#"contype="1" conaffinity="0""#;
pub const COLLIDES_AS_OBJECT: &str = r#"contype="2" conaffinity="3""#;

pub const RED: &str = "0.72 0.11 0.1 1";
pub const DARK: &str = "0.17 0.17 0.19 1";
pub const GREY: &str = "0.62 0.63 0.66 1";
pub const BLUE: &str = "0.13 0.42 0.68 1";
pub const AMBER: &str = "0.96 0.66 0.13 1";

pub const TABLE_HEIGHT: f64 = 0.8;

pub struct Link {
    /// The pose is in the parent's frame.
    pub frame: &'static str,
    pub inertial: &'static str,
    pub joint: &'static str,
    /// These are the velocity actuator's gain in N m s/rad, and its top speed in rad/s.
    pub actuator: (f64, f64),
    /// Each collision shape has a centre and a size. It is a sphere, or with two sizes a cylinder along z.
    pub hulls: &'static [(&'static str, &'static str)],
    /// Each shape that only shows has a type, end points, a radius and a colour.
    pub shapes: &'static [(&'static str, &'static str, f64, &'static str)],
}

impl Link {
    /// Writes its body, and leaves that open for the next link. `hull` writes each collision shape that is kept.
    pub fn open(&self, body: &str, name: &str, hull: impl Fn(&str, &str) -> Option<String>) -> String {
        let Self { frame, inertial, joint, .. } = self;
        let mut lines = vec![
            format!(r#"<body name="{body}" {frame}>"#),
            format!("<inertial {inertial}/>"),
            format!(r#"<joint name="{name}" axis="0 0 1" {joint}/>"#),
        ];
        lines.extend(self.hulls.iter().filter_map(|(centre, size)| hull(centre, size)));
        lines.extend(self.shapes.iter().map(|(kind, ends, radius, colour)| {
            format!(r#"<geom class="look" type="{kind}" fromto="{ends}" size="{radius}" rgba="{colour}"/>"#)
        }));
        lines.join("\n")
    }
}

/// Writes a cube on the floor, centred `x` metres in front of the robot.
pub fn table(x: f64) -> String {
    format!(
        r#"<geom name="table" type="box" pos="{x} 0 0.4" size="0.4 0.4 0.4" rgba="0.84 0.73 0.58 1" {COLLIDES_AS_SCENERY}/>"#
    )
}
