//! What learns beside a learner. A new one is a file, its `mod` line, and an entry in [`WRAPPERS`].

mod exploring;
mod residual;
mod wrapper;

pub use exploring::pay_curiosity;
pub use wrapper::{Lesson, Wrapper};

pub const WRAPPERS: [wrapper::Builder; 2] = [residual::build, exploring::build];
