//! Properties of a model that differ from one simulation to the next, for domain randomisation.
//!
//! Each simulation maps the model's arrays copy-on-write. It owns the few pages that it changes, and the
//! meshes stay shared.

use std::io::Write;
use std::mem::offset_of;
use std::sync::Arc;

use anyhow::{Context, Result};
use glam::DVec3;
use itertools::Itertools;
use memmap2::{MmapMut, MmapOptions};

use super::arrays::{entry, view, view_mut};
use super::bindings::*;
use super::model::{Model, Variation};
use super::{Body, Geom, Point, Property};

/// A contact with a lower `condim` has no friction.
const SLIDING_DIMENSIONS: i32 = 3;

impl Model {
    /// Returns the same model, in which each simulation has its own values of these properties.
    pub fn varying(self: Arc<Self>, varied: &[(Body, Property)]) -> Result<Arc<Self>> {
        if varied.is_empty() {
            return Ok(self);
        }
        let mut usual = Vec::new();
        let mut properties = Vec::new();
        for &(body @ Body(id), property) in varied {
            let first = usual.len();
            match property {
                Property::Pose => {
                    usual.extend(entry!(self.body_pos[id < nbody]: [f64; 3]));
                    usual.extend(entry!(self.body_quat[id < nbody]: [f64; 4]));
                }
                Property::Scale => usual.push(1.0),
                Property::Mass => usual.push(self.mass(body)),
                Property::Friction => {
                    let friction = |&Geom(id): &Geom| entry!(self.geom_friction[id < ngeom]: [f64; 3])[0];
                    usual.push(self.geoms_under(body).first().map_or(1.0, friction));
                }
            }
            properties.push((body, property, first..usual.len()));
        }
        // SAFETY: the buffer holds `nbuffer` bytes.
        let bytes = unsafe { view(self.raw.buffer.cast(), self.raw.nbuffer) };
        let arrays = tempfile::tempfile()
            .and_then(|mut file| file.write_all(bytes).map(|()| file))
            .context("cannot copy the model to randomise it. Set TMPDIR to a folder with room")?;
        let variation = Some(Arc::new(Variation { properties, usual, arrays }));
        Ok(Arc::new(Self { variation, ..Arc::unwrap_or_clone(self) }))
    }
}

/// Holds one simulation's copy of a model.
pub(super) struct OwnModel {
    pub model: Model,
    /// The copy has these values. They are empty until it is first set.
    pub values: Vec<f64>,
    _arrays: MmapMut,
}

impl OwnModel {
    pub fn new(shared: &Model, variation: &Variation) -> Result<Box<Self>> {
        // SAFETY: the file has no name, and is never written again.
        let mut arrays = unsafe { MmapOptions::new().map_copy(&variation.arrays) }?;
        let mut model = shared.clone();
        let first = offset_of!(mjModel, buffer);
        let count = (offset_of!(mjModel, signature) - first) / size_of::<usize>();
        let old = shared.raw.buffer.addr();
        // SAFETY: mjModel has only pointers between those two fields. Each is null or points into the buffer.
        for pointer in
            unsafe { view_mut((&raw mut model.raw).byte_add(first).cast::<*mut u8>(), count as i64) }
        {
            if (old..=old + arrays.len()).contains(&pointer.addr()) {
                *pointer = arrays.as_mut_ptr().wrapping_add(pointer.addr() - old);
            }
        }
        Ok(Box::new(Self { model, values: Vec::new(), _arrays: arrays }))
    }

    /// Writes the values into the copy of the `shared` model. `mj_setConst` must follow, to derive the rest.
    pub fn set(&mut self, shared: &Model, values: &[f64]) {
        let own = &self.model.raw;
        macro_rules! restored {
            ($field:ident[$count:ident]: $item:ty) => {
                // SAFETY: mjmodel.h gives this shape for the array in both, and `self` is borrowed uniquely.
                unsafe {
                    let array = view_mut(own.$field.cast::<$item>(), own.$count);
                    array.copy_from_slice(view(shared.raw.$field.cast(), own.$count));
                    array
                }
            };
        }
        let positions = restored!(body_pos[nbody]: DVec3);
        let turns = restored!(body_quat[nbody]: [f64; 4]);
        let centres = restored!(body_ipos[nbody]: DVec3);
        let masses = restored!(body_mass[nbody]: f64);
        let inertias = restored!(body_inertia[nbody]: DVec3);
        let sizes = restored!(geom_size[ngeom]: DVec3);
        let places = restored!(geom_pos[ngeom]: DVec3);
        let boxes = restored!(geom_aabb[ngeom]: [f64; 6]);
        let radii = restored!(geom_rbound[ngeom]: f64);
        let sites = restored!(site_pos[nsite]: DVec3);
        let anchors = restored!(jnt_pos[njnt]: DVec3);
        let site_sizes = restored!(site_size[nsite]: DVec3);
        // The meshes' bounding volumes are many, so only the bodies' own are touched.
        // SAFETY: as above.
        let volumes = unsafe { view_mut(own.bvh_aabb.cast::<[f64; 6]>(), own.nbvhstatic) };
        let nodes = |id: usize| {
            let first = entry!(shared.body_bvhadr[id < nbody]).max(0) as usize;
            first..first + entry!(shared.body_bvhnum[id < nbody]) as usize
        };
        for node in (0..masses.len()).flat_map(nodes) {
            volumes[node] = entry!(shared.bvh_aabb[node < nbvhstatic]: _);
        }
        for (root, property, slots) in shared.variation.iter().flat_map(|variation| &variation.properties) {
            let given = &values[slots.clone()];
            let is_under = |body: Body| shared.is_under(body, *root);
            let bodies = (1..masses.len()).filter(|&id| is_under(Body(id)));
            match property {
                Property::Pose => {
                    positions[root.0] = DVec3::from_slice(given);
                    turns[root.0].copy_from_slice(&given[3..]);
                }
                Property::Scale => {
                    let scale = given[0];
                    for id in bodies {
                        positions[id] *= if id == root.0 { 1.0 } else { scale };
                        centres[id] *= scale;
                        masses[id] *= scale.powi(3);
                        inertias[id] *= scale.powi(5);
                        volumes[nodes(id)].iter_mut().flatten().for_each(|length| *length *= scale);
                    }
                    for Geom(id) in shared.geoms_under(*root) {
                        sizes[id] *= scale;
                        places[id] *= scale;
                        boxes[id] = boxes[id].map(|length| length * scale);
                        radii[id] *= scale;
                    }
                    for id in (0..sites.len()).filter(|&id| is_under(shared.mount(Point::Site(id)).0)) {
                        sites[id] *= scale;
                        site_sizes[id] *= scale;
                    }
                    for joint in shared.joints_under(*root) {
                        anchors[joint.id] *= scale;
                    }
                }
                Property::Mass => {
                    let factor = given[0] / bodies.clone().map(|id| masses[id]).sum::<f64>();
                    for id in bodies {
                        masses[id] *= factor;
                        inertias[id] *= factor;
                    }
                }
                Property::Friction => {}
            }
        }

        // A geom has the friction of the nearest body above it that draws one.
        let drawn = Vec::from_iter((0..sizes.len()).map(|id| {
            let mut above = shared.lineage(shared.body_of(Geom(id)));
            Some(values[above.find_map(|body| shared.slots(body, Property::Friction))?.start])
        }));
        let frictions = restored!(geom_friction[ngeom]: DVec3);
        let priorities = restored!(geom_priority[ngeom]: i32);
        let dimensions = restored!(geom_condim[ngeom]: i32);
        let highest = priorities.iter().copied().max().unwrap_or(0);
        let levels = drawn.iter().flatten().copied().dedup().collect_vec();
        for (id, &friction) in drawn.iter().enumerate() {
            let Some(friction) = friction else { continue };
            // Geoms of equal priority take the higher of their frictions, which would hide a low draw. So a drawn
            // friction outranks the model's own, and every rougher draw.
            let rougher = levels.iter().filter(|&&level| level > friction).count() as i32;
            priorities[id] = highest.saturating_add(1 + rougher);
            frictions[id].x = friction;
            dimensions[id] = dimensions[id].max(SLIDING_DIMENSIONS);
        }
        // A `<pair>` has a friction of its own along both tangents, and never reads its geoms'.
        let frictions = restored!(pair_friction[npair]: [f64; 5]);
        let dimensions = restored!(pair_dim[npair]: i32);
        for id in 0..frictions.len() {
            let geoms = [entry!(shared.pair_geom1[id < npair]), entry!(shared.pair_geom2[id < npair])];
            if let Some(lower) = geoms.iter().filter_map(|&geom| drawn[geom as usize]).reduce(f64::min) {
                frictions[id][..2].fill(lower);
                dimensions[id] = dimensions[id].max(SLIDING_DIMENSIONS);
            }
        }
        values.clone_into(&mut self.values);
    }
}
