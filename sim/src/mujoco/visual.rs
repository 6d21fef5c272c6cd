//! How a model looks: its geoms' shapes and materials, its assets and its cameras.

use anyhow::{Result, ensure};
use glam::{DVec3, DVec4, Vec2, Vec3, Vec3Swizzles, Vec4};

use super::arrays::{entry, view};
use super::bindings::*;
use super::{Geom, Model};

pub struct Visual {
    pub geom: Geom,
    pub shape: Shape,
    /// These are half extents, without a capsule's caps. An infinite plane has 0.
    pub size: Vec3,
    pub material: Material,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Plane,
    /// A sphere is an ellipsoid too.
    Ellipsoid,
    Capsule,
    Cylinder,
    Box,
    /// These two hold the asset's id.
    Mesh(usize),
    HeightField(usize),
}

/// The fields mean what MJCF's attributes of `<material>` do.
#[derive(Clone, Copy)]
pub struct Material {
    pub rgba: Vec4,
    pub emission: f32,
    pub specular: f32,
    pub shininess: f32,
    pub texture: Option<usize>,
    pub texrepeat: Vec2,
    pub texuniform: bool,
}

/// A face has separate indices into the positions, the normals and the texture coordinates.
pub struct MeshAsset<'a> {
    pub positions: &'a [Vec3],
    pub normals: &'a [Vec3],
    /// This is empty if the mesh has no texture coordinates.
    pub uvs: &'a [Vec2],
    pub faces: &'a [[u32; 3]],
    pub face_normals: &'a [[u32; 3]],
    pub face_uvs: &'a [[u32; 3]],
}

pub struct HeightField<'a> {
    /// This holds half its extent along x and y, its greatest height, and the depth of its base.
    pub size: Vec4,
    pub columns: usize,
    /// Heights run from 0 to 1, row by row from -y.
    pub heights: &'a [f32],
}

pub struct TextureAsset<'a> {
    /// A cube has one square for all its faces, or six, one under another.
    pub is_cube: bool,
    pub width: usize,
    pub channels: usize,
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy)]
pub struct ModelCamera {
    pub(super) id: usize,
    pub lens: Lens,
}

#[derive(Clone, Copy)]
pub enum Lens {
    /// The angle is vertical, in radians. Pixels are square, and the axis meets the middle of the picture.
    FieldOfView(f64),
    /// The sensor fills the picture, whatever their shapes. Both vectors are in its width and its height, and
    /// the axis meets it at `centre` from the top left.
    Sensor { focal_length: Vec2, centre: Vec2 },
}

/// Views one asset's `$length` items, from `$start`, in an array that holds `$count` for all assets.
macro_rules! run {
    ($model:ident.$field:ident[$start:expr, $length:expr; $count:ident]) => {
        // SAFETY: mjmodel.h gives this length for the array, which lives as long as the model.
        &unsafe { view($model.raw.$field.cast(), $model.raw.$count) }[$start as usize..][..$length as usize]
    };
}

impl Model {
    /// Returns the geoms of these groups.
    pub fn visuals(&self, groups: &[u8]) -> Vec<Visual> {
        let is_shown =
            |&id: &usize| groups.contains(&(entry!(self.geom_group[id < ngeom]).clamp(0, 5) as u8));
        (0..self.raw.ngeom as usize).filter(is_shown).filter_map(|id| self.visual(id)).collect()
    }

    fn visual(&self, id: usize) -> Option<Visual> {
        let size = entry!(self.geom_size[id < ngeom]: DVec3).as_vec3();
        let asset = usize::try_from(entry!(self.geom_dataid[id < ngeom])).ok();
        let (shape, size) = match entry!(self.geom_type[id < ngeom]: mjtGeom) {
            mjGEOM_PLANE => (Shape::Plane, size.max(Vec3::ZERO)),
            mjGEOM_SPHERE => (Shape::Ellipsoid, size.xxx()),
            mjGEOM_ELLIPSOID => (Shape::Ellipsoid, size),
            mjGEOM_CAPSULE => (Shape::Capsule, size.xxy()),
            mjGEOM_CYLINDER => (Shape::Cylinder, size.xxy()),
            mjGEOM_BOX => (Shape::Box, size),
            mjGEOM_MESH | mjGEOM_SDF => (Shape::Mesh(asset?), size),
            mjGEOM_HFIELD => (Shape::HeightField(asset?), size),
            _ => return None,
        };
        Some(Visual { geom: Geom(id), shape, size, material: self.material_of(id) })
    }

    /// A geom's own colour, if it is set, replaces its material's.
    fn material_of(&self, geom: usize) -> Material {
        const UNSET: Vec4 = Vec4::new(0.5, 0.5, 0.5, 1.0);
        let own = Vec4::from(entry!(self.geom_rgba[geom < ngeom]: [f32; 4]));
        let Ok(id) = usize::try_from(entry!(self.geom_matid[geom < ngeom])) else {
            return Material {
                rgba: own,
                emission: 0.0,
                specular: 0.5,
                shininess: 0.5,
                texture: None,
                texrepeat: Vec2::ONE,
                texuniform: false,
            };
        };
        let textures = entry!(self.mat_texid[id < nmat]: [i32; mjNTEXROLE as usize]);
        Material {
            rgba: if own == UNSET { entry!(self.mat_rgba[id < nmat]: [f32; 4]).into() } else { own },
            emission: entry!(self.mat_emission[id < nmat]),
            specular: entry!(self.mat_specular[id < nmat]),
            shininess: entry!(self.mat_shininess[id < nmat]),
            texture: textures[mjTEXROLE_RGB as usize].try_into().ok(),
            texrepeat: entry!(self.mat_texrepeat[id < nmat]: Vec2),
            texuniform: entry!(self.mat_texuniform[id < nmat]),
        }
    }

    pub fn mesh(&self, id: usize) -> MeshAsset<'_> {
        // SAFETY: each array that it is given has one entry for each mesh.
        let of = |array: *mut i32| unsafe { view(array, self.raw.nmesh)[id] };
        let first = of(self.raw.mesh_faceadr);
        let faces = of(self.raw.mesh_facenum);
        MeshAsset {
            positions: run!(self.mesh_vert[of(self.raw.mesh_vertadr), of(self.raw.mesh_vertnum); nmeshvert]),
            normals: run!(self.mesh_normal[of(self.raw.mesh_normaladr), of(self.raw.mesh_normalnum); nmeshnormal]),
            uvs: match of(self.raw.mesh_texcoordadr) {
                ..0 => &[],
                start => run!(self.mesh_texcoord[start, of(self.raw.mesh_texcoordnum); nmeshtexcoord]),
            },
            faces: run!(self.mesh_face[first, faces; nmeshface]),
            face_normals: run!(self.mesh_facenormal[first, faces; nmeshface]),
            face_uvs: run!(self.mesh_facetexcoord[first, faces; nmeshface]),
        }
    }

    pub fn height_field(&self, id: usize) -> HeightField<'_> {
        let rows = entry!(self.hfield_nrow[id < nhfield]) as usize;
        let columns = entry!(self.hfield_ncol[id < nhfield]) as usize;
        let start = entry!(self.hfield_adr[id < nhfield]);
        HeightField {
            size: entry!(self.hfield_size[id < nhfield]: DVec4).as_vec4(),
            columns,
            heights: run!(self.hfield_data[start, rows * columns; nhfielddata]),
        }
    }

    pub fn texture(&self, id: usize) -> TextureAsset<'_> {
        let width = entry!(self.tex_width[id < ntex]) as usize;
        let height = entry!(self.tex_height[id < ntex]) as usize;
        let channels = entry!(self.tex_nchannel[id < ntex]) as usize;
        let start = entry!(self.tex_adr[id < ntex]);
        TextureAsset {
            is_cube: entry!(self.tex_type[id < ntex]: mjtTexture) != mjTEXTURE_2D,
            width,
            channels,
            bytes: run!(self.tex_data[start, width * height * channels; ntexdata]),
        }
    }

    pub fn camera(&self, name: &str) -> Result<ModelCamera> {
        let id = self.find(mjOBJ_CAMERA, "camera", name)?;
        ensure!(
            entry!(self.cam_projection[id < ncam]: mjtProjection) == mjPROJ_PERSPECTIVE,
            "the camera `{name}` is orthographic. Choose one with perspective"
        );
        let sensor = entry!(self.cam_sensorsize[id < ncam]: Vec2);
        if sensor.y == 0.0 {
            let angle = entry!(self.cam_fovy[id < ncam]).to_radians();
            return Ok(ModelCamera { id, lens: Lens::FieldOfView(angle) });
        }
        // The compiler has turned `focalpixel` and `principalpixel` into lengths.
        let [focal, principal] = entry!(self.cam_intrinsic[id < ncam]: [Vec2; 2]);
        ensure!(
            focal.min_element() > 0.0 && sensor.min_element() > 0.0,
            "the camera `{name}` has a `sensorsize` and no focal length. Give it `focal` or `focalpixel`"
        );
        // As in MuJoCo's frustum, a positive principal point moves the axis to the left and up.
        let lens = Lens::Sensor { focal_length: focal / sensor, centre: 0.5 - principal / sensor };
        Ok(ModelCamera { id, lens })
    }
}
