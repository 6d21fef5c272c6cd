//! Demonstrations, the skill models that are pretrained on them, and the way from a decoded
//! segment to actions. Angles are in radians and times in seconds. This crate knows no simulator.

mod actions;
mod boundaries;
mod coding;
mod config;
pub mod demos;
mod file;
mod import;
mod link;
mod model;
mod pretrain;
mod prior;
mod segments;
mod stretch;
mod survey;

pub use actions::{Input, Motion, MotionPlanner, Tracker};
pub use coding::{Decoded, Feedback, Reconstruction};
pub use config::{ActionRule, Condition, DecoderKind, Learn, SkillsConfig, Space};
pub use file::{Description, SKILLS_FORMAT, Skills, Source};
pub use import::Import;
pub use link::Link;
pub use model::Nonlinearity;
pub use pretrain::{Pretraining, pretrain};
pub use stretch::{Stretch, StretchReader};
pub use survey::{Rebuilt, SWEEP, Survey};
