//! Every shape as triangles.

use std::collections::HashMap;
use std::f32::consts::{FRAC_PI_2, TAU};

use glam::{Vec2, Vec3};

use crate::mujoco::{HeightField, MeshAsset, Model, Shape, box_corners};

/// An infinite plane reaches this many metres each way. More would cost precision near the camera.
const INFINITE: f32 = 1000.0;

/// A mesh is in its geom's frame. Seen from outside, a face's corners run anticlockwise.
#[derive(Default)]
pub struct Mesh {
    pub positions: Vec<Vec3>,
    pub faces: Vec<[u32; 3]>,
    /// Each corner of each face has a normal, and texture coordinates unless `uvs` is empty.
    pub normals: Vec<[Vec3; 3]>,
    pub uvs: Vec<[Vec2; 3]>,
}

impl Mesh {
    pub fn new(shape: Shape, size: Vec3, model: &Model) -> Self {
        // Corners show only on what is large in the scene.
        let sides = if f64::from(size.x.max(size.y)) > model.extent() / 60.0 { 48 } else { 24 };
        let mut mesh = Self::default();
        match shape {
            Shape::Plane => {
                let half = Vec3::select(size.cmpgt(Vec3::ZERO), size, Vec3::splat(INFINITE));
                mesh.add_rectangle(Vec3::ZERO, half.x * Vec3::X, half.y * Vec3::Y);
            }
            Shape::Ellipsoid => mesh.add_rounded(size, 0.0, sides),
            Shape::Capsule => mesh.add_rounded(Vec3::splat(size.x), size.z, sides),
            Shape::Cylinder => mesh.add_cylinder(size, sides),
            Shape::Box => mesh.add_box(size),
            Shape::Mesh(id) => return Self::from_asset(model.mesh(id)),
            Shape::HeightField(id) => mesh.add_terrain(model.height_field(id)),
        }
        mesh
    }

    #[inline]
    pub fn corners(&self, face: usize) -> [Vec3; 3] {
        let [a, b, c] = self.faces[face];
        [self.positions[a as usize], self.positions[b as usize], self.positions[c as usize]]
    }

    /// Returns the corners of its bounding box.
    pub fn bounds(&self) -> [Vec3; 8] {
        let (low, high) = extremes(self.positions.iter().copied());
        box_corners(low.into(), high.into()).map(|corner| corner.as_vec3())
    }

    /// Merges the vertices in each cube of side `cell`, and drops the faces that vanish. The others keep their
    /// normals, and so their shading.
    pub fn clustered(&self, cell: f32) -> Self {
        let mut mesh = Self::default();
        let mut cells = HashMap::new();
        let merge = |&position: &Vec3| {
            *cells.entry((position / cell).floor().as_ivec3()).or_insert_with(|| {
                mesh.positions.push(position);
                mesh.positions.len() as u32 - 1
            })
        };
        let merged = Vec::from_iter(self.positions.iter().map(merge));
        for (index, face) in self.faces.iter().enumerate() {
            let [a, b, c] = face.map(|corner| merged[corner as usize]);
            if a != b && b != c && c != a {
                mesh.faces.push([a, b, c]);
                mesh.normals.push(self.normals[index]);
                mesh.uvs.extend(self.uvs.get(index));
            }
        }
        mesh
    }

    fn from_asset(asset: MeshAsset) -> Self {
        let mut mesh =
            Self { positions: asset.positions.to_vec(), faces: asset.faces.to_vec(), ..Self::default() };
        for (face, normals) in asset.face_normals.iter().enumerate() {
            let [a, b, c] = mesh.corners(face);
            let flat = (b - a).cross(c - a).normalize_or(Vec3::Z);
            // As in MuJoCo, a normal far from its face's marks a sharp edge.
            let normals = normals.map(|index| asset.normals[index as usize]);
            mesh.normals.push(normals.map(|normal| if normal.dot(flat) > 0.8 { normal } else { flat }));
        }
        if !asset.uvs.is_empty() {
            let uv = |index: u32| asset.uvs.get(index as usize).copied().unwrap_or_default();
            mesh.uvs = asset.face_uvs.iter().map(|face| face.map(uv)).collect();
        }
        mesh
    }

    fn add_box(&mut self, size: Vec3) {
        for axis in 0..3 {
            let [out, across, up] = [0, 1, 2].map(|turn| Vec3::AXES[(axis + turn) % 3] * size);
            self.add_rectangle(out, across, up);
            self.add_rectangle(-out, up, across);
        }
    }

    /// Adds an ellipsoid whose halves are each moved along z by `half_length`.
    fn add_rounded(&mut self, radii: Vec3, half_length: f32, sides: usize) {
        let quarter = sides / 4;
        self.add_grid(sides + 1, 2 * quarter + 2, |column, row| {
            // The equator has two rows, one for each half.
            let (ring, shift) = if row <= quarter { (row, -half_length) } else { (row - 1, half_length) };
            let latitude = Vec2::from_angle(FRAC_PI_2 * (ring as f32 / quarter as f32 - 1.0));
            let unit = (around(column, sides) * latitude.x.max(0.0)).extend(latitude.y);
            (unit * radii + shift * Vec3::Z, (unit / radii).normalize())
        });
    }

    fn add_cylinder(&mut self, size: Vec3, sides: usize) {
        // The bottom, the wall and the top each lie between two rings of (radius, height).
        let profile = [(0.0, -1.0), (1.0, -1.0), (1.0, 1.0), (0.0, 1.0)];
        for (rings, end) in profile.windows(2).zip([Some(-Vec3::Z), None, Some(Vec3::Z)]) {
            self.add_grid(sides + 1, 2, |column, row| {
                let out = around(column, sides);
                let (radius, height) = rings[row];
                ((out * radius).extend(height) * size, end.unwrap_or(out.extend(0.0)))
            });
        }
    }

    fn add_terrain(&mut self, HeightField { size, columns, heights }: HeightField) {
        let rows = heights.len() / columns;
        let right = columns - 1;
        let back = rows - 1;
        let top = |column: usize, row: usize| {
            let along = |index: usize, last: usize| 2.0 * index as f32 / last.max(1) as f32 - 1.0;
            let height = heights[row * columns + column];
            Vec3::new(along(column, right), along(row, back), height) * size.truncate()
        };
        self.add_grid(columns, rows, |column, row| {
            let along_x = top(right.min(column + 1), row) - top(column.saturating_sub(1), row);
            let along_y = top(column, back.min(row + 1)) - top(column, row.saturating_sub(1));
            (top(column, row), along_x.cross(along_y).normalize_or(Vec3::Z))
        });
        let base = -size.w;
        let mut add_wall = |length, normal, rim: &dyn Fn(usize) -> Vec3| {
            self.add_grid(length, 2, |i, row| (if row == 0 { rim(i).with_z(base) } else { rim(i) }, normal));
        };
        add_wall(columns, -Vec3::Y, &|i| top(i, 0));
        add_wall(rows, Vec3::X, &|i| top(right, i));
        add_wall(columns, Vec3::Y, &|i| top(right - i, back));
        add_wall(rows, -Vec3::X, &|i| top(0, back - i));
        self.add_rectangle(base * Vec3::Z, size.y * Vec3::Y, size.x * Vec3::X);
    }

    /// `across` and `up` reach from the centre to the edges.
    fn add_rectangle(&mut self, centre: Vec3, across: Vec3, up: Vec3) {
        let normal = across.cross(up).normalize();
        let sign = [-1.0, 1.0];
        self.add_grid(2, 2, |column, row| (centre + sign[column] * across + sign[row] * up, normal));
    }

    /// `vertex` gives a position and a normal. Seen from outside, columns run right and rows up.
    fn add_grid(&mut self, columns: usize, rows: usize, vertex: impl Fn(usize, usize) -> (Vec3, Vec3)) {
        let (positions, normals): (Vec<_>, Vec<_>) =
            (0..columns * rows).map(|i| vertex(i % columns, i / columns)).unzip();
        for low in (0..columns * (rows - 1)).filter(|i| (i + 1) % columns != 0) {
            let high = low + columns;
            for face in [[low, low + 1, high + 1], [low, high + 1, high]] {
                let [a, b, c] = face.map(|i| positions[i]);
                if a != b && b != c && c != a {
                    self.faces.push(face.map(|i| (self.positions.len() + i) as u32));
                    self.normals.push(face.map(|i| normals[i]));
                }
            }
        }
        self.positions.extend(positions);
    }
}

/// Returns the lowest and the highest corner of the points' box.
pub fn extremes(points: impl Iterator<Item = Vec3>) -> (Vec3, Vec3) {
    points.fold((Vec3::MAX, Vec3::MIN), |(low, high), point| (low.min(point), high.max(point)))
}

/// Returns a corner of a regular polygon. The last is exactly the first, so that the seam has no gap.
fn around(corner: usize, sides: usize) -> Vec2 {
    Vec2::from_angle(TAU * (corner % sides) as f32 / sides as f32)
}
