//! How a model looks: its geoms' shapes and materials, its assets and its cameras.

use anyhow::{Result, ensure};
use glam::{DVec3, DVec4, Vec2, Vec3, Vec4};

use super::bindings::*;
use super::{Geom, Model, entry, view};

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
    pub positions: &'a [[f32; 3]],
    pub normals: &'a [[f32; 3]],
    /// This is empty if the mesh has no texture coordinates.
    pub uvs: &'a [[f32; 2]],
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
    ($raw:ident.$field:ident[$start:expr, $length:expr; $count:ident]) => {{
        let (start, length) = ($start as usize, $length as usize);
        // SAFETY: mjmodel.h gives this length for the array, which lives as long as the model.
        unsafe { &view($raw.$field.cast(), $raw.$count as usize)[start..][..length] }
    }};
}

impl Model {
    /// Returns the geoms of each group that has a 1 in `groups`.
    pub fn visuals(&self, groups: [u8; 6]) -> Vec<Visual> {
        let raw = self.raw();
        let is_shown =
            |&id: &usize| groups[entry!(raw.geom_group[id < ngeom]: i32).clamp(0, 5) as usize] != 0;
        (0..raw.ngeom as usize).filter(is_shown).filter_map(|id| self.visual(id)).collect()
    }

    #[allow(non_upper_case_globals)]
    fn visual(&self, id: usize) -> Option<Visual> {
        let raw = self.raw();
        let size = DVec3::from(entry!(raw.geom_size[id < ngeom]: [f64; 3])).as_vec3();
        let asset = usize::try_from(entry!(raw.geom_dataid[id < ngeom]: i32)).ok();
        let (shape, size) = match entry!(raw.geom_type[id < ngeom]: mjtGeom) {
            mjGEOM_PLANE => (Shape::Plane, size.max(Vec3::ZERO)),
            mjGEOM_SPHERE => (Shape::Ellipsoid, Vec3::splat(size.x)),
            mjGEOM_ELLIPSOID => (Shape::Ellipsoid, size),
            mjGEOM_CAPSULE => (Shape::Capsule, Vec3::new(size.x, size.x, size.y)),
            mjGEOM_CYLINDER => (Shape::Cylinder, Vec3::new(size.x, size.x, size.y)),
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
        let raw = self.raw();
        let own = Vec4::from(entry!(raw.geom_rgba[geom < ngeom]: [f32; 4]));
        let Ok(id) = usize::try_from(entry!(raw.geom_matid[geom < ngeom]: i32)) else {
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
        let textures = entry!(raw.mat_texid[id < nmat]: [i32; mjNTEXROLE as usize]);
        Material {
            rgba: if own == UNSET { entry!(raw.mat_rgba[id < nmat]: [f32; 4]).into() } else { own },
            emission: entry!(raw.mat_emission[id < nmat]: f32),
            specular: entry!(raw.mat_specular[id < nmat]: f32),
            shininess: entry!(raw.mat_shininess[id < nmat]: f32),
            texture: textures[mjTEXROLE_RGB as usize].try_into().ok(),
            texrepeat: entry!(raw.mat_texrepeat[id < nmat]: [f32; 2]).into(),
            texuniform: entry!(raw.mat_texuniform[id < nmat]: bool),
        }
    }

    pub fn mesh(&self, id: usize) -> MeshAsset<'_> {
        let raw = self.raw();
        // SAFETY: each array that it is given has one entry for each mesh.
        let of = |array: *mut i32| unsafe { view(array, raw.nmesh as usize)[id] };
        let first = of(raw.mesh_faceadr);
        let faces = of(raw.mesh_facenum);
        MeshAsset {
            positions: run!(raw.mesh_vert[of(raw.mesh_vertadr), of(raw.mesh_vertnum); nmeshvert]),
            normals: run!(raw.mesh_normal[of(raw.mesh_normaladr), of(raw.mesh_normalnum); nmeshnormal]),
            uvs: match of(raw.mesh_texcoordadr) {
                ..0 => &[],
                start => run!(raw.mesh_texcoord[start, of(raw.mesh_texcoordnum); nmeshtexcoord]),
            },
            faces: run!(raw.mesh_face[first, faces; nmeshface]),
            face_normals: run!(raw.mesh_facenormal[first, faces; nmeshface]),
            face_uvs: run!(raw.mesh_facetexcoord[first, faces; nmeshface]),
        }
    }

    pub fn height_field(&self, id: usize) -> HeightField<'_> {
        let raw = self.raw();
        let rows = entry!(raw.hfield_nrow[id < nhfield]: i32) as usize;
        let columns = entry!(raw.hfield_ncol[id < nhfield]: i32) as usize;
        let start = entry!(raw.hfield_adr[id < nhfield]: i32);
        HeightField {
            size: DVec4::from(entry!(raw.hfield_size[id < nhfield]: [f64; 4])).as_vec4(),
            columns,
            heights: run!(raw.hfield_data[start, rows * columns; nhfielddata]),
        }
    }

    pub fn texture(&self, id: usize) -> TextureAsset<'_> {
        let raw = self.raw();
        let width = entry!(raw.tex_width[id < ntex]: i32) as usize;
        let height = entry!(raw.tex_height[id < ntex]: i32) as usize;
        let channels = entry!(raw.tex_nchannel[id < ntex]: i32) as usize;
        let start = entry!(raw.tex_adr[id < ntex]: mjtSize);
        TextureAsset {
            is_cube: entry!(raw.tex_type[id < ntex]: mjtTexture) != mjTEXTURE_2D,
            width,
            channels,
            bytes: run!(raw.tex_data[start, width * height * channels; ntexdata]),
        }
    }

    pub fn camera(&self, name: &str) -> Result<ModelCamera> {
        let raw = self.raw();
        let id = self.find(mjOBJ_CAMERA, raw.ncam, "camera", name)?;
        ensure!(
            entry!(raw.cam_projection[id < ncam]: mjtProjection) == mjPROJ_PERSPECTIVE,
            "the camera `{name}` is orthographic. Choose one with perspective"
        );
        let sensor = Vec2::from(entry!(raw.cam_sensorsize[id < ncam]: [f32; 2]));
        if sensor.y == 0.0 {
            let angle = entry!(raw.cam_fovy[id < ncam]: f64).to_radians();
            return Ok(ModelCamera { id, lens: Lens::FieldOfView(angle) });
        }
        // The compiler has turned `focalpixel` and `principalpixel` into lengths.
        let [focal, principal] = entry!(raw.cam_intrinsic[id < ncam]: [[f32; 2]; 2]).map(Vec2::from);
        ensure!(
            focal.min_element() > 0.0 && sensor.min_element() > 0.0,
            "the camera `{name}` has a `sensorsize` and no focal length. Give it `focal` or `focalpixel`"
        );
        // As in MuJoCo's frustum, a positive principal point moves the axis to the left and up.
        let lens = Lens::Sensor { focal_length: focal / sensor, centre: 0.5 - principal / sensor };
        Ok(ModelCamera { id, lens })
    }
}
