//! Episodes as tensors. A batch is built from any episodes alike, whether they come from a rollout, from
//! the replay buffer or from a data set.

mod best;
mod drawing;
mod goals;
mod hindsight;
mod padded;
mod replay;
mod store;
mod transitions;
mod values;

pub use best::Lead;
pub use drawing::{Drawing, Drawn};
pub use hindsight::Hindsight;
pub use padded::PaddedBatch;
pub use replay::{ReplayBuffer, ReplayConfig, USUAL_GRADIENT_STEPS};
pub use store::{Store, StoredEpisode};
pub use transitions::{Sampled, TransitionBatch};
pub use values::ValueScale;
