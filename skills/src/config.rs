//! The `skills.*` settings.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::decoders::DECODERS;
use crate::demos::{Demonstration, Demonstrations};
use crate::model::{EVENTS, FLAT};
use crate::own_settings::{OwnSettings, declare};
use crate::vision::{Augmentation, EncoderForm};

const USUAL_LENGTH: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Space {
    Joints,
    Hands,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ActionRule {
    Tracking,
    Published,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Learn {
    Poses,
    Commands,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    Pose,
    Observation,
    History,
    Senses,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FrozenEncoder {
    None,
    Small,
    Impala,
    Keypoints,
}

impl FrozenEncoder {
    pub fn of(form: Option<EncoderForm>) -> Self {
        match form {
            None => Self::None,
            Some(EncoderForm::Small) => Self::Small,
            Some(EncoderForm::Impala) => Self::Impala,
            Some(EncoderForm::Keypoints) => Self::Keypoints,
        }
    }

    pub fn form(self) -> Option<EncoderForm> {
        match self {
            Self::None => None,
            Self::Small => Some(EncoderForm::Small),
            Self::Impala => Some(EncoderForm::Impala),
            Self::Keypoints => Some(EncoderForm::Keypoints),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(transform = add_decoders)]
pub struct SkillsConfig {
    /// A skill file to use in place of pretraining. It brings its own decoder and sizes.
    #[schemars(extend("fixed" = true, "path" = true, "unset" = "none"))]
    pub file: Option<PathBuf>,
    /// Demonstrations to pretrain on: a path or a list. `builtin:human-lifts` is in the program.
    #[schemars(extend("fixed" = true, "path" = true))]
    pub demos: Vec<PathBuf>,
    /// Episodes of the scripted expert to add, or of smooth random play if the task has no expert. On OGBench
    /// they are its oracles' play.
    /// `auto` is 200, or 0 if you bring or multiply demonstrations and name no `scripted_tasks`.
    #[schemars(range(min = 0, max = 100_000), extend("fixed" = true))]
    pub scripted: Option<usize>,
    /// Tasks of the same robot whose experts each give that many episodes, in place of the task's own.
    #[schemars(extend("fixed" = true))]
    pub scripted_tasks: Vec<String>,
    /// Multiply the demonstrations into this many episodes, and pretrain on those in their place.
    #[schemars(range(min = 0, max = 100_000), extend("fixed" = true))]
    pub multiply: usize,
    /// A factor on multiplying's distances, such as the 11 cm from which a hand comes in. `auto` is the arm's
    /// length over 1.2 m, and 1 for the built-in robots.
    #[schemars(range(min = 0.01, max = 100), extend("fixed" = true, "with" = "skills.multiply"))]
    pub multiply_scale: Option<f32>,
    /// A factor on the time of each of multiplying's moves. A pick and place takes 7.6 s at 1.
    #[schemars(range(min = 0.01, max = 100), extend("fixed" = true, "with" = "skills.multiply"))]
    pub multiply_time: f32,
    /// Cut each demonstration off after the last moment at which the task's goal holds.
    #[schemars(extend("fixed" = true))]
    pub trim: bool,
    /// Pretrain on the demonstrations that are flagged as failures too. Otherwise they are left out, if a tenth of their
    /// data set succeeds.
    #[schemars(extend("fixed" = true))]
    pub failures: bool,
    /// `hands` learns the hands' poses in place of joint angles, and follows them by inverse kinematics.
    #[schemars(extend("fixed" = true))]
    pub space: Space,
    /// `commands` learns the actions that were given, as absolute joint targets, in place of the measured
    /// `poses`. `auto` does so if the task's joints take position targets and the data has its actions.
    #[schemars(extend("fixed" = true))]
    pub learn: Option<Learn>,
    /// What the decoder reads beside z: the robot's `pose`, that and the whole `observation`, or those and
    /// their last change as `history`. `senses` is the observation alone, and a target then starts from the joint
    /// that follows it. `auto` is `history` for `flow`. It is the pose for commands, `dmp`,
    /// `closed-loop`, `vq` and skills of variable length, and otherwise nothing.
    #[schemars(extend("fixed" = true))]
    pub condition: Option<Condition>,
    /// Noise on what the decoder reads while its targets stay, so that it learns to come back. It is in
    /// each column's deviations. For a history, `auto` grows with the distance between demonstrations. Otherwise
    /// it is 0.1 for commands, and 0 for poses.
    #[schemars(range(min = 0, max = 10), extend("fixed" = true))]
    pub jitter: Option<f32>,
    /// `lstm` is the published decoder. `closed-loop` sees the robot's pose at every step, and `dmp`
    /// is dynamic movement primitives. `flow` is flow matching, and `vq` a codebook of discrete skills.
    /// `events` finds whole skills, which end when an object comes to rest. `none` is flat control, one action a step.
    #[schemars(extend("fixed" = true))]
    pub decoder: String,
    /// Poses in a segment, one for each control step. `auto` is a twelfth of a typical demonstration, at least 8, and
    /// otherwise at most 2 s. For a data set alone or a real robot it is 1 s, of which two thirds are executed.
    #[schemars(range(min = 1, max = 1000), extend("fixed" = true))]
    pub length: Option<usize>,
    /// Execute only this many steps of each segment before the next choice. `auto` is a skill file's own,
    /// half for `flow` of one length, and otherwise all.
    #[schemars(range(min = 1, max = 1000), extend("fixed" = true))]
    pub execute: Option<usize>,
    /// Makes skills of variable length, from this many poses up to `skills.length`.
    #[schemars(range(min = 1, max = 500), extend("fixed" = true, "unset" = "none"))]
    pub min_length: Option<usize>,
    /// The size of z. `auto` is two for each column. `flow` and `vq` work it out from their own keys.
    #[schemars(range(min = 1, max = 1024), extend("fixed" = true))]
    pub latent: Option<usize>,
    /// Units in each layer of the encoder and the decoder.
    #[schemars(range(min = 1, max = 2048), extend("fixed" = true))]
    pub width: usize,
    /// Layers of the decoder.
    #[schemars(range(min = 1, max = 16), extend("fixed" = true))]
    pub layers: usize,
    /// Adam steps of pretraining. `auto` is 200 passes over the demonstrations, from 3,000 to 40,000 steps.
    #[schemars(range(min = 0, max = 100_000_000), extend("fixed" = true))]
    pub steps: Option<usize>,
    /// Adam steps for the prior over z. 0 trains none.
    #[schemars(range(min = 0, max = 100_000_000), extend("fixed" = true))]
    pub prior_steps: usize,
    /// Segments in each step.
    #[schemars(range(min = 1, max = 8192), extend("fixed" = true))]
    pub batch: usize,
    /// Adam's first learning rate. It falls to zero along half a cosine.
    #[schemars(range(min = 0, max = 1), extend("fixed" = true))]
    pub learning_rate: f64,
    /// The weight of the mean KL of one latent, beside the mean squared error of normalised poses.
    /// For skills of variable length it is scaled by how much the poses change.
    #[schemars(range(min = 0, max = 1000), extend("fixed" = true))]
    pub kl_weight: f64,
    /// The share of the demonstrations that is kept out of pretraining, to measure its error on.
    #[schemars(range(min = 0, max = 0.5), extend("fixed" = true))]
    pub held_out: f64,
    /// Check a `flow` against those 20 times, and keep its latest weights that are within a standard error of the best.
    #[schemars(extend("fixed" = true))]
    pub keep_best: bool,
    /// First pretrain this encoder on the demonstrations' frames, and freeze it. The decoder, the prior and the policy
    /// then read its output. With `none`, the policy learns an encoder of its own. `auto` pretrains one if you bring
    /// demonstrations that have the task's images, or states to draw them from: `keypoints` for `gym:ID`, or else `small`.
    #[schemars(extend("fixed" = true))]
    pub encoder: Option<FrozenEncoder>,
    /// A ResNet on the Hugging Face hub. `keypoints` then reads its frozen maps in place of pixels.
    #[schemars(extend("fixed" = true, "unset" = "none"))]
    pub backbone: Option<String>,
    /// A folder with such a `model.safetensors`, to use in its place.
    #[schemars(extend("fixed" = true, "path" = true, "unset" = "none"))]
    pub backbone_folder: Option<PathBuf>,
    /// What it learns to tell: columns of the data, such as `state[2:5]`, or features that predict the `actions`, the
    /// `pixels` or both. With none, it is the objects' true positions if the frames are drawn, and otherwise `actions`.
    #[schemars(extend("fixed" = true))]
    pub encoder_targets: Vec<String>,
    /// The number of those features, or with a backbone the number for each camera.
    #[schemars(range(min = 1, max = 1024), extend("fixed" = true))]
    pub encoder_features: usize,
    /// Adam steps for that encoder, of 64 frames each, or 32 with a backbone.
    #[schemars(range(min = 0, max = 100_000_000), extend("fixed" = true))]
    pub encoder_steps: usize,
    #[serde(flatten)]
    pub augmentation: Augmentation,
    /// Rules that drive the robot's columns from the skills', such as `left_s0=-right_s0`,
    /// `right_gripper=grip/100` or `left_w2=hold`. Other columns are matched by name.
    pub map: Vec<String>,
    /// `tracking` follows the decoded poses. `published` sends their raw differences.
    pub actions: ActionRule,
    /// With tracking, how fast the reference may move toward a decoded pose, in rad/s.
    #[schemars(range(min = 0.001, max = 1000))]
    pub max_speed: f32,
    /// With tracking, the share of the pose error that one control step corrects.
    #[schemars(range(min = 0, max = 1))]
    pub gain: f32,
    /// Keep each action within the demonstrations' range and speed, plus this share of them, and hold the pose on
    /// an observation that is stale or unfamiliar.
    #[schemars(range(min = 0, max = 1000), extend("unset" = "none"))]
    pub margin: Option<f32>,
    /// Each segment arrives this many seconds after its observation, while the one before it runs on.
    #[schemars(range(min = 0, max = 60), extend("unset" = "none"))]
    pub latency: Option<f64>,
    /// The keys that decoders declare for themselves.
    #[serde(flatten)]
    #[schemars(skip)]
    pub own: OwnSettings,
}

fn add_decoders(schema: &mut schemars::Schema) {
    declare(schema, DECODERS.iter().map(|entry| (entry.name, entry.settings)));
    if let Some(keys) = schema.get_mut("properties") {
        keys["decoder"]["enum"] = DECODERS.iter().map(|entry| entry.name).collect();
    }
}

impl SkillsConfig {
    /// Counts the most steps from one choice to the next.
    pub fn stride(&self) -> usize {
        self.execute.map_or(self.length(), |steps| steps.min(self.length()))
    }

    /// Until the demonstrations settle `auto`, it counts as the usual length.
    pub fn length(&self) -> usize {
        self.length.unwrap_or(USUAL_LENGTH)
    }

    /// Works out `skills.length`. Half of a segment runs, so a demonstration takes about 24 choices: few enough for a
    /// reward to reach back to the first, and enough to correct errors.
    pub fn length_for(&self, typical_steps: usize, rate_hz: f64) -> usize {
        self.length.unwrap_or(2 * ((typical_steps + 12) / 24).min(rate_hz as usize).clamp(4, 500))
    }

    /// Works out `skills.steps` for these demonstrations.
    pub fn steps_for(&self, sources: &[Demonstrations]) -> usize {
        let rows: usize = sources.iter().flat_map(|source| &source.episodes).map(Demonstration::rows).sum();
        self.steps.unwrap_or((200 * rows / self.batch).clamp(3000, 40_000))
    }

    /// Tells whether segments are joined and guarded by a [`Player`](crate::Player).
    pub fn is_played(&self) -> bool {
        self.margin.is_some() || self.latency.is_some()
    }

    pub fn is_flat(&self) -> bool {
        self.decoder == FLAT
    }

    pub fn finds_events(&self) -> bool {
        self.decoder == EVENTS
    }

    /// Tells whether its skills end at different times.
    pub fn lengths_vary(&self) -> bool {
        self.finds_events() || self.min_length.is_some() && !self.is_flat()
    }
}

impl Default for SkillsConfig {
    fn default() -> Self {
        Self {
            file: None,
            demos: Vec::new(),
            scripted: None,
            scripted_tasks: Vec::new(),
            multiply: 0,
            multiply_scale: None,
            multiply_time: 1.0,
            trim: true,
            failures: true,
            space: Space::Joints,
            learn: None,
            condition: None,
            jitter: None,
            decoder: DECODERS[0].name.to_owned(),
            length: Some(USUAL_LENGTH),
            execute: None,
            min_length: None,
            latent: Some(8),
            width: 128,
            layers: 2,
            steps: Some(3000),
            prior_steps: 2000,
            batch: 128,
            learning_rate: 3e-3,
            kl_weight: 0.01,
            held_out: 0.1,
            keep_best: false,
            encoder: None,
            backbone: None,
            backbone_folder: None,
            encoder_steps: 4000,
            encoder_targets: Vec::new(),
            encoder_features: 16,
            augmentation: Augmentation::default(),
            map: Vec::new(),
            actions: ActionRule::Tracking,
            max_speed: 1.5,
            gain: 0.5,
            margin: None,
            latency: None,
            own: OwnSettings::defaults(DECODERS.iter().map(|entry| entry.settings)),
        }
    }
}
