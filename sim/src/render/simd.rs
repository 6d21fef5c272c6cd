//! Fast arithmetic for the inner loops.

use std::ops::{Add, Mul};

use glam::{Mat3A, Vec3A, Vec4};

/// Holds four vectors, laid out so that each step on all four is one SIMD instruction.
#[derive(Clone, Copy)]
pub struct Vec3x4 {
    pub x: Vec4,
    pub y: Vec4,
    pub z: Vec4,
}

impl Vec3x4 {
    #[inline]
    pub fn lane(&self, lane: usize) -> Vec3A {
        Vec3A::new(self.x[lane], self.y[lane], self.z[lane])
    }

    #[inline]
    pub fn dot(self, other: impl Into<Self>) -> Vec4 {
        let other = other.into();
        self.x * other.x + self.y * other.y + self.z * other.z
    }

    #[inline]
    pub fn length(self) -> Vec4 {
        self.dot(self).sqrt()
    }

    /// A zero stays zero.
    #[inline]
    pub fn normalize(self) -> Self {
        self * self.length().max(Vec4::splat(1e-12)).recip()
    }

    #[inline]
    pub fn turned(self, matrix: &Mat3A) -> Self {
        Self { x: self.dot(matrix.row(0)), y: self.dot(matrix.row(1)), z: self.dot(matrix.row(2)) }
    }
}

impl From<Vec3A> for Vec3x4 {
    #[inline]
    fn from(all: Vec3A) -> Self {
        Self { x: Vec4::splat(all.x), y: Vec4::splat(all.y), z: Vec4::splat(all.z) }
    }
}

impl From<[Vec3A; 4]> for Vec3x4 {
    #[inline]
    fn from([a, b, c, d]: [Vec3A; 4]) -> Self {
        let along = |axis: usize| Vec4::new(a[axis], b[axis], c[axis], d[axis]);
        Self { x: along(0), y: along(1), z: along(2) }
    }
}

impl Add<Vec3A> for Vec3x4 {
    type Output = Self;

    #[inline]
    fn add(self, all: Vec3A) -> Self {
        Self { x: self.x + all.x, y: self.y + all.y, z: self.z + all.z }
    }
}

impl Mul<Vec4> for Vec3x4 {
    type Output = Self;

    #[inline]
    fn mul(self, factors: Vec4) -> Self {
        Self { x: self.x * factors, y: self.y * factors, z: self.z * factors }
    }
}

/// Rounds a value within 4 million of 0. On plain x86-64 `round` is a call and a cast takes eight
/// instructions, but floats near 12 million are whole, so a sum does it.
#[inline]
pub fn rounded(value: f32) -> i32 {
    const WHOLE: f32 = 12_582_912.0;
    (value + WHOLE).to_bits().wrapping_sub(WHOLE.to_bits()) as i32
}
