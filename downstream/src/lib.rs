//! Everything that needs both skills and a simulator. Start at `rollout/method.rs`.
//!
//! Each module imports only those above it here.

// What is collected, and the processes that share it out.
mod distributed;
mod episode;

// What is trained, what it is trained on, and how.
mod policy;

mod batches;

mod update;

mod exploration;

// The rollout loop and its agents.
mod rollout;

mod execution;

mod agents;
mod evaluation;

mod learners;

// Demonstrations in a task, and the trainer that ties everything together.
mod data;

mod training;

pub use agents::{Draws, RandomAgent, ScriptedAgent};
pub use data::{
    Gathered, Multiplied, adapt_skills, as_demonstrated, as_one, gather_demonstrations, has_footage,
    learn_to_see, limits_from_demonstrations, match_observations, multiply, poses_in_task, recording,
    scripted_count,
};
pub use distributed::Ranks;
pub use episode::{Ending, Episode, Start, Trace};
pub use evaluation::{Score, Tally, evaluate, run_episodes, wilson_interval};
pub use execution::{HandDriver, HandStep, PoseSpace, SkillStepper};
pub use exploration::Map;
pub use learners::{LEARNERS, LearnerConfig, added, find_learner, learners};
pub use policy::PolicyConfig;
pub use rollout::seeing::{as_seen, observe};
pub use rollout::{Agent, Playback, Rollouts, TimeSpent};
pub use training::{
    Counters, RemoteControl, Setup, Trainer, Update, check_learner, checkpoint, replay_purpose,
};
