//! Demonstrations, the skill models that are pretrained on them, and the way from a decoded
//! segment to actions. Angles are in radians and times in seconds. This crate knows no simulator.

mod actions;
mod config;
pub mod demos;
mod file;
mod model;
mod pretrain;
mod segments;

pub use actions::{Motion, MotionPlanner, Robot};
pub use config::{ActionRule, DecoderKind, SkillsConfig};
pub use file::{Description, SKILLS_FORMAT, Skills, Source};
pub use pretrain::{Pretraining, pretrain};
