//! The one rollout loop, which is in `method.rs`, and the environments that it runs over.

pub mod method;
mod playback;
mod remote;
mod rollouts;
mod running;
#[cfg(test)]
mod tests;

pub use method::TimeSpent;
pub use playback::Playback;
pub use remote::RemoteControl;
pub use rollouts::Rollouts;
