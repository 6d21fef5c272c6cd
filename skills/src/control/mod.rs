//! Turns decoded poses into a robot's actions.

mod differences;
mod envelope;
mod link;
mod player;
mod watch;

pub use differences::{FiniteDifferences, Input, KnownSteps, Motion, Tracker};
pub use envelope::{Envelope, Extent, Follower};
pub use link::Link;
pub use player::{MOVED_LEADS, Player};
pub use watch::{BLANK_LEVELS, Picture, Watch};
