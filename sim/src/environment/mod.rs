//! The interface through which the rest of zpolicy uses any simulator.

mod goal_space;
mod instructions;
mod members;
mod placement;
mod spec;

use anyhow::{Context, Result, bail};

pub use goal_space::{GOAL_GROUPS, GoalSpace, GoalTest};
pub use instructions::{Instructions, words, words_of};
pub use members::Members;
pub use placement::{Placement, Split};
pub use spec::{
    ActionColumn, Actuation, Capabilities, Diverged, ImageSpec, Layout, ObservationGroup, OneHot, Spec,
    TokenSpec,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// No more reward could follow. Gymnasium calls this `terminated`.
    Terminal,
    /// The horizon cut the episode short. Gymnasium calls this `truncated`.
    TimeLimit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Step {
    pub reward: f32,
    /// The task's goal holds now. An episode succeeds if it holds at the last step.
    pub success: bool,
    /// The task has no notion of success.
    pub is_unjudged: bool,
    /// This is the episode's score so far, if the benchmark defines one.
    pub score: Option<f32>,
    pub end: Option<End>,
}

/// Holds what a task remembers of an episode, beside the simulator's state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub goals_met: usize,
    /// With the step's number, this key seeds the observation noise.
    pub noise_key: u64,
    /// In a set of orders, this key gives the episode's goals and their wording.
    pub order_key: u64,
}

/// Holds enough to continue an episode exactly.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    pub steps: usize,
    pub state: Vec<f64>,
    pub progress: Progress,
}

/// Announces what an environment will be asked next.
#[derive(Clone, Copy)]
pub enum Notice<'a> {
    Reset(Placement),
    /// The commands are actions [steps × actions]. With `has_targets`, a column of [`Actuation::Target`]
    /// holds the target itself, and the action will be its distance from the measured pose, in reaches.
    Steps {
        commands: &'a [f32],
        has_targets: bool,
    },
}

pub trait Environment: Send {
    fn spec(&self) -> &Spec;

    /// Lets an environment in another process send many requests at once. The caller must then ask
    /// just that, until the episode ends.
    fn expect(&mut self, _: Notice) {}

    fn reset(&mut self, placement: Placement) -> Result<()>;

    /// Takes one control step. Actions follow [`Spec::actions`] and are clipped to ±1.
    fn step(&mut self, action: &[f32]) -> Result<Step>;

    /// Appends the observation's vectors, in the order of [`Spec::observations`].
    fn observe(&self, observation: &mut Vec<f32>);

    /// Returns the images end to end, in the order of [`Spec::images`].
    fn images(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Returns its own tokens end to end, without those of an instruction.
    fn tokens(&self) -> Result<Vec<u32>> {
        Ok(Vec::new())
    }

    /// Returns the sentence that the policy is told in this episode.
    fn instruction(&self) -> Option<String> {
        None
    }

    /// Returns the [`Spec::true_state`].
    fn true_state(&self) -> Vec<f32> {
        Vec::new()
    }

    /// Writes the measured pose of each action column: a joint's angle, or 1 for an open gripper
    /// and 0 for a closed one, or the latest direct action in its own units.
    fn measure_pose(&self, pose: &mut [f32]);

    /// Returns that pose.
    fn pose(&self) -> Vec<f32> {
        let mut pose = vec![0.0; self.spec().actions.len()];
        self.measure_pose(&mut pose);
        pose
    }

    /// Returns the numbers in the `info` of another simulator's latest step.
    fn info(&self) -> Vec<(String, f64)> {
        Vec::new()
    }

    /// Whether a person took the latest step in the caller's place. The pose then holds that person's action.
    fn is_overridden(&self) -> bool {
        false
    }

    /// Says what a real robot's latest observation lacked. An earlier reading stands in for that.
    fn lack(&self) -> Option<&str> {
        None
    }

    /// Writes the scripted expert's next action, from any state. It keeps to its plan while its
    /// actions are taken or the arms are near it, and otherwise plans anew.
    fn expert_action(&mut self, _action: &mut [f32]) -> Result<()> {
        Err(no_expert(self.spec()))
    }

    /// Returns the expert's target poses for the next control steps, as [steps × actions] in the units of
    /// [`Self::measure_pose`]. It keeps its plan while the arms are near it, and otherwise plans anew. Under
    /// a load, the poses lead the arm by as much as tracking falls behind.
    fn expert_poses(&mut self, _steps: usize) -> Result<Vec<f32>> {
        Err(no_expert(self.spec()))
    }

    fn snapshot(&self) -> Option<Snapshot> {
        None
    }

    fn restore(&mut self, _: &Snapshot) -> Result<()> {
        bail!("the state of {} cannot be set", self.spec().name)
    }

    /// Starts the episode of a [`Placement::seed`] so that [`Self::draw`] works. An environment with
    /// snapshots is drawn from those instead.
    fn reset_for_drawing(&mut self, _seed: u32) -> Result<()> {
        bail!("{} does not replay from a seed", self.spec().name)
    }

    /// Returns the present scene as [height × width × 3] RGB bytes.
    fn draw(&mut self, _width: usize, _height: usize) -> Result<Vec<u8>> {
        bail!("{} does not draw itself", self.spec().name)
    }
}

impl Spec {
    /// Returns all of [`Self::tokens`], which end with any instruction's.
    pub fn tokens_of(&self, environment: &dyn Environment) -> Result<Vec<u32>> {
        let mut tokens = environment.tokens()?;
        if let Some(instructions) = &self.instructions {
            let sentence =
                environment.instruction().context("the policy needs an instruction. Set task.instruction")?;
            tokens.extend(
                instructions.tokens(&sentence).with_context(|| format!("the instruction {sentence:?}"))?,
            );
        }
        Ok(tokens)
    }
}

pub(crate) fn no_expert(spec: &Spec) -> anyhow::Error {
    anyhow::anyhow!("{} has no scripted expert. Use --agent random, or a trained run", spec.name)
}
