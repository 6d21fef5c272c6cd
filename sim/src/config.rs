//! The `task.*` settings.

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_files::picture::Crop;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Evaluated {
    Trained,
    HeldOut,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TaskConfig {
    /// The task. It also chooses the recipe.
    #[schemars(extend("names" = "task", "fixed" = true))]
    pub name: String,
    /// `exact` is the published simulation. `fast` takes longer steps and collides simpler shapes.
    pub physics: Physics,
    /// What steps `kitchen` or a task file of position targets: native MuJoCo, or MuJoCo Warp.
    pub simulator: Simulator,
    /// `shaped` and `sparse` are the published rewards. `guided` adds terms that lead to success. For another
    /// simulator, `guided` is its own reward, and `sparse` pays 1 for a step that succeeds.
    pub reward: RewardKind,
    /// Control steps in an episode. `auto` fits `policy.max_skills` if that is set, and otherwise
    /// is the task's own, which for a built-in one grows to fit a typical demonstration.
    #[schemars(range(min = 1, max = 100_000))]
    pub horizon: Option<usize>,
    /// For a task with goals, such as `kitchen`: those to meet, in order. With none, its own order. Beside
    /// `task.set` they are for evaluation, and may change.
    #[schemars(extend("fixed" = true))]
    pub goals: Vec<String>,
    /// Train on all of these in turn: orders of the task's goals, such as `microwave+kettle`, or else further tasks
    /// with the same actions.
    #[schemars(extend("fixed" = true))]
    pub set: Vec<String>,
    /// Such orders or tasks that are only evaluated. Demonstrations of these orders are left out.
    #[schemars(extend("fixed" = true))]
    pub held_out: Vec<String>,
    /// Whether evaluation takes the orders, tasks and phrases that were `trained` on, or those `held-out`. `auto` is the
    /// first on `val`, and the second on `test`.
    pub evaluate_on: Option<Evaluated>,
    /// The share of the training episodes that get only some of an order's goals.
    #[schemars(range(min = 0, max = 0.9))]
    pub shortened: f64,
    /// The sentence that the policy is told in every episode. With `none`, the task words its own.
    #[schemars(extend("unset" = "none"))]
    pub instruction: Option<String>,
    /// The words that instructions may have. With none, those of the task's sentences and of the demonstrations'.
    #[schemars(extend("fixed" = true))]
    pub vocabulary: Vec<String>,
    /// Tell the next goal of an order as a one-hot vector, and not in words.
    #[schemars(extend("fixed" = true))]
    pub one_hot: bool,
    /// Tell each episode another order than the one that is scored, to test whether a policy listens.
    pub shuffle: bool,
    /// One of the model's own cameras, to film through. `auto` is the task's usual view.
    pub camera: Option<String>,
    /// Cameras that the policy observes: the model's own, or `view` for the task's usual one. `NAME:depth` gives
    /// depth in place of colour. For `gym:ID` they are parts of its observation, and with none, its large pictures. For a
    /// data set alone they are its pictures, and with none, all but those of depth.
    #[schemars(extend("fixed" = true))]
    pub cameras: Vec<String>,
    /// The pixels along each side of their pictures. Others are resized to that.
    #[schemars(range(min = 8, max = 512), extend("fixed" = true))]
    pub image_size: usize,
    /// The part of a picture to keep, as `CAMERA=LEFT:TOP:RIGHT:BOTTOM` in shares of its sides. With no name, it is
    /// for every camera.
    #[schemars(extend("fixed" = true))]
    pub crop: Vec<String>,
    /// Make their pictures plain grey, to test what a policy does without them.
    pub blank: bool,
    /// Control steps for which the robot is held still at the start. They are added to the task's own horizon.
    #[schemars(range(min = 0, max = 10_000))]
    pub delay: usize,
    /// End the episode at the first step that succeeds.
    pub end_on_success: bool,
    /// Factors on the reward's terms in training, such as `reach=2`. Evaluation ignores them.
    pub weights: Vec<String>,
    /// Keywords for `gymnasium.make`, such as `reward_type=dense`. `eval` lays yours over those of training.
    #[schemars(extend("owners" = ["gym:ID"], "fixed" = true))]
    pub arguments: Vec<String>,
    /// The `options` of each reset, such as `x_init=0.5`.
    #[schemars(extend("keywords" = true, "owners" = ["gym:ID"]))]
    pub reset_options: Vec<String>,
    /// For a data set alone: the arrays that it observes, each as `NAME=WIDTH`. A new run takes them from the data.
    #[schemars(extend("fixed" = true))]
    pub observations: Vec<String>,
    /// Limits in place of those that its `Box` of actions declares, as `LOW:HIGH` for every column or
    /// `action.3=LOW:HIGH` for one.
    #[schemars(extend("owners" = ["gym:ID"], "fixed" = true))]
    pub action_limits: Vec<String>,
    /// For `gym:robosuite/NAME`: a robomimic file's `env_args` as JSON, which choose the robot, the controller, the
    /// rate and the observations. Unless it is set, a new run takes it from `skills.demos`.
    #[schemars(extend("fixed" = true, "unset" = "none"))]
    pub env_args: Option<String>,
    /// Run this many episodes side by side, and fit the defaults to that. `gym:ID` is then one `VectorEnv`.
    #[schemars(range(min = 1, max = 16_384), extend("unset" = "none"))]
    pub worlds: Option<usize>,
    /// For `gym:ID` and MuJoCo Warp: the seconds after which a worker that has not answered counts as hung.
    #[schemars(range(min = 0.1, max = 1_000_000))]
    pub timeout: f64,
    /// Control steps a second. `auto` asks the environment.
    #[schemars(range(min = 0.001, max = 1_000_000), extend("owners" = ["gym:ID"], "fixed" = true))]
    pub rate_hz: Option<f64>,
    /// The key of `info` that tells success, or `none`. `A/B` is an entry of a dictionary. `auto` is `is_success` or `success`.
    #[schemars(extend("owners" = ["gym:ID"]))]
    pub success_key: Option<String>,
    /// Whether success must hold at the `last` step or at `any`. `auto` is the benchmark's rule, or `last`.
    #[schemars(extend("owners" = ["gym:ID"]))]
    pub success_at: Option<SuccessAt>,
    /// An episode's score, as `return`, `max_reward`, `info:KEY` or `none`. `auto` is the benchmark's rule, or `none`.
    #[schemars(extend("owners" = ["gym:ID"]))]
    pub score: Option<String>,
    /// The key of `reset`'s `info` that holds a goal to observe, or `none`. `auto` is `goal`, if it is there.
    #[schemars(extend("owners" = ["gym:ID"], "fixed" = true))]
    pub goal_key: Option<String>,
    /// The part of its observation that is the true state. The policy does not see it.
    #[schemars(extend("owners" = ["gym:ID"], "fixed" = true, "unset" = "none"))]
    pub state_key: Option<String>,
    /// Take the text in its observation as an instruction. Otherwise its letters are numbers of the vector.
    #[schemars(extend("owners" = ["gym:ID"], "fixed" = true))]
    pub read_text: bool,
}

impl TaskConfig {
    pub fn without_set(&self) -> Self {
        Self {
            set: Vec::new(),
            held_out: Vec::new(),
            evaluate_on: None,
            shortened: 0.0,
            one_hot: false,
            shuffle: false,
            ..self.clone()
        }
    }

    /// Lists the task's name, and the members of its set.
    pub fn tasks_mut(&mut self) -> impl Iterator<Item = &mut String> {
        [&mut self.name].into_iter().chain(&mut self.set).chain(&mut self.held_out)
    }

    /// Returns the crop of each of these cameras.
    pub(crate) fn crops(&self, cameras: &[String]) -> Result<Vec<Crop>> {
        let mut crops = vec![None; cameras.len()];
        for word in &self.crop {
            let (name, edges) = split_name(word);
            let crop = Crop::parse(edges).with_context(|| format!("task.crop has `{word}`"))?;
            ensure!(
                name.is_none_or(|name| cameras.iter().any(|camera| camera == name)),
                "task.crop has `{word}`, and the cameras are {}. Name one of those",
                cameras.join(", ")
            );
            for (slot, camera) in crops.iter_mut().zip(cameras) {
                if name.map_or(slot.is_none(), |name| name == camera) {
                    *slot = Some(crop);
                }
            }
        }
        Ok(crops.into_iter().map(|crop| crop.unwrap_or(Crop::WHOLE)).collect())
    }
}

/// Takes `NAME=VALUE` or a bare `VALUE` apart.
pub fn split_name(word: &str) -> (Option<&str>, &str) {
    word.rsplit_once('=').map_or((None, word), |(name, value)| (Some(name.trim()), value))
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
            reset_options: Vec::new(),
            observations: Vec::new(),
            action_limits: Vec::new(),
            env_args: None,
            worlds: None,
            timeout: 300.0,
            goals: Vec::new(),
            set: Vec::new(),
            held_out: Vec::new(),
            evaluate_on: None,
            shortened: 0.0,
            instruction: None,
            vocabulary: Vec::new(),
            one_hot: false,
            shuffle: false,
            camera: None,
            cameras: Vec::new(),
            image_size: 64,
            crop: Vec::new(),
            blank: false,
            delay: 0,
            rate_hz: None,
            success_key: None,
            success_at: None,
            score: None,
            goal_key: None,
            state_key: None,
            read_text: true,
        }
    }
}
