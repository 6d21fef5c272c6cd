//! Rigid poses of hands and objects.

use std::ops::Mul;

use glam::{Mat3, Quat, Vec3};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Frame {
    pub position: Vec3,
    pub rotation: Quat,
}

impl Frame {
    /// Reads seven values in the order of `Hands::columns`, whose quaternion is xyzw.
    pub fn of_hand(values: &[f32]) -> Self {
        Self { position: Vec3::from_slice(values), rotation: Quat::from_slice(&values[3..]) }
    }

    /// Reads a free joint's positions, whose quaternion is wxyz.
    pub fn of_object([x, y, z, qw, qx, qy, qz]: [f32; 7]) -> Self {
        let rotation = glam::Vec4::new(qx, qy, qz, qw).normalize_or(glam::Vec4::W);
        Self { position: Vec3::new(x, y, z), rotation: Quat::from_vec4(rotation) }
    }

    pub fn hand_values(self) -> impl Iterator<Item = f32> {
        self.position.to_array().into_iter().chain(self.rotation.to_array())
    }

    pub fn inverse(self) -> Self {
        let rotation = self.rotation.inverse();
        Self { position: rotation * -self.position, rotation }
    }

    pub fn shifted(self, by: Vec3) -> Self {
        Self { position: self.position + by, ..self }
    }

    /// Rotates the frame in place.
    pub fn turned(self, by: Quat) -> Self {
        Self { rotation: by * self.rotation, ..self }
    }

    /// Moves the frame back along its z axis, which is where a hand's fingers point.
    pub fn backed_off(self, distance: f32) -> Self {
        self.shifted(self.rotation * Vec3::NEG_Z * distance)
    }

    /// Snaps each axis to the nearest of the parent's axes, the z axis first.
    pub fn squared(self) -> Self {
        let nearest = |direction: Vec3| {
            let axis = direction.abs().max_position();
            Vec3::AXES[axis] * direction[axis].signum()
        };
        let z = nearest(self.rotation * Vec3::Z);
        let y = nearest((self.rotation * Vec3::Y).reject_from(z));
        Self { rotation: Quat::from_mat3(&Mat3::from_cols(y.cross(z), y, z)), ..self }
    }

    pub fn toward(self, other: Self, share: f32) -> Self {
        let position = self.position.lerp(other.position, share);
        Self { position, rotation: self.rotation.slerp(other.rotation, share) }
    }
}

/// `parent * child` is the child, given in the parent's frame, in the frame that the parent is given in.
impl Mul for Frame {
    type Output = Self;

    fn mul(self, child: Self) -> Self {
        let position = self.position + self.rotation * child.position;
        Self { position, rotation: (self.rotation * child.rotation).normalize() }
    }
}
