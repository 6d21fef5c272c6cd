//! Who acts: a z-policy through its skills, and the agents that it is compared with.

mod baselines;
mod hand_play;
mod hierarchy;
mod play;
mod policy_agent;
mod residual;

pub use baselines::{RandomAgent, ScriptedAgent};
pub use hand_play::HandPlayAgent;
pub use hierarchy::Hierarchy;
pub use play::PlayAgent;
pub use policy_agent::{Advice, Draws, PolicyAgent, Teacher};
pub use residual::Residual;
