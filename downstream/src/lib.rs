//! Everything that needs both skills and a simulator. Start at `rollout/method.rs`.
//!
//! Each module imports only those above it here.

// What is collected, and the processes that share it out.
mod distributed;
mod episode;

// What is trained, and what it is trained on.
mod policy;

mod batches;
pub mod python;

// Who acts, and how a segment is played out.
mod execution;
mod exploration;

mod agents;

// What learns, and the rollout loop that feeds it.
mod update;

mod rollout;

mod evaluation;
mod export;

mod learners;

// Demonstrations in a task, and the trainer that ties everything together.
mod data;

mod training;

pub use agents::{Agent, Draws, Hierarchy, PolicyAgent, RandomAgent, ScriptedAgent};
pub use data::{
    Gathered, Multiplied, adapt_skills, add_phrases, as_demonstrated, as_one, describe_data,
    gather_demonstrations, has_footage, learn_to_see, limits_from_demonstrations, match_observations,
    multiply, poses_in_task, recording, scripted_count,
};
pub use distributed::Ranks;
pub use episode::{Counters, Ending, Episode, Mark, Start, Trace};
pub use evaluation::{Score, Tally, evaluate, run_episodes, wilson_interval};
pub use execution::seeing::{as_seen, image_shapes, observe};
pub use execution::{HandDriver, HandStep, PoseSpace, SkillStepper};
pub use exploration::Map;
pub use export::export;
pub use learners::{LEARNERS, LearnerConfig, Need, added, find_learner, learners};
pub use policy::PolicyConfig;
pub use rollout::{Driven, Outcome, PAUSE, Pacing, Playback, RemoteControl, Rollouts, TimeSpent};
pub use training::{Budget, Setup, Trainer, Update, checkpoint, table_of_needs};
