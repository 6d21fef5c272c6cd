//! Demonstrations, the skill models that are pretrained on them, and the way from a decoded
//! segment to actions. Angles are in radians and times in seconds. This crate knows no simulator.

mod config;
mod control;
mod decoders;
pub mod demos;
mod diagnostics;
pub mod events;
mod import;
mod measures;
mod model;
pub mod own_settings;
pub mod phrases;
mod pretrain;
mod pretrained;
pub mod vision;

pub use config::{ActionRule, Condition, FrozenEncoder, Learn, SkillsConfig, Space};
pub use control::{
    BLANK_LEVELS, Envelope, Extent, FiniteDifferences, Follower, Input, JUMP_LEADS, KnownSteps, Link,
    MOVED_SHARE, Motion, Picture, Player, Tracker, Watch,
};
pub use decoders::{DECODERS, find_decoder};
pub use diagnostics::{Rebuilt, SWEEP, SkillDiagnostics};
pub use import::Import;
pub use model::{Derived, Nonlinearity, derived_from};
pub use pretrain::{Frames, Pretraining, Stage, Supervisor, Targets, pretrain};
pub use pretrained::{
    Decoded, Description, Forecast, OUTLINE_PARTS, SKILLS_FORMAT, Skills, Source, Stretch, StretchReader,
};
