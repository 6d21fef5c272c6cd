//! The `policy.*` settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_skills::vision::EncoderForm;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LanguageForm {
    Lstm,
    Attention,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PolicyConfig {
    /// The most skills in an episode. `auto` is as many as fill `task.horizon`.
    #[schemars(range(min = 1, max = 50_000))]
    pub max_skills: Option<usize>,
    /// Let the stop head end an episode, and train it.
    pub variable_nseg: bool,
    /// The stop head's probability before training. Lower it where an episode needs many skills.
    #[schemars(range(min = 0.000_001, max = 0.999_999), extend("fixed" = true))]
    pub first_stop_probability: f32,
    /// Remember the episode in an LSTM. Otherwise the layers are plain ones, with tanh.
    #[schemars(extend("fixed" = true))]
    pub recurrent: bool,
    /// In place of those, keep this many of the latest observations, one for each skill, and read them by attention.
    #[schemars(range(min = 1, max = 1024), extend("fixed" = true, "unset" = "none"))]
    pub memory: Option<usize>,
    /// The convolutional network for each image that the policy observes.
    #[schemars(extend("fixed" = true))]
    pub encoder: EncoderForm,
    /// How it reads an instruction: as the last state of an `lstm` over the words, or by `attention` to them from the
    /// rest of the observation.
    #[schemars(extend("fixed" = true))]
    pub language: LanguageForm,
    /// Critics read the task's true state, in place of the images and the words.
    #[schemars(extend("fixed" = true))]
    pub critic_state: bool,
    /// Auxiliary tasks, each as `NAME[:SKILLS][=WEIGHT]`: `inverse`, `time`, `contrastive`, `state` or `goal`.
    #[schemars(extend("fixed" = true))]
    pub auxiliary: Vec<String>,
    /// Give each auxiliary task layers and a memory of its own, and join those by attention.
    #[schemars(extend("fixed" = true))]
    pub separate_beliefs: bool,
    /// Build a map of landmarks, and lead the policy along its shortest paths. It needs `learner.hindsight`.
    #[schemars(extend("fixed" = true))]
    pub map: bool,
    /// The policy is sent to the last landmark of its path that lies within this many skills.
    #[schemars(range(min = 0, max = 1000))]
    pub map_reach: f32,
    /// Units in each layer.
    #[schemars(range(min = 1, max = 2048), extend("fixed" = true))]
    pub width: usize,
    /// Layers before the heads.
    #[schemars(range(min = 1, max = 16), extend("fixed" = true))]
    pub layers: usize,
    /// Units in the linear layer between those and z's mean and variance.
    #[schemars(range(min = 1, max = 2048), extend("fixed" = true))]
    pub head_width: usize,
    /// One-hot inputs that count the skills used so far. `auto` is `max_skills`, up to 64.
    #[schemars(range(min = 0, max = 1024), extend("fixed" = true))]
    pub clock: Option<usize>,
    /// Add a linear map from the inputs straight to z's mean. It learns to aim sooner than the LSTM.
    #[schemars(extend("fixed" = true))]
    pub direct: bool,
    /// Scale each observation by its running mean and deviation.
    #[schemars(extend("fixed" = true))]
    pub normalise: bool,
    /// Add the sine and cosine of each normalised observation at this many doubling frequencies, which
    /// lets the policy and its critics tell close states apart.
    #[schemars(range(min = 0, max = 10), extend("fixed" = true))]
    pub octaves: usize,
    /// Start as the skills' prior over z, and learn what to add to it.
    #[schemars(extend("fixed" = true))]
    pub from_prior: bool,
    /// Adds a residual policy, which corrects each joint's action by up to about this much.
    #[schemars(range(min = 0.001, max = 2), extend("fixed" = true, "unset" = "none"))]
    pub residual: Option<f32>,
}

impl Default for PolicyConfig {
    fn default() -> Self {
        Self {
            max_skills: None,
            variable_nseg: false,
            first_stop_probability: 0.5,
            recurrent: true,
            memory: None,
            encoder: EncoderForm::Small,
            language: LanguageForm::Attention,
            critic_state: false,
            auxiliary: Vec::new(),
            separate_beliefs: false,
            map: false,
            map_reach: 3.0,
            width: 64,
            layers: 1,
            head_width: 64,
            clock: None,
            direct: true,
            normalise: true,
            octaves: 0,
            from_prior: false,
            residual: None,
        }
    }
}
