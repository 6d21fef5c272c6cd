//! Properties of a model that differ from one simulation to the next, for domain randomisation.
//!
//! Each simulation maps the model's arrays copy-on-write. It owns the few pages that it changes, and the
//! meshes stay shared.

use std::fs::File;
use std::io::Write;
use std::mem::offset_of;
use std::ops::Range;

use anyhow::{Context, Result};
use memmap2::{MmapMut, MmapOptions};

use super::bindings::*;
use super::{Body, Geom, Model, Point, Site, entry, view, view_mut};

/// A contact with a lower `condim` has no friction.
const SLIDING_DIMENSIONS: i32 = 3;

/// A body's properties apply in this order. All but the first apply to its descendants too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    /// Seven numbers place the body in its parent: a position, and a quaternion in wxyz order.
    Pose,
    /// This factor stretches every length, and keeps the density.
    Scale,
    /// The mass is in kilograms.
    Mass,
    /// This is the coefficient of sliding friction.
    Friction,
}

pub(super) struct Variation {
    /// Each property has a run of the values.
    properties: Vec<(Body, Property, Range<usize>)>,
    /// These are the values of the model as it was compiled.
    pub usual: Vec<f64>,
    /// This file holds the model's arrays.
    arrays: File,
}

impl Variation {
    pub fn new(model: &Model, varied: &[(Body, Property)]) -> Result<Self> {
        let raw = model.raw();
        let mut usual = Vec::new();
        let mut properties = Vec::new();
        for &(body, property) in varied {
            let id = body.0;
            let first = usual.len();
            match property {
                Property::Pose => {
                    usual.extend(entry!(raw.body_pos[id < nbody]: [f64; 3]));
                    usual.extend(entry!(raw.body_quat[id < nbody]: [f64; 4]));
                }
                Property::Scale => usual.push(1.0),
                Property::Mass => usual.push(model.mass(body)),
                Property::Friction => {
                    let friction = |&Geom(id): &Geom| entry!(raw.geom_friction[id < ngeom]: [f64; 3])[0];
                    usual.push(model.geoms_under(body).first().map_or(1.0, friction));
                }
            }
            properties.push((body, property, first..usual.len()));
        }
        // SAFETY: the buffer holds `nbuffer` bytes.
        let bytes = unsafe { view(raw.buffer.cast::<u8>(), raw.nbuffer as usize) };
        let arrays = tempfile::tempfile().and_then(|mut file| file.write_all(bytes).map(|()| file));
        let arrays =
            arrays.context("cannot copy the model to randomise it. Set TMPDIR to a folder with room")?;
        Ok(Self { properties, usual, arrays })
    }

    /// Returns the friction that each geom has among the values. That of the nearest body above it counts.
    fn frictions(&self, model: &Model, values: &[f64]) -> Vec<Option<f64>> {
        let of_geom = |id: usize| {
            let slots =
                model.lineage(model.body_of(Geom(id))).find_map(|body| self.slots(body, Property::Friction));
            Some(values[slots?.start])
        };
        (0..model.raw().ngeom as usize).map(of_geom).collect()
    }

    /// Finds a property among the values.
    pub fn slots(&self, body: Body, property: Property) -> Option<Range<usize>> {
        self.properties
            .iter()
            .find(|found| (found.0, found.1) == (body, property))
            .map(|found| found.2.clone())
    }
}

/// Holds one simulation's copy of a model.
pub(super) struct OwnModel {
    pub raw: Box<mjModel>,
    /// The copy has these values. They are empty until it is first set.
    pub values: Vec<f64>,
    _arrays: MmapMut,
}

impl OwnModel {
    pub fn new(model: &Model, variation: &Variation) -> Result<Self> {
        // SAFETY: the file has no name, and is never written again.
        let mut arrays = unsafe { MmapOptions::new().map_copy(&variation.arrays) }?;
        let mut raw = Box::new(*model.raw());
        let first = offset_of!(mjModel, buffer);
        let end = offset_of!(mjModel, signature);
        let old = raw.buffer.addr();
        let new = arrays.as_mut_ptr();
        // SAFETY: mjModel has only pointers between those two fields. Each is null or points into the buffer.
        let pointers = unsafe {
            view_mut((&raw mut *raw).byte_add(first).cast::<*mut u8>(), (end - first) / size_of::<usize>())
        };
        for pointer in
            pointers.iter_mut().filter(|pointer| (old..=old + arrays.len()).contains(&pointer.addr()))
        {
            *pointer = new.wrapping_add(pointer.addr() - old);
        }
        Ok(Self { raw, values: Vec::new(), _arrays: arrays })
    }

    /// Writes the values into the copy. `mj_setConst` must follow, to derive the rest.
    pub fn set(&mut self, model: &Model, variation: &Variation, values: &[f64]) {
        let base = model.raw();
        let own = &*self.raw;
        macro_rules! own {
            ($field:ident[$count:ident; $width:literal]) => {
                // SAFETY: mjmodel.h gives this shape for the array, and `self` is borrowed uniquely.
                unsafe { view_mut(own.$field.cast::<[_; $width]>(), own.$count as usize) }
            };
        }
        macro_rules! restored {
            ($field:ident[$count:ident; $width:literal]: $item:ty) => {{
                let array: &mut [[$item; $width]] = own!($field[$count; $width]);
                // SAFETY: the shared model's array has the same shape.
                array.copy_from_slice(unsafe { view(base.$field.cast(), array.len()) });
                array
            }};
        }
        let positions = restored!(body_pos[nbody; 3]: f64);
        let centres = restored!(body_ipos[nbody; 3]: f64);
        let masses = restored!(body_mass[nbody; 1]: f64);
        let inertias = restored!(body_inertia[nbody; 3]: f64);
        let sizes = restored!(geom_size[ngeom; 3]: f64);
        let places = restored!(geom_pos[ngeom; 3]: f64);
        let boxes = restored!(geom_aabb[ngeom; 6]: f64);
        let radii = restored!(geom_rbound[ngeom; 1]: f64);
        let sites = restored!(site_pos[nsite; 3]: f64);
        let anchors = restored!(jnt_pos[njnt; 3]: f64);
        let site_sizes = restored!(site_size[nsite; 3]: f64);
        // The meshes' bounding volumes are many, so only the bodies' own are touched.
        let volumes: &mut [[f64; 6]] = own!(bvh_aabb[nbvhstatic; 6]);
        let nodes = |id: usize| {
            let first = entry!(base.body_bvhadr[id < nbody]: i32).max(0) as usize;
            first..first + entry!(base.body_bvhnum[id < nbody]: i32) as usize
        };
        for node in (0..masses.len()).flat_map(nodes) {
            volumes[node] = entry!(base.bvh_aabb[node < nbvhstatic]: [f64; 6]);
        }
        let multiply =
            |numbers: &mut [f64], factor: f64| numbers.iter_mut().for_each(|number| *number *= factor);
        for (root, property, slots) in &variation.properties {
            let given = &values[slots.clone()];
            let is_under = |body: Body| model.is_under(body, *root);
            let bodies = Vec::from_iter((1..masses.len()).filter(|&id| is_under(Body(id))));
            let geoms = model.geoms_under(*root).into_iter().map(|geom| geom.0);
            match property {
                Property::Pose => {
                    positions[root.0].copy_from_slice(&given[..3]);
                    let turns: &mut [[f64; 4]] = own!(body_quat[nbody; 4]);
                    turns[root.0].copy_from_slice(&given[3..]);
                }
                Property::Scale => {
                    let scale = given[0];
                    for id in bodies {
                        multiply(&mut positions[id], if id == root.0 { 1.0 } else { scale });
                        multiply(&mut centres[id], scale);
                        multiply(&mut masses[id], scale.powi(3));
                        multiply(&mut inertias[id], scale.powi(5));
                        multiply(volumes[nodes(id)].as_flattened_mut(), scale);
                    }
                    for id in geoms {
                        [&mut sizes[id][..], &mut places[id], &mut boxes[id], &mut radii[id]]
                            .into_iter()
                            .for_each(|numbers| multiply(numbers, scale));
                    }
                    for id in (0..sites.len()).filter(|&id| is_under(Point::Site(Site(id)).on_body(model).0))
                    {
                        multiply(&mut sites[id], scale);
                        multiply(&mut site_sizes[id], scale);
                    }
                    let joints = anchors.iter_mut().zip(model.joints_with_bodies());
                    joints.filter(|(_, (_, body))| is_under(*body)).for_each(|(at, _)| multiply(at, scale));
                }
                Property::Mass => {
                    let factor = given[0] / bodies.iter().map(|&id| masses[id][0]).sum::<f64>();
                    for id in bodies {
                        multiply(&mut masses[id], factor);
                        multiply(&mut inertias[id], factor);
                    }
                }
                Property::Friction => {}
            }
        }

        let drawn = variation.frictions(model, values);
        let frictions = restored!(geom_friction[ngeom; 3]: f64);
        let priorities = restored!(geom_priority[ngeom; 1]: i32);
        let dimensions = restored!(geom_condim[ngeom; 1]: i32);
        let highest = priorities.as_flattened().iter().copied().max().unwrap_or(0);
        let mut levels = Vec::from_iter(drawn.iter().flatten().copied());
        levels.dedup();
        for (id, friction) in drawn.iter().enumerate().filter_map(|(id, drawn)| Some((id, (*drawn)?))) {
            // Geoms of equal priority take the higher of their frictions, which would hide a low draw. So a drawn
            // friction outranks the model's own, and every rougher draw.
            let rougher = levels.iter().filter(|&&level| level > friction).count() as i32;
            priorities[id] = [highest.saturating_add(1 + rougher)];
            frictions[id][0] = friction;
            dimensions[id][0] = dimensions[id][0].max(SLIDING_DIMENSIONS);
        }
        // A `<pair>` has a friction of its own along both tangents, and never reads its geoms'.
        let frictions = restored!(pair_friction[npair; 5]: f64);
        let dimensions = restored!(pair_dim[npair; 1]: i32);
        for id in 0..frictions.len() {
            let geoms = [entry!(base.pair_geom1[id < npair]: i32), entry!(base.pair_geom2[id < npair]: i32)];
            if let Some(lower) = geoms.iter().filter_map(|&geom| drawn[geom as usize]).reduce(f64::min) {
                frictions[id][..2].fill(lower);
                dimensions[id][0] = dimensions[id][0].max(SLIDING_DIMENSIONS);
            }
        }
        values.clone_into(&mut self.values);
    }
}
