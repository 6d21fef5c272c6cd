//! Turns decoded poses into a robot's actions.

mod differences;
mod envelope;
mod link;
mod player;
mod traced;
mod watch;

pub use differences::{FiniteDifferences, Input, KnownSteps, Motion, Tracker};
pub use envelope::{Envelope, Extent, Follower, JUMP_LEADS};
pub use link::Link;
pub use player::Player;
pub use watch::{BLANK_LEVELS, MOVED_SHARE, Picture, Watch};
