//! The geoms that are drawn, with their meshes and textures made once for all pictures.

use std::collections::HashMap;
use std::sync::Arc;

use glam::{Affine3A, Vec3, Vec3A};

use super::mesh::Mesh;
use super::texture::Texture;
use super::view::View;
use crate::mujoco::{Model, Shape, Simulation, Visual};

pub struct Part {
    pub visual: Visual,
    pub mesh: Arc<Mesh>,
    pub texture: Option<Arc<Texture>>,
    /// These are the corners of a box around it, in its own frame.
    pub bounds: [Vec3; 8],
    /// Triangles are numbered through all parts, which is left to their renderer.
    pub first_triangle: u32,
}

pub struct Posed<'a> {
    pub part: &'a Part,
    /// This maps the part's frame to the camera's.
    pub pose: Affine3A,
}

impl Part {
    pub fn all(model: &Model, groups: &[u8]) -> Vec<Self> {
        let mut meshes = HashMap::new();
        let mut textures = HashMap::new();
        let part = |visual: Visual| {
            let make = || Arc::new(Mesh::new(visual.shape, visual.size, model));
            let mesh = match visual.shape {
                Shape::Mesh(id) => meshes.entry(id).or_insert_with(make).clone(),
                _ => make(),
            };
            let texture = visual.material.texture.map(|id| {
                textures.entry(id).or_insert_with(|| Arc::new(Texture::new(model.texture(id)))).clone()
            });
            Self { bounds: mesh.bounds(), visual, mesh, texture, first_triangle: 0 }
        };
        model.visuals(groups).into_iter().filter(|visual| visual.material.rgba.w > 0.0).map(part).collect()
    }

    pub fn is_opaque(&self) -> bool {
        self.visual.material.rgba.w >= 1.0
    }

    pub fn posed(&self, simulation: &Simulation, view: &View) -> Posed<'_> {
        let mut pose = view.from_world * simulation.geom_pose(self.visual.geom);
        pose.matrix3 *= simulation.geom_scale(self.visual.geom);
        Posed { part: self, pose: pose.as_affine3a() }
    }

    /// Maps a texture onto a face's corners as MuJoCo's renderer does: by direction for a cube texture, and
    /// otherwise by the mesh's own coordinates or a projection along z.
    pub fn texture_coordinates(&self, texture: &Texture, face: usize) -> [Vec3A; 3] {
        let Visual { shape, size, material, .. } = self.visual;
        // An infinite plane's texture repeats by the metre.
        let size = Vec3::select(size.cmpgt(Vec3::ZERO), size, Vec3::ONE);
        let uniform = if material.texuniform { size } else { Vec3::ONE };
        let corners = self.mesh.corners(face);
        if texture.is_cube {
            // MuJoCo draws the other shapes as unit ones, stretched.
            let is_to_scale = matches!(shape, Shape::Plane | Shape::Mesh(_) | Shape::HeightField(_));
            let scale = if is_to_scale { uniform } else { uniform / size };
            corners.map(|corner| (corner * scale).into())
        } else if let Some(uvs) = self.mesh.uvs.get(face) {
            uvs.map(|uv| uv.extend(0.0).into())
        } else {
            let scale = material.texrepeat.extend(0.0) * Vec3::new(0.5, -0.5, 0.0) * uniform / size;
            corners.map(|corner| (corner * scale - 0.5).into())
        }
    }
}
