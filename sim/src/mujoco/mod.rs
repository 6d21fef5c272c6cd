//! The only code that calls MuJoCo. Everything it exports is safe.
#![allow(unsafe_code)]

#[allow(non_camel_case_types, non_snake_case, non_upper_case_globals, dead_code)]
#[allow(unsafe_op_in_unsafe_fn, clippy::all)]
#[rustfmt::skip]
mod bindings;
mod actuator;
mod coupling;
mod files;
mod library;
mod model;
mod sensor;
mod simulation;
mod tree;
mod variation;
mod visual;

pub use actuator::{Actuator, Servo};
pub use coupling::Coupling;
pub use files::ModelFiles;
pub use model::{Body, Geom, Joint, JointKind, Model, Site};
pub use simulation::{Contact, Simulation};
pub use tree::Point;
pub use variation::Property;
pub use visual::{HeightField, Lens, Material, MeshAsset, ModelCamera, Shape, TextureAsset, Visual};

pub const MUJOCO_VERSION: &str = env!("MUJOCO_VERSION");

/// Reads entry `$id` of an array of `mjModel` that has one `$item` for each of `$count`.
macro_rules! entry {
    ($raw:ident.$field:ident[$id:ident < $count:ident]: $item:ty) => {
        // SAFETY: mjmodel.h gives this length and this item for the array.
        unsafe { super::view($raw.$field.cast::<$item>(), $raw.$count as usize)[$id] }
    };
}
use entry;

/// Views a MuJoCo array, whose pointer may be null when it is empty.
///
/// # Safety
/// `pointer` must hold `length` values for as long as the slice is used.
unsafe fn view<'a, T>(pointer: *const T, length: usize) -> &'a [T] {
    if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(pointer, length) } }
}

/// # Safety
/// As for [`view`], and nothing else may use the array meanwhile.
unsafe fn view_mut<'a, T>(pointer: *mut T, length: usize) -> &'a mut [T] {
    if length == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(pointer, length) } }
}
