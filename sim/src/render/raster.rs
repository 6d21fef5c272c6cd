//! Finds the nearest triangle at each sample.
//!
//! In clip space, x / w and y / w are pixels from the top left corner. z / w is nearness, which is
//! 1 on the near plane and falls toward 0: a float is most precise there, where depth needs it.

use std::ops::Range;

use glam::{DVec4, Mat4, Vec3, Vec3A, Vec4};
use itertools::Itertools;

use super::parts::Part;
use super::simd::rounded;

/// A pixel's four samples lie on a rotated grid, and are worked on as one vector.
pub const SAMPLE_X: Vec4 = Vec4::new(0.375, 0.875, 0.125, 0.625);
pub const SAMPLE_Y: Vec4 = Vec4::new(0.125, 0.375, 0.625, 0.875);
pub const NO_TRIANGLE: u32 = u32::MAX;
/// A triangle is clipped only if it reaches this many pixels out, where floats get too coarse.
const GUARD_BAND: f32 = 16384.0;
/// These are the near plane and the guard band. A point is inside if its product with each is positive.
const CLIP_PLANES: [Vec4; 5] = [
    Vec4::new(0.0, 0.0, -1.0, 1.0),
    Vec4::new(1.0, 0.0, 0.0, GUARD_BAND),
    Vec4::new(-1.0, 0.0, 0.0, GUARD_BAND),
    Vec4::new(0.0, 1.0, 0.0, GUARD_BAND),
    Vec4::new(0.0, -1.0, 0.0, GUARD_BAND),
];

/// Holds the depth buffer for some rows of a picture. It keeps only the nearness unless `IDS` is set.
pub struct Raster<const IDS: bool> {
    pub width: usize,
    pub rows: Range<usize>,
    /// Each pixel has four samples, row by row.
    pub nearness: Vec<Vec4>,
    /// Each sample's triangle id is kept as a float's bits, so that the depth test's mask can select it.
    triangles: Vec<Vec4>,
    /// In each of `rows`, these columns hold all that this layer drew.
    pub touched: Vec<Range<usize>>,
    /// This keeps the nearness under this layer.
    kept: Vec<Vec4>,
    /// This buffer is reused for each part's vertices in pixels, each with its outcode.
    vertices: Vec<(Vec3A, u32)>,
}

/// This bit of an outcode marks a vertex beyond [`CLIP_PLANES`].
const NEEDS_CLIPPING: u32 = 1 << 5;

impl<const IDS: bool> Raster<IDS> {
    pub fn new(width: usize, rows: Range<usize>) -> Self {
        let pixels = width * rows.len();
        Self {
            nearness: vec![Vec4::ZERO; pixels],
            triangles: vec![packed(NO_TRIANGLE); if IDS { pixels } else { 0 }],
            touched: vec![width..0; rows.len()],
            kept: Vec::new(),
            vertices: Vec::new(),
            width,
            rows,
        }
    }

    /// Returns the triangle that each sample of a pixel sees in this layer.
    pub fn triangles(&self, pixel: usize) -> [u32; 4] {
        let ids = self.triangles[pixel];
        [ids.x.to_bits(), ids.y.to_bits(), ids.z.to_bits(), ids.w.to_bits()]
    }

    /// Starts a new layer. What the first layer drew can hide it, but later layers cannot.
    pub fn next_layer(&mut self) {
        if self.kept.is_empty() {
            self.kept.clone_from(&self.nearness);
        }
        for (row, columns) in self.touched.iter().enumerate().filter(|(_, columns)| !columns.is_empty()) {
            let span = row * self.width + columns.start..row * self.width + columns.end;
            self.nearness[span.clone()].copy_from_slice(&self.kept[span.clone()]);
            self.triangles[span].fill(packed(NO_TRIANGLE));
        }
        self.touched.fill(self.width..0);
    }

    /// Draws the faces that are seen from outside, as MuJoCo does.
    pub fn draw(&mut self, part: &Part, to_clip: Mat4) {
        let clip = |position: Vec3| to_clip * position.extend(1.0);
        let is_hidden = |shared_outcode: u32| shared_outcode & !NEEDS_CLIPPING != 0;
        if is_hidden(part.bounds.iter().fold(!0, |shared, &corner| shared & self.outcode(clip(corner)))) {
            return;
        }
        let mut vertices = std::mem::take(&mut self.vertices);
        vertices.clear();
        vertices.extend(part.mesh.positions.iter().map(|&position| {
            let point = clip(position);
            (Vec3A::from_vec4(point / point.w), self.outcode(point))
        }));
        for (index, face) in part.mesh.faces.iter().enumerate() {
            let [a, b, c] =
                [vertices[face[0] as usize], vertices[face[1] as usize], vertices[face[2] as usize]];
            let id = part.first_triangle + index as u32;
            if is_hidden(a.1 & b.1 & c.1) {
                continue;
            } else if (a.1 | b.1 | c.1) & NEEDS_CLIPPING == 0 {
                self.fill(a.0, b.0, c.0, id);
            } else {
                let polygon = clipped(part.mesh.corners(index).map(clip));
                (2..polygon.len()).for_each(|i| self.fill(polygon[0], polygon[i - 1], polygon[i], id));
            }
        }
        self.vertices = vertices;
    }

    /// Sets a bit for each of the four sides and the near plane that the point is beyond.
    #[inline]
    fn outcode(&self, point: Vec4) -> u32 {
        let [x, y, z, w] = point.to_array();
        let sides = Vec4::new(0.0, self.rows.start as f32, -(self.width as f32), -(self.rows.end as f32));
        let is_behind = z > w;
        let needs_clipping = is_behind || x.abs().max(y.abs()) > GUARD_BAND * w;
        Vec4::new(x, y, -x, -y).cmplt(sides * w).bitmask()
            | (u32::from(is_behind) << 4)
            | (u32::from(needs_clipping) * NEEDS_CLIPPING)
    }

    /// Two triangles work out the edge that they share in the same way, so no sample falls between.
    #[inline(always)]
    fn fill(&mut self, a: Vec3A, b: Vec3A, c: Vec3A, id: u32) {
        let normal = (b - a).cross(c - a);
        // Samples lie a quarter of a pixel apart along each axis, and many triangles fit between.
        // Floats near 3 million are a quarter apart, so adding that rounds to the gap between two.
        let gap = |corner: Vec3A| corner + 3e6;
        let is_between = gap(a.min(b).min(c) - 1e-3).cmpeq(gap(a.max(b).max(c) + 1e-3));
        if (normal.z >= 0.0) | (is_between.bitmask() & 0b11 != 0) {
            return;
        }
        let ordered = |p: Vec3A, q: Vec3A| {
            let is_kept = Vec3A::splat(p.y).cmple(Vec3A::splat(q.y));
            (Vec3A::select(is_kept, p, q), Vec3A::select(is_kept, q, p))
        };
        let (upper, lower) = ordered(a, b);
        let (middle, bottom) = ordered(lower, c);
        let (top, middle) = ordered(upper, middle);
        let slope = |from: Vec3A, to: Vec3A| (to.x - from.x) / (to.y - from.y);
        let long = slope(top, bottom);
        let first = slope(top, middle);
        let second = slope(middle, bottom);
        let gradient = normal / -normal.z;
        let id = packed(id);
        for row in reached(top.y, bottom.y, &self.rows) {
            let y = SAMPLE_Y + row as i32 as f32;
            let one = top.x + long * (y - top.y);
            let is_low = y.cmpgt(Vec4::splat(middle.y));
            let other = Vec4::select(is_low, middle.x + second * (y - middle.y), top.x + first * (y - top.y));
            let is_crossed = y.cmpgt(Vec4::splat(top.y)) & y.cmple(Vec4::splat(bottom.y));
            let left = Vec4::select(is_crossed, one.min(other), Vec4::splat(GUARD_BAND));
            let right = Vec4::select(is_crossed, one.max(other), Vec4::ZERO);
            let columns = reached(left.min_element(), right.max_element(), &(0..self.width));
            if columns.is_empty() {
                continue;
            }
            let row = row - self.rows.start;
            let span = row * self.width + columns.start..row * self.width + columns.end;
            let mut x = SAMPLE_X + columns.start as i32 as f32;
            let base = top.z + gradient.y * (y - top.y);
            let mut test = |old: &mut Vec4| {
                let new = base + gradient.x * (x - top.x);
                let wins = x.cmpgt(left) & x.cmple(right) & new.cmpgt(*old);
                *old = Vec4::select(wins, new, *old);
                x += 1.0;
                wins
            };
            if IDS {
                let touched = &mut self.touched[row];
                *touched = touched.start.min(columns.start)..touched.end.max(columns.end);
                for (old, triangle) in self.nearness[span.clone()].iter_mut().zip(&mut self.triangles[span]) {
                    *triangle = Vec4::select(test(old), id, *triangle);
                }
            } else {
                self.nearness[span].iter_mut().for_each(|old| _ = test(old));
            }
        }
    }
}

fn packed(id: u32) -> Vec4 {
    Vec4::splat(f32::from_bits(id))
}

/// Returns the rows or columns, among `within`, that may have a sample from `low` to `high`.
#[inline]
fn reached(low: f32, high: f32, within: &Range<usize>) -> Range<usize> {
    // No sample is more than 0.375 from its pixel's centre.
    let whole = |at: f32| rounded(at).max(0) as usize;
    whole(low - 0.38).max(within.start)..whole(high + 0.38).min(within.end)
}

/// Clips a triangle to [`CLIP_PLANES`] by Sutherland and Hodgman's method, and returns it in pixels.
fn clipped(triangle: [Vec4; 3]) -> Vec<Vec3A> {
    let mut polygon = triangle.map(DVec4::from).to_vec();
    for plane in CLIP_PLANES.map(DVec4::from) {
        let mut inside = Vec::with_capacity(polygon.len() + 1);
        for (&from, &to) in polygon.iter().circular_tuple_windows() {
            let before = plane.dot(from);
            let after = plane.dot(to);
            if before >= 0.0 {
                inside.push(from);
            }
            if (before >= 0.0) != (after >= 0.0) {
                // The formula is symmetric, so that the triangle across this edge gets the same point.
                inside.push((to * before - from * after) / (before - after));
            }
        }
        polygon = inside;
    }
    polygon.iter().map(|point| (point.truncate() / point.w).as_vec3a()).collect()
}
