//! What a learner is: the trait, what it is given in an update, and what it gives back.

mod auxiliary;
mod critic;
mod gradients;
mod learner;
mod off_policy;
mod q;
mod stopping;

pub use auxiliary::with_auxiliary_tasks;
pub use critic::{Critic, CriticConfig};
pub use gradients::{Gradients, Metrics, POLICY};
pub use learner::{KlTarget, Learner, Schedule, UpdateContext};
pub use off_policy::{OffPolicy, QRule};
pub use q::{OffPolicyConfig, TwinQ};
