//! The one rollout loop, which is in `method.rs`, and the environments that it runs over.

mod coroutine;
mod driven;
pub mod method;
mod mirror;
mod pilot;
mod playback;
mod remote;
mod rollouts;
mod running;
#[cfg(test)]
mod tests;

pub use driven::{Driven, Outcome};
pub use method::TimeSpent;
pub use playback::Playback;
pub use remote::{PAUSE, Pacing, RemoteControl};
pub use rollouts::Rollouts;
