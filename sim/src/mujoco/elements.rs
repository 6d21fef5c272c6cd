//! Handles to the elements of a model.

use glam::DVec3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Body(pub(super) usize);

impl Body {
    pub const WORLD: Self = Self(0);
}

#[derive(Clone, Copy, PartialEq)]
pub struct Geom(pub(super) usize);

impl Geom {
    /// A contact has this in place of a flex.
    pub const FLEX: Self = Self(usize::MAX);
}

/// Rides on a body.
#[derive(Clone, Copy)]
pub enum Point {
    /// This holds the site's id.
    Site(usize),
    Body(Body),
    Geom(Geom),
    /// The offset is in the body's frame.
    Offset(Body, DVec3),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JointKind {
    Hinge,
    Slide,
    Ball,
    Free,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Joint {
    pub id: usize,
    pub kind: JointKind,
    /// It moves this body.
    pub body: Body,
    /// The joint starts at these indices of `qpos` and `qvel`.
    pub position: usize,
    pub velocity: usize,
    /// The range is infinite if the joint has no limits.
    pub range: [f64; 2],
    pub damping: f64,
    /// All its actuators together stay within this range of force, which may be infinite.
    pub effort: [f64; 2],
}

impl Joint {
    /// Hinges and slides have one position and one velocity.
    pub fn is_scalar(&self) -> bool {
        matches!(self.kind, JointKind::Hinge | JointKind::Slide)
    }

    /// Returns the length of its range.
    pub fn travel(&self) -> f64 {
        self.range[1] - self.range[0]
    }

    /// Returns the nearest position within its range.
    pub fn limit(&self, position: f64) -> f64 {
        position.clamp(self.range[0], self.range[1])
    }
}

/// The follower stands at `offset` + `ratio` × the leader's position, as MJCF's `<equality><joint>` and URDF's
/// `<mimic>` make it.
#[derive(Clone, Copy)]
pub struct Coupling {
    pub follower: Joint,
    pub leader: Joint,
    pub offset: f64,
    pub ratio: f64,
}

/// Each simulation may have its own value of these. A body's apply in this order, and all but the first apply to
/// its descendants too.
#[derive(Clone, Copy, PartialEq)]
pub enum Property {
    /// Seven numbers place the body in its parent: a position, and a quaternion in wxyz order.
    Pose,
    /// This factor stretches every length, and keeps the density.
    Scale,
    /// The mass is in kilograms.
    Mass,
    /// This is the coefficient of sliding friction.
    Friction,
}

impl Property {
    /// A task file draws and observes these, by these names.
    pub const PHYSICAL: [(&str, Self); 3] =
        [("scale", Self::Scale), ("mass", Self::Mass), ("friction", Self::Friction)];
}
