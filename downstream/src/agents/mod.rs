//! Who acts: a z-policy through its skills, what wraps it, and the agents that it is compared with.

mod agent;
mod baselines;
mod chooser;
mod correcting;
mod editing;
mod editor;
mod guest;
mod hand_play;
mod hierarchy;
mod judge;
mod navigating;
mod play;
mod policy_agent;
mod residual;
mod rewarding;
mod wrapper;

pub use agent::{Agent, StepAgent};
pub use baselines::{RandomAgent, ScriptedAgent};
pub use chooser::{Chooser, Draws};
pub use editor::{Editor, NOISE_PERIOD};
pub use guest::{Guest, choices_of};
pub use hand_play::HandPlayAgent;
pub use hierarchy::Hierarchy;
pub use judge::{Judge, sigmoid};
pub use play::PlayAgent;
pub use policy_agent::PolicyAgent;
pub use residual::Residual;
pub use rewarding::{Reward, Rewarding};
pub use wrapper::{Inner, Wrapper};
