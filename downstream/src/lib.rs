//! Everything that needs both skills and a simulator: z-policies, rollouts, learners, evaluation
//! and checkpoints.

mod advisors;
mod agents;
pub mod checkpoint;
mod demonstrations;
mod episode;
mod evaluation;
mod follower;
mod hierarchy;
mod learners;
mod multiply;
mod performer;
mod playback;
mod policy;
mod pose_space;
pub mod recording;
mod remote;
mod rollout;
mod team;
mod trainer;

pub use agents::{Agent, Draws, RandomAgent, ScriptedAgent};
pub use demonstrations::{
    Gathered, adopt_names, as_one, gather_demonstrations, match_observations, poses_in_task, scripted_count,
};
pub use episode::{Ending, Episode, Trace};
pub use evaluation::{Score, Tally, evaluate, run_episodes, wilson_interval};
pub use follower::Follower;
pub use learners::{LEARNERS, LearnerConfig, added, find_learner, learners};
pub use multiply::{Multiplied, multiply};
pub use playback::Playback;
pub use policy::PolicyConfig;
pub use pose_space::PoseSpace;
pub use remote::RemoteControl;
pub use rollout::{Rollouts, TimeSpent};
pub use team::{Ranks, Team};
pub use trainer::{Counters, Setup, Trainer, Update, check_learner};
