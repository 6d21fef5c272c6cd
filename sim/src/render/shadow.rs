//! The shadows of one distant light, from a map of the depths that it sees.

use glam::{Affine3A, DVec3, Mat3A, Mat4, Vec3, Vec3A, Vec4};

use super::mesh::extremes;
use super::parts::Posed;
use super::raster::Raster;
use super::simd::{Vec3x4, rounded};
use super::view::{HAZE_DEPTH, View};
use crate::mujoco::Shape;

/// The map's longer side has at most this many texels, each with four samples.
const MAX_SIDE: f32 = 2048.0;

pub struct ShadowMap {
    /// The direction is in the camera's frame.
    pub to_light: Vec3A,
    /// This maps the camera's frame to texels and nearness.
    to_map: Affine3A,
    /// A texel is this many metres wide.
    texel: f32,
    raster: Raster<false>,
}

impl ShadowMap {
    /// `to_light` is a unit vector in the world's frame. With nothing `posed`, everything is lit.
    pub fn new(posed: &[Posed], to_light: DVec3, view: &View) -> Self {
        let across = to_light.any_orthonormal_vector();
        let axes = [across, across.cross(to_light), to_light];
        let [x, y, z] = axes.map(|axis| view.from_world.transform_vector3(axis).as_vec3a());
        let turn = Mat3A::from_cols(x, y, z).transpose();

        // A plane is a floor or a wall, and would only spread the map thin.
        let casters = posed.iter().filter(|at| at.part.is_opaque() && at.part.visual.shape != Shape::Plane);
        let corners = casters
            .clone()
            .flat_map(|at| at.part.bounds.map(|corner| turn * at.pose.transform_point3(corner)));
        let (low, high) = extremes(corners);
        let seen = Vec3::new(view.clear + HAZE_DEPTH, view.clear + HAZE_DEPTH, f32::MAX);
        let low = low.max(-seen);
        let high = high.min(seen);
        if !low.cmplt(high).all() {
            return Self { to_light: z, to_map: Affine3A::ZERO, texel: 0.0, raster: Raster::new(0, 0..0) };
        }

        // Texels come in few sizes and on a fixed grid, so that still shadows do not shimmer in a film.
        let side = (1.2 * view.size.max_element()).clamp(256.0, MAX_SIDE);
        let texel = ((2.0 * ((high - low).truncate().max_element() / side).log2()).ceil() / 2.0).exp2();
        let origin = (turn * view.from_world.translation.as_vec3()).truncate();
        let corner = (((low.truncate() - origin) / texel).floor() - 3.0) * texel + origin;
        let size = ((high.truncate() - corner) / texel + 4.0).as_uvec2();
        // The casters' nearness is from 1/3 to 2/3, well within what is drawn.
        let depth = high.z - low.z;
        let to_map = Affine3A::from_scale(Vec3::new(texel, texel, 3.0 * depth).recip())
            * Affine3A::from_translation(-corner.extend(low.z - depth))
            * Affine3A::from_mat3(turn.into());
        let mut raster = Raster::new(size.x as usize, 0..size.y as usize);
        casters.for_each(|at| raster.draw(at.part, Mat4::from(to_map * at.pose)));
        Self { to_light: z, to_map, texel, raster }
    }

    /// Returns how far off a face to sample the map, so that the face does not shade itself.
    pub fn bias(&self, normal: Vec3A) -> Vec3A {
        normal * self.texel * (0.2 + 1.3 * normal.cross(self.to_light).length())
    }

    /// Returns the light at four points, from 0 in shadow to 1. Only the first `count` are looked up.
    #[inline]
    pub fn light_at(&self, points: Vec3x4, count: usize) -> Vec4 {
        let at = points.turned(&self.to_map.matrix3) + (self.to_map.translation - Vec3A::new(0.5, 0.5, 0.0));
        let width = self.raster.width;
        let mut light = [1.0; 4];
        for (lane, light) in light.iter_mut().enumerate().take(count) {
            let column = rounded(at.x[lane] - 0.5);
            let row = rounded(at.y[lane] - 0.5);
            if !(0..width as i32 - 1).contains(&column)
                || !(0..self.raster.rows.end as i32 - 1).contains(&row)
            {
                continue;
            }
            // An empty sample holds 0, and shades nothing however far.
            let nearness = Vec4::splat(at.z[lane]).max(Vec4::ZERO);
            let right = at.x[lane] - column as f32;
            let down = at.y[lane] - row as f32;
            let texels = &self.raster.nearness[row as usize * width + column as usize..][..width + 2];
            let lit = |texel: usize, weight: f32| {
                Vec4::select(texels[texel].cmple(nearness), Vec4::splat(weight), Vec4::ZERO)
            };
            let pair = |first: usize| lit(first, 1.0 - right) + lit(first + 1, right);
            *light = (pair(0) * (1.0 - down) + pair(width) * down).element_sum() / 4.0;
        }
        light.into()
    }
}
