//! A task's observation space, action space and timing.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Deserializer, Serialize};
use zpolicy_files::picture::{Crop, Shape, Span, adapt};

use super::instructions::MAX_WORDS;
use super::{GOAL_GROUPS, GoalSpace, GoalTest, Instructions, Members};
use crate::config::TaskConfig;

/// This group holds the goal that a reset gives. If it is as wide as all before it, it is a whole observation.
const WHOLE_GOAL: &str = "goal";
/// These observation groups of a task file name their columns after the model's `qpos`.
const POSITION_GROUPS: [&str; 3] = ["qpos", "joint_pos", "other_pos"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Actuation {
    /// An action of 1 asks for this joint speed, in rad/s.
    Velocity { max_speed: f32 },
    /// The joint's position target is its observed position plus `reach` × the action, within `range`.
    Target {
        reach: f32,
        #[serde(deserialize_with = "open_ended")]
        range: [f32; 2],
    },
    /// +1 closes and −1 opens.
    Gripper,
    /// The action is scaled from ±1 to this range, and passed on. Equal ends lock it.
    Direct { range: [f32; 2] },
}

/// JSON has no infinity, and holds `null` for the ends of a joint without limits.
fn open_ended<'de, D: Deserializer<'de>>(range: D) -> Result<[f32; 2], D::Error> {
    let [low, high] = <[Option<f32>; 2]>::deserialize(range)?;
    Ok([low.unwrap_or(f32::NEG_INFINITY), high.unwrap_or(f32::INFINITY)])
}

impl Actuation {
    /// Scales a direct action to its own units, and clips any other to ±1.
    pub fn stretch(self, action: f32) -> f32 {
        let Self::Direct { range: [low, high] } = self else { return action.clamp(-1.0, 1.0) };
        ((low + high) / 2.0 + action * (high - low) / 2.0).clamp(low, high)
    }

    /// Undoes [`Self::stretch`].
    pub fn shrink(self, value: f32) -> f32 {
        let Self::Direct { range: [low, high] } = self else { return value };
        if low == high { 0.0 } else { (2.0 * value - low - high) / (high - low) }
    }

    /// Scales a direct action to the nearest whole number inside its range.
    fn stretch_to_integer(self, action: f32) -> f32 {
        let Self::Direct { range: [low, high] } = self else { return action };
        self.stretch(action).round().min(high.floor()).max(low.ceil())
    }

    /// Finds an action that stretches to exactly this value, which [`Self::shrink`] may miss by rounding.
    pub fn shrink_exactly(self, value: f32) -> f32 {
        let mut low = -1.0_f32;
        let mut high = 1.0;
        // This many halvings reach the smallest gap between two floats.
        for _ in 0..152 {
            let middle = low.midpoint(high);
            *(if self.stretch(middle) < value { &mut low } else { &mut high }) = middle;
        }
        high
    }

    pub fn is_direct(self) -> bool {
        matches!(self, Self::Direct { .. })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ActionColumn {
    pub name: String,
    pub actuation: Actuation,
}

impl ActionColumn {
    /// Returns a direct action for each range, named by its number.
    pub(crate) fn numbered(ranges: impl Iterator<Item = [f32; 2]>) -> Vec<Self> {
        let column =
            |(index, range)| Self { name: format!("action.{index}"), actuation: Actuation::Direct { range } };
        ranges.enumerate().map(column).collect()
    }
}

/// Names a run of neighbouring observation columns, such as `pot_pos`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObservationGroup {
    pub name: String,
    pub columns: Vec<String>,
}

impl ObservationGroup {
    /// Each column is called by the group's name, a dot and one of `parts`.
    pub fn new(name: &str, parts: impl IntoIterator<Item: std::fmt::Display>) -> Self {
        Self {
            name: name.to_owned(),
            columns: parts.into_iter().map(|part| format!("{name}.{part}")).collect(),
        }
    }
}

/// Marks an observation group that is a flattened `Discrete` or `MultiDiscrete`: each choice's options lie end to end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OneHot {
    pub group: String,
    /// This is the environment's own number for the first option of each choice.
    pub firsts: Vec<f32>,
    /// Each choice has this many options.
    pub options: Vec<usize>,
}

/// Describes an observed image of bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageSpec {
    pub name: String,
    pub shape: Shape,
    /// The image shows this part of its camera's picture.
    pub crop: Crop,
    /// The values that its bytes stand for, if its camera gives other numbers than bytes.
    pub span: Option<Span>,
}

impl ImageSpec {
    pub fn bytes(&self) -> usize {
        self.shape.iter().product()
    }

    /// Makes the image from its camera's picture, which has these axes.
    pub fn adapt(&self, pixels: &[u8], axes: &[usize]) -> Result<Vec<u8>> {
        adapt(pixels, axes, self.crop, self.shape).with_context(|| format!("the picture {}", self.name))
    }

    /// Returns what `task.blank` shows in its place.
    pub fn blank(&self) -> Vec<u8> {
        vec![128; self.bytes()]
    }
}

/// Describes an observed sequence of tokens. Each is below `vocabulary`, and 0 is padding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TokenSpec {
    pub name: String,
    pub length: usize,
    pub vocabulary: usize,
}

/// States what a task's environments can do beyond reset and step. Callers never ask for its origin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Capabilities {
    /// They simulate a model that zpolicy holds, to which `task.physics` and `task.reward` apply.
    pub model: bool,
    /// They have a second, faster simulation.
    pub fast_physics: bool,
    /// They can copy and restore their state.
    pub snapshot: bool,
    /// They can be filmed: from their snapshots, or else by [`Environment::draw`].
    pub render: bool,
    pub expert: bool,
    /// Their package has oracles, whose play stands in for demonstrations.
    pub play: bool,
    /// They take a whole segment in one request, through [`Environment::expect`].
    pub whole_segments: bool,
    /// They are the worlds of a `VectorEnv`, which start their episodes together and step together.
    pub only_lockstep: bool,
    /// They can run past the task's own time limit.
    pub longer_horizon: bool,
    /// There is just one, a real robot, which moves only in episodes that the user asked for.
    pub real: bool,
    /// There is none, since the task is a data set alone.
    pub only_data: bool,
}

impl Capabilities {
    /// Whether episodes may be run for zpolicy's own ends, such as a check or a validation.
    pub fn is_simulated(self) -> bool {
        !self.real && !self.only_data
    }
}

/// Maps the observation columns of a published data set onto a task's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    /// It applies to data whose array of this name has this many columns.
    pub array: String,
    pub width: usize,
    /// The rules are written as in `demos.observations`.
    pub map: Vec<String>,
}

/// Says all that acting in a task needs. Checkpoints store it as JSON, so a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub name: String,
    /// An observation has named parts of three types: vectors, images and tokens.
    pub observations: Vec<ObservationGroup>,
    pub one_hots: Vec<OneHot>,
    pub images: Vec<ImageSpec>,
    pub tokens: Vec<TokenSpec>,
    /// The size of the true state, which only critics and auxiliary tasks may read.
    pub true_state: usize,
    /// In a set of orders, this part of the true state is the next goal, one-hot.
    pub next_goal: Range<usize>,
    /// A task of one order of goals wants the observed columns of these names near these values.
    pub goal_values: Vec<(String, f32)>,
    pub instructions: Option<Instructions>,
    pub members: Members,
    /// It is known if the reward tells only whether a [goal](Self::goal_space) is met.
    pub goal_test: Option<GoalTest>,
    pub actions: Vec<ActionColumn>,
    /// The simulator takes whole numbers. Each range then reaches half a step past its first and its last.
    pub integer_actions: bool,
    /// Discrete actions choose among this many options each. Every option then has an action column, and the
    /// highest wins.
    pub choices: Vec<usize>,
    /// This is the environment's own number for the first option of each choice, as `Discrete.start`.
    /// [`Self::own_action`] and [`Self::pose_of`] count from 0 all the same.
    pub first_choices: Vec<f32>,
    /// These action columns have no finite limits. Their ranges are placeholders, so the task cannot be run.
    pub unbounded_actions: Vec<usize>,
    /// This is the control frequency, as robosuite's `control_freq`.
    pub rate_hz: f64,
    /// The time limit falls after this many control steps.
    pub horizon: usize,
    /// The simulator declares no time limit, and this is the horizon that it gets unless one is set.
    pub guessed_horizon: Option<usize>,
    /// A success at any step makes the episode one.
    pub success_stays: bool,
    /// This is subtracted from the reward for each skill that an agent uses.
    pub skill_cost: f32,
    pub layouts: Vec<Layout>,
    /// The version of each package that a worker runs, or a hash of it if it is the user's own.
    pub software: BTreeMap<String, String>,
    pub can: Capabilities,
}

impl Spec {
    /// Adds an instruction to the observation, if the task has sentences of its `own` or is given any.
    pub(crate) fn instruct(&mut self, config: &TaskConfig, own: &[String]) -> Result<()> {
        self.instructions = Instructions::new(config, own)?;
        self.tokens.extend(self.instructions.iter().map(|instructions| TokenSpec {
            name: "instruction".to_owned(),
            length: MAX_WORDS,
            vocabulary: instructions.vocabulary.len() + 1,
        }));
        Ok(())
    }

    /// Returns `task.instruction`, which an environment gives in place of its own.
    pub fn given_instruction(&self) -> Option<String> {
        self.instructions.as_ref()?.given.clone()
    }

    /// Returns the columns of the achieved goal, the desired one and their offset, however the task judges them.
    pub fn goal_columns(&self) -> Option<[Range<usize>; 3]> {
        if let Some(desired) = self.group(WHOLE_GOAL).filter(|goal| goal.len() == goal.start) {
            return Some([0..desired.start, desired, 0..0]);
        }
        let [achieved, desired, offset] = GOAL_GROUPS.map(|name| self.group(name));
        Some([achieved?, desired?, offset?])
    }

    /// Tells whether an observed column changes with the desired goal.
    pub fn shows_goal(&self, column: usize) -> bool {
        self.goal_columns().is_some_and(|[_, shown @ ..]| shown.iter().any(|own| own.contains(&column)))
    }

    pub fn goal_space(&self) -> Option<GoalSpace> {
        let [achieved, desired, offset] = self.goal_columns()?;
        let test = if offset.is_empty() { GoalTest { within: 0.0, ends: true } } else { self.goal_test? };
        Some(GoalSpace { achieved, desired, offset, test })
    }

    fn group(&self, name: &str) -> Option<Range<usize>> {
        let index = self.observations.iter().position(|group| group.name == name)?;
        let first = self.observations[..index].iter().map(|group| group.columns.len()).sum();
        Some(first..first + self.observations[index].columns.len())
    }

    /// Lists the observed columns that a data set must have. A whole goal is none of them, since any row is one.
    pub fn recorded_names(&self) -> impl Iterator<Item = &String> {
        let goal = self.goal_space().filter(GoalSpace::is_whole).map_or(0..0, |goals| goals.desired);
        self.observation_names()
            .enumerate()
            .filter_map(move |(column, name)| (!goal.contains(&column)).then_some(name))
    }

    /// Counts the numbers of an action in the simulator's own form.
    pub fn own_action_size(&self) -> usize {
        if self.choices.is_empty() { self.actions.len() } else { self.choices.len() }
    }

    /// Returns an action in the simulator's own form: in its units, or as the number of each chosen option.
    pub fn own_action(&self, action: &[f32]) -> Vec<f32> {
        // A trace holds clipped actions, and they must come to the same when it is replayed.
        let mut clipped = action.iter().map(|value| value.clamp(-1.0, 1.0));
        if self.choices.is_empty() {
            let stretch =
                if self.integer_actions { Actuation::stretch_to_integer } else { Actuation::stretch };
            return self
                .actions
                .iter()
                .zip(clipped)
                .map(|(column, value)| stretch(column.actuation, value))
                .collect();
        }
        let highest = |&options: &usize| {
            clipped
                .by_ref()
                .take(options)
                .enumerate()
                .reduce(|best, next| if next.1 > best.1 { next } else { best })
                .map_or(0.0, |(option, _)| option as f32)
        };
        self.choices.iter().map(highest).collect()
    }

    /// Returns an action in the simulator's own form as skills hold it, which is one-hot for each choice.
    pub fn pose_of(&self, own: &[f32]) -> Vec<f32> {
        if self.choices.is_empty() {
            return own.to_vec();
        }
        let one_hot = |(&options, &chosen): (&usize, &f32)| {
            (0..options).map(move |option| f32::from(option as f32 == chosen))
        };
        self.choices.iter().zip(own).flat_map(one_hot).collect()
    }

    /// Undoes [`Self::own_action`] exactly.
    pub fn action_from_own(&self, own: &[f32]) -> Vec<f32> {
        self.actions
            .iter()
            .zip(self.pose_of(own))
            .map(|(column, value)| column.actuation.shrink_exactly(value))
            .collect()
    }

    /// Whether the robot's pose is known without any observation. A direct action is no pose.
    pub fn has_pose(&self) -> bool {
        !self.actions.iter().all(|action| action.actuation.is_direct())
    }

    pub fn observation_size(&self) -> usize {
        self.observations.iter().map(|group| group.columns.len()).sum()
    }

    pub fn observation_names(&self) -> impl Iterator<Item = &String> {
        self.observations.iter().flat_map(|group| &group.columns)
    }

    pub fn observation_column(&self, name: &str) -> Option<usize> {
        self.observation_names().position(|known| known == name)
    }

    pub fn action_names(&self) -> Vec<String> {
        self.actions.iter().map(|action| action.name.clone()).collect()
    }

    /// Finds the observation column that holds a joint's position, or a part of a free joint's.
    pub fn position_column(&self, name: &str) -> Option<usize> {
        let is_position = |(group, rest)| POSITION_GROUPS.contains(&group) && rest == name;
        self.observation_names().position(|column| column.split_once('.').is_some_and(is_position))
    }

    /// Returns the action that keeps the joints still and the grippers open.
    pub(crate) fn resting_action(&self) -> Vec<f32> {
        self.actions
            .iter()
            .map(|column| if column.actuation == Actuation::Gripper { -1.0 } else { 0.0 })
            .collect()
    }

    pub(crate) fn check_bounded(&self) -> Result<()> {
        let Some(&first) = self.unbounded_actions.first() else { return Ok(()) };
        let others = match self.unbounded_actions.len() - 1 {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        let column = &self.actions[first].name;
        bail!(
            "{} declares no finite limits for {column}{others}. Set task.action_limits=LOW:HIGH, or \
             task.action_limits={column}=LOW:HIGH for one, or give skills.demos to take them from",
            self.name
        )
    }

    pub(crate) fn check_action(&self, action: &[f32], step: usize) -> Result<()> {
        let expected = self.actions.len();
        ensure!(action.len() == expected, "{} takes {expected} actions, not {}", self.name, action.len());
        for (value, ActionColumn { name, .. }) in action.iter().zip(&self.actions) {
            ensure!(!value.is_nan(), Diverged(format!("the action for {name} is NaN at step {step}")));
        }
        Ok(())
    }
}

/// Marks an error in which the numbers blew up. The settings caused it, so a retry would not help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Diverged(pub String);
