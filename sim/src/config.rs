//! The `task.*` settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Physics {
    Fast,
    Exact,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Simulator {
    Mujoco,
    Warp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RewardKind {
    Guided,
    Shaped,
    Sparse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SuccessAt {
    Last,
    Any,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TaskConfig {
    /// The task. It also chooses the defaults of the other keys.
    #[schemars(extend("names" = "task", "fixed" = true))]
    pub name: String,
    /// `exact` is the published simulation. `fast` takes longer steps and collides simpler shapes.
    pub physics: Physics,
    /// What steps `kitchen` or a task file of position targets: native MuJoCo, or MuJoCo Warp.
    pub simulator: Simulator,
    /// `shaped` and `sparse` are the published rewards. `guided` adds terms that lead to success.
    pub reward: RewardKind,
    /// Control steps in an episode. `auto` fits `policy.max_skills` if that is set, and otherwise
    /// is the task's own, which for a built-in one grows to fit a typical demonstration.
    #[schemars(range(min = 1, max = 100_000))]
    pub horizon: Option<usize>,
    /// For a task with goals, such as `kitchen`: those to meet, in order. With none, its own order.
    #[schemars(extend("fixed" = true))]
    pub goals: Vec<String>,
    /// One of the model's own cameras, to film through. `auto` is the task's usual view.
    pub camera: Option<String>,
    /// Cameras that the policy observes: the model's own, or `view` for the task's usual one. `NAME:depth` gives
    /// depth in place of colour.
    #[schemars(extend("fixed" = true))]
    pub cameras: Vec<String>,
    /// The pixels along each side of their pictures.
    #[schemars(range(min = 8, max = 512), extend("fixed" = true))]
    pub image_size: usize,
    /// Make their pictures plain grey, to test what a policy does without them.
    pub blank: bool,
    /// Control steps for which the robot is held still at the start. They are added to the task's own horizon.
    #[schemars(range(min = 0, max = 10_000))]
    pub delay: usize,
    /// End the episode at the first step that succeeds.
    pub end_on_success: bool,
    /// Factors on the reward's terms in training, such as `reach=2`. Evaluation ignores them.
    pub weights: Vec<String>,
    /// For `gym:ID`: keywords for `gymnasium.make`, such as `reward_type=dense`.
    #[schemars(extend("fixed" = true))]
    pub arguments: Vec<String>,
    /// Run this many episodes side by side, and fit the defaults to that. `gym:ID` is then one `VectorEnv`.
    #[schemars(range(min = 1, max = 16_384), extend("unset" = "none"))]
    pub worlds: Option<usize>,
    /// For `gym:ID` and MuJoCo Warp: the seconds after which a worker that has not answered counts as hung.
    #[schemars(range(min = 0.1, max = 1_000_000))]
    pub timeout: f64,
    /// For `gym:ID`: control steps a second. `auto` asks the environment.
    #[schemars(range(min = 0.001, max = 1_000_000), extend("fixed" = true))]
    pub rate_hz: Option<f64>,
    /// For `gym:ID`: the key of `info` that tells success. `auto` is `is_success` or `success`.
    pub success_key: Option<String>,
    /// For `gym:ID`: whether success must hold at the `last` step or at `any`. `auto` is the benchmark's rule, or `last`.
    pub success_at: Option<SuccessAt>,
    /// For `gym:ID`: an episode's score, as `return`, `max_reward`, `info:KEY` or `none`. `auto` is the benchmark's rule, or `none`.
    pub score: Option<String>,
    /// For `gym:ID`: the key of `reset`'s `info` that holds a goal to observe, or `none`. `auto` is `goal`, if it is there.
    #[schemars(extend("fixed" = true))]
    pub goal_key: Option<String>,
}

impl Default for TaskConfig {
    fn default() -> Self {
        Self {
            name: "baxter-lift".to_owned(),
            physics: Physics::Fast,
            simulator: Simulator::Mujoco,
            reward: RewardKind::Guided,
            horizon: None,
            end_on_success: false,
            weights: Vec::new(),
            arguments: Vec::new(),
            worlds: None,
            timeout: 300.0,
            goals: Vec::new(),
            camera: None,
            cameras: Vec::new(),
            image_size: 64,
            blank: false,
            delay: 0,
            rate_hz: None,
            success_key: None,
            success_at: None,
            score: None,
            goal_key: None,
        }
    }
}
