//! Turns the triangles that samples see into the colours of pixels.

use glam::{BVec4A, Mat3A, Vec2, Vec3, Vec3A, Vec4};

use super::parts::{Part, Posed};
use super::raster::{NO_TRIANGLE, Raster, SAMPLE_X, SAMPLE_Y};
use super::shadow::ShadowMap;
use super::simd::Vec3x4;
use super::texture::Texture;
use super::view::{HAZE_DEPTH, View};
use crate::mujoco::Material;

pub const SKY: Vec3A = Vec3A::new(0.96, 0.97, 0.985);
/// Two faces of a part count as one smooth surface if their normals' cosine is above this.
const SMOOTH: f32 = 0.97;

/// All of its vectors are in the camera's frame.
pub struct Shader<'a> {
    pub posed: &'a [Posed<'a>],
    pub shadows: ShadowMap,
    pub view: &'a View,
    pub up: Vec3A,
}

/// A facet is a triangle ready to be shaded. A ray meets it at `ray * height / normal.dot(ray)`.
struct Facet<'a> {
    id: u32,
    part: &'a Part,
    normal: Vec3A,
    height: f32,
    shadow_bias: Vec3A,
    smooth_normal: Attribute,
    texture: Option<(&'a Texture, Attribute)>,
}

/// An attribute is a vector that varies linearly over a triangle.
struct Attribute {
    /// This is its value at the first corner.
    first: Vec3A,
    /// Gives the change from there, for a ray divided by its product with the facet's normal.
    change: Mat3A,
}

/// Holds up to four pixels of one facet, which are shaded together.
#[derive(Default)]
struct Batch {
    count: usize,
    pixels: [usize; 4],
    /// Each is shaded at this point, in pixels from the top left.
    x: [f32; 4],
    y: [f32; 4],
    /// The facet covers this share of each pixel, over this colour.
    coverage: [f32; 4],
    behind: [Vec3A; 4],
}

impl Batch {
    #[inline]
    fn push(&mut self, pixel: usize, point: Vec2, coverage: f32, behind: Vec3A) {
        let lane = self.count;
        self.pixels[lane] = pixel;
        self.x[lane] = point.x;
        self.y[lane] = point.y;
        self.coverage[lane] = coverage;
        self.behind[lane] = behind;
        self.count += 1;
    }
}

impl<'a> Shader<'a> {
    /// Lays the raster's latest layer over `colours`. As in multisampling, a triangle is shaded
    /// once in a pixel, and counts for as many samples as it covers.
    pub fn blend(&self, raster: &Raster<true>, colours: &mut [Vec3A]) {
        let mut latest = None::<Facet>;
        let mut batch = Batch::default();
        for (row, columns) in raster.touched.iter().enumerate() {
            for column in columns.clone() {
                let pixel = row * raster.width + column;
                let ids = raster.triangles(pixel);
                let behind = colours[pixel];
                let corner = Vec2::new(column as i32 as f32, (raster.rows.start + row) as i32 as f32);
                // Most pixels lie wholly on the same facet as the one before.
                if let Some(facet) = latest.as_ref().filter(|facet| ids == [facet.id; 4]) {
                    batch.push(pixel, corner + 0.5, 1.0, behind);
                    if batch.count == 4 {
                        self.flush(facet, &mut batch, colours);
                    }
                    continue;
                }
                let mut waiting = !samples_of(&ids, NO_TRIANGLE) & 0b1111;
                while waiting != 0 {
                    // The latest facet goes first, since it is ready.
                    let ready = latest.as_ref().map_or(0, |facet| samples_of(&ids, facet.id)) & waiting;
                    let (facet, own) = match &mut latest {
                        Some(facet) if ready != 0 => (&*facet, ready),
                        stale => {
                            stale.iter().for_each(|facet| self.flush(facet, &mut batch, colours));
                            let id = ids[waiting.trailing_zeros() as usize];
                            (&*stale.insert(self.facet(id)), samples_of(&ids, id))
                        }
                    };
                    let covered = own | facet.smooth_with(&ids, waiting & !own);
                    waiting &= !covered;
                    batch.push(pixel, corner + centroid(own), covered.count_ones() as f32 / 4.0, behind);
                    if batch.count == 4 {
                        self.flush(facet, &mut batch, colours);
                    }
                }
            }
            // A batch has one mip level, so its pixels must be close together.
            latest.iter().for_each(|facet| self.flush(facet, &mut batch, colours));
        }
    }

    fn flush(&self, facet: &Facet, batch: &mut Batch, colours: &mut [Vec3A]) {
        let count = std::mem::take(&mut batch.count);
        if count > 0 {
            let shaded = self.shade(facet, self.view.rays(batch.x.into(), batch.y.into()), count);
            let alpha = facet.part.visual.material.rgba.w.min(1.0);
            for lane in 0..count {
                colours[batch.pixels[lane]] +=
                    (shaded.lane(lane) - batch.behind[lane]) * alpha * batch.coverage[lane];
            }
        }
    }

    fn facet(&self, id: u32) -> Facet<'a> {
        let Posed { part, pose } =
            self.posed[self.posed.partition_point(|at| at.part.first_triangle <= id) - 1];
        let face = (id - part.first_triangle) as usize;
        let turned = |vector: Vec3| pose.matrix3 * Vec3A::from(vector);
        let normals = &part.mesh.normals[face];
        let [a, b, c] = part.mesh.corners(face);
        let corner = pose.transform_point3a(a.into());
        let to_b = turned(b - a);
        let to_c = turned(c - a);
        let area = to_b.cross(to_c);
        let scale = area.length().max(f32::MIN_POSITIVE).recip();
        let normal = area * scale;
        // These give the barycentric weights of `b` and `c`, as in Möller and Trumbore's test.
        let weight_b = to_c.cross(corner) * scale;
        let weight_c = corner.cross(to_b) * scale;
        let attribute = |[first, b, c]: [Vec3A; 3]| {
            let along = |axis: usize| (b - first) * weight_b[axis] + (c - first) * weight_c[axis];
            Attribute { first, change: Mat3A::from_cols(along(0), along(1), along(2)) }
        };
        let mapped = |texture| (texture, attribute(part.texture_coordinates(texture, face)));
        Facet {
            id,
            part,
            normal,
            height: normal.dot(corner),
            shadow_bias: self.shadows.bias(normal),
            smooth_normal: attribute([turned(normals[0]), turned(normals[1]), turned(normals[2])]),
            texture: part.texture.as_deref().map(mapped),
        }
    }

    /// Returns the colours where the first `count` rays meet the facet.
    fn shade(&self, facet: &Facet, rays: Vec3x4, count: usize) -> Vec3x4 {
        // A facet that is seen edge on must not give an infinity.
        let scale = rays.dot(facet.normal).min(Vec4::splat(-1e-3)).recip();
        let scaled = rays * scale;
        let length = rays.length();
        let haze = (facet.height * scale * length - self.view.clear) / HAZE_DEPTH;
        if haze.cmpge(Vec4::ONE).all() {
            return SKY.into();
        }
        let Material { rgba, emission, specular, shininess, .. } = facet.part.visual.material;
        let mut albedo = [Vec3A::from_vec4(rgba); 4];
        if let Some((texture, Attribute { first, change })) = &facet.texture {
            let offsets = scaled.turned(change);
            let step = |axis: usize| (change.col(axis) - offsets.lane(0) * facet.normal[axis]) * scale.x;
            let detail = texture.detail(*first + offsets.lane(0), [step(0), step(1)]);
            for (lane, albedo) in albedo.iter_mut().enumerate().take(count) {
                *albedo *= texture.sample(*first + offsets.lane(lane), detail);
            }
        }

        let normal = (scaled.turned(&facet.smooth_normal.change) + facet.smooth_normal.first).normalize();
        let to_eye = rays * -length.recip();
        let to_light = self.shadows.to_light;
        let facing = normal.dot(to_light);
        let lit = self.shadows.light_at(scaled * Vec4::splat(facet.height) + facet.shadow_bias, count);
        let lit = Vec4::select(facing.cmpgt(Vec4::ZERO), lit, Vec4::ZERO);
        let ambient = 0.52 + 0.16 * normal.dot(self.up) + 0.18 * normal.dot(to_eye).max(Vec4::ZERO);
        // Its eighth power is close to Blinn and Phong's highlight, and takes three products.
        let cosine = normal.dot((to_eye + to_light).normalize());
        let highlight = (1.0 - 9.0 * shininess * (1.0 - cosine)).max(Vec4::ZERO);
        let highlight = (0..3).fold(highlight, |power, _| power * power);
        // A wide highlight is dimmed, or it would bleach a dull wall.
        let gloss = 0.88 * specular * shininess.min(0.5) * lit * highlight;
        let Vec3x4 { x, y, z } = Vec3x4::from(albedo) * (emission + ambient + 0.36 * facing * lit);
        let haze = haze.max(Vec4::ZERO).min(Vec4::ONE);
        let seen = |channel: Vec4, sky: f32| (channel + gloss).min(Vec4::ONE) * (1.0 - haze) + sky * haze;
        Vec3x4 { x: seen(x, SKY.x), y: seen(y, SKY.y), z: seen(z, SKY.z) }
    }
}

impl Facet<'_> {
    /// Returns those of `samples` that see the same smooth surface, and so can take this facet's colour. A
    /// fine mesh would otherwise be shaded four times in each pixel.
    #[inline]
    fn smooth_with(&self, ids: &[u32; 4], samples: u32) -> u32 {
        if samples == 0 {
            return 0;
        }
        let normals =
            |id: u32| self.part.mesh.normals.get(id.wrapping_sub(self.part.first_triangle) as usize);
        let is_smooth = |&sample: &usize| {
            let pair = normals(ids[sample]).zip(normals(self.id));
            pair.is_some_and(|(other, own)| other[0].dot(own[0]) > SMOOTH)
        };
        (0..4).filter(|sample| samples >> sample & 1 == 1).filter(is_smooth).map(|sample| 1 << sample).sum()
    }
}

/// Sets a bit for each sample that sees this triangle.
#[inline]
fn samples_of(ids: &[u32; 4], id: u32) -> u32 {
    BVec4A::new(ids[0] == id, ids[1] == id, ids[2] == id, ids[3] == id).bitmask()
}

/// Returns the middle of some samples in their pixel. Unlike the pixel's centre, it is on their triangle.
#[inline]
fn centroid(samples: u32) -> Vec2 {
    let weights = Vec4::from(BVec4A::new(samples & 1 > 0, samples & 2 > 0, samples & 4 > 0, samples & 8 > 0));
    let weights = weights / weights.element_sum();
    Vec2::new(SAMPLE_X.dot(weights), SAMPLE_Y.dot(weights))
}
