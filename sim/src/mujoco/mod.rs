//! The only code that calls MuJoCo. Everything it exports is safe.
#![allow(unsafe_code, non_upper_case_globals)]

#[allow(non_camel_case_types, non_snake_case, dead_code)]
#[allow(unsafe_op_in_unsafe_fn, clippy::all)]
#[rustfmt::skip]
mod bindings;
mod actuator;
mod arrays;
mod coupling;
mod elements;
mod files;
mod fixtures;
mod library;
mod model;
mod reading;
mod simulation;
mod table;
mod tree;
mod variation;
mod visual;

pub use actuator::{Actuator, Servo};
pub use elements::{Body, Coupling, Geom, Joint, JointKind, Point, Property};
pub use files::ModelFiles;
pub use library::MUJOCO_VERSION;
pub use model::Model;
pub use simulation::{Contact, Simulation, box_corners};
pub use visual::{HeightField, Lens, Material, MeshAsset, ModelCamera, Shape, TextureAsset, Visual};
