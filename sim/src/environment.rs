//! What the rest of zpolicy knows of a simulator.

use anyhow::{Result, bail, ensure};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Deserialize;

/// The observation groups of a task file whose columns are named as the model's positions.
const POSITION_GROUPS: [&str; 3] = ["qpos", "joint_pos", "other_pos"];

/// The family of placements that an episode belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    Train {
        seed: u64,
    },
    Demonstration {
        seed: u64,
    },
    /// For files, which may be pretrained on beside demonstrations that are made on the spot.
    Recording {
        seed: u64,
    },
    Val,
    Test,
}

impl Split {
    pub fn name(self) -> &'static str {
        match self {
            Self::Train { .. } => "train",
            Self::Demonstration { .. } => "demonstration",
            Self::Recording { .. } => "recording",
            Self::Val => "val",
            Self::Test => "test",
        }
    }
}

/// Names the start of one episode. `Val` and `Test` hold no seed, so they are the same in every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub split: Split,
    pub episode: u64,
}

impl Placement {
    /// The episode's own random stream. The split is part of the key, so no two splits share one.
    pub(crate) fn stream(self) -> ChaCha8Rng {
        let (family, seed) = match self.split {
            Split::Train { seed } => (0, seed),
            Split::Demonstration { seed } => (1, seed),
            Split::Val => (2, 0),
            Split::Test => (3, 0),
            Split::Recording { seed } => (4, seed),
        };
        let mut key = [0; 32];
        for (bytes, word) in key.chunks_exact_mut(8).zip([family, seed, self.episode]) {
            bytes.copy_from_slice(&word.to_le_bytes());
        }
        ChaCha8Rng::from_seed(key)
    }

    /// For an environment that takes one number. `Val` counts up from 2³¹ and `Test` from 3 × 2³⁰,
    /// and all others lie below.
    pub fn seed(self) -> u32 {
        match self.split {
            Split::Val => (2 << 30) + self.episode as u32 % (1 << 30),
            Split::Test => (3 << 30) + self.episode as u32 % (1 << 30),
            _ => self.stream().random::<u32>() >> 1,
        }
    }

    /// The placement of `val` or `test` that has this [`Self::seed`], or else one for training.
    pub fn from_seed(seed: u64) -> Self {
        let episode = seed % (1 << 30);
        match seed >> 30 {
            2 => Self { split: Split::Val, episode },
            3 => Self { split: Split::Test, episode },
            _ => Self { split: Split::Train { seed }, episode: 0 },
        }
    }
}

impl std::fmt::Display for Placement {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} episode {}", self.split.name(), self.episode)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Actuation {
    /// An action of 1 asks for this joint speed, in rad/s.
    Velocity { max_speed: f32 },
    /// The joint's position target is its observed position plus `reach` × the action, within `range`.
    Target { reach: f32, range: [f32; 2] },
    /// +1 closes and −1 opens.
    Gripper,
    /// Passed on as it is, with −1 to 1 stretched over this range.
    Direct { range: [f32; 2] },
}

impl Actuation {
    /// A direct action in its own units. Any other is only clipped.
    pub fn stretch(self, action: f32) -> f32 {
        let Self::Direct { range: [low, high] } = self else { return action.clamp(-1.0, 1.0) };
        ((low + high) / 2.0 + action * (high - low) / 2.0).clamp(low, high)
    }

    /// Undoes [`Self::stretch`].
    pub fn shrink(self, value: f32) -> f32 {
        let Self::Direct { range: [low, high] } = self else { return value };
        (2.0 * value - low - high) / (high - low)
    }

    pub fn is_direct(self) -> bool {
        matches!(self, Self::Direct { .. })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ActionColumn {
    pub name: String,
    pub actuation: Actuation,
}

/// Neighbouring observation columns that belong together, such as `pot_position`.
#[derive(Clone, Debug, PartialEq)]
pub struct ObservationGroup {
    pub name: String,
    pub columns: Vec<String>,
}

/// An image in the observation, as [height × width × channels] bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct ImageSpec {
    pub name: String,
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl ImageSpec {
    pub fn bytes(&self) -> usize {
        self.height * self.width * self.channels
    }
}

/// A sequence of tokens in the observation. Each is below `vocabulary`, and 0 is padding.
#[derive(Clone, Debug, PartialEq)]
pub struct TokenSpec {
    pub name: String,
    pub length: usize,
    pub vocabulary: usize,
}

/// What a task's environments can do beyond a reset and a step. Callers ask this, and never where a
/// task came from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Capabilities {
    /// Simulate a model that zpolicy holds, to which `task.physics` and `task.reward` apply.
    pub model: bool,
    /// Simulate it in a second, faster way.
    pub fast_physics: bool,
    /// Copy and restore their state.
    pub snapshot: bool,
    pub render: bool,
    /// Give a scripted expert's actions.
    pub expert: bool,
    /// Take a whole segment in one request, through [`Environment::expect`].
    pub whole_segments: bool,
    /// Run past the task's own time limit.
    pub longer_horizon: bool,
}

/// The error of a run whose numbers blew up. It comes of the settings, and not of the machine.
#[derive(Debug)]
pub struct Diverged(pub String);

impl std::fmt::Display for Diverged {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// How the observations of a published data set line up with a task's.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    /// It applies to data whose array of this name has this many columns.
    pub array: String,
    pub width: usize,
    /// Rules as in `demos.observations`.
    pub map: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spec {
    pub name: String,
    /// The observation's named parts, by type: vectors, images and tokens.
    pub observations: Vec<ObservationGroup>,
    pub images: Vec<ImageSpec>,
    pub tokens: Vec<TokenSpec>,
    pub actions: Vec<ActionColumn>,
    /// Control steps a second.
    pub rate_hz: f64,
    /// Control steps until the time limit.
    pub horizon: usize,
    /// Taken from the reward of each skill that an agent uses.
    pub skill_cost: f32,
    pub layouts: Vec<Layout>,
    pub can: Capabilities,
}

impl Spec {
    pub fn observation_size(&self) -> usize {
        self.observations.iter().map(|group| group.columns.len()).sum()
    }

    pub fn observation_names(&self) -> impl Iterator<Item = &String> {
        self.observations.iter().flat_map(|group| &group.columns)
    }

    /// The observation column that holds a joint's position, or a part of a free joint's.
    pub fn position_column(&self, name: &str) -> Option<usize> {
        self.observation_names().position(|column| {
            column
                .split_once('.')
                .is_some_and(|(group, rest)| POSITION_GROUPS.contains(&group) && rest == name)
        })
    }

    pub(crate) fn check_action(&self, action: &[f32], step: usize) -> Result<()> {
        let expected = self.actions.len();
        ensure!(action.len() == expected, "{} takes {expected} actions, not {}", self.name, action.len());
        match action.iter().position(|value| value.is_nan()) {
            Some(index) => {
                bail!(Diverged(format!("the action for {} is NaN at step {step}", self.actions[index].name)))
            }
            None => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The task is over, and no more reward could follow.
    Terminal,
    /// The horizon cut the episode short.
    TimeLimit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Step {
    pub reward: f32,
    /// Whether the task's goal holds now. An episode succeeds if it holds at the last step.
    pub success: bool,
    /// Whether the task has no notion of success.
    pub is_unjudged: bool,
    /// The episode's score so far by the benchmark's own rule, if the task defines one.
    pub score: Option<f32>,
    pub end: Option<End>,
}

/// What a task remembers of an episode, beside the simulator's state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub goals_met: usize,
    /// With the step's number, it gives the observation's noise.
    pub noise_key: u64,
}

/// Enough to continue an episode exactly.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    pub steps: usize,
    pub state: Vec<f64>,
    pub progress: Progress,
}

/// What an environment will be asked next.
#[derive(Clone, Copy)]
pub enum Notice<'a> {
    Reset(Placement),
    /// [steps × actions]
    Steps(&'a [f32]),
}

pub trait Environment: Send {
    fn spec(&self) -> &Spec;

    /// Lets an environment in another process send many requests at once. The caller must then ask
    /// just that, until the episode ends.
    fn expect(&mut self, _: Notice) {}

    fn reset(&mut self, placement: Placement) -> Result<()>;

    /// One control step. Actions follow [`Spec::actions`] and are clipped to ±1.
    fn step(&mut self, action: &[f32]) -> Result<Step>;

    /// Appends the observation's vectors, in the order of [`Spec::observations`].
    fn observe(&self, observation: &mut Vec<f32>);

    /// Its images end to end, in the order of [`Spec::images`].
    fn images(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Its tokens end to end, in the order of [`Spec::tokens`].
    fn tokens(&self) -> Result<Vec<u32>> {
        Ok(Vec::new())
    }

    /// Writes the measured pose of each action column: a joint's angle, or 1 for an open gripper
    /// and 0 for a closed one, or the latest direct action in its own units.
    fn measure_pose(&self, pose: &mut [f32]);

    /// The numbers that another simulator reported beside its latest step, by name.
    fn info(&self) -> Vec<(String, f64)> {
        Vec::new()
    }

    /// Writes the scripted expert's next action, from any state. It keeps to its plan while its
    /// actions are taken or the arms are near it, and otherwise plans anew.
    fn expert_action(&mut self, _action: &mut [f32]) -> Result<()> {
        Err(no_expert(self.spec()))
    }

    /// The poses, [steps × actions], that the expert would head for in each of the next control
    /// steps, in the units of [`Self::measure_pose`]. It keeps to its plan while the arms are near it,
    /// and otherwise plans from the present state. Under a load the poses lead the arm by as much as tracking falls behind.
    fn expert_poses(&mut self, _steps: usize) -> Result<Vec<f32>> {
        Err(no_expert(self.spec()))
    }

    fn snapshot(&self) -> Option<Snapshot> {
        None
    }

    fn restore(&mut self, _: &Snapshot) -> Result<()> {
        bail!("the state of {} cannot be set", self.spec().name)
    }
}

pub fn no_expert(spec: &Spec) -> anyhow::Error {
    anyhow::anyhow!(
        "{} has no scripted expert. Use --agent random, or a learner other than bc and dagger",
        spec.name
    )
}
