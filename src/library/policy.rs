//! A trained policy, for driving another simulator or a real arm.

use std::path::Path;

use anyhow::{Result, ensure};
use zpolicy_downstream::RemoteControl;
use zpolicy_kernels::Device;

use crate::config::Layer;
use crate::process::console::Log;
use crate::run::find_checkpoint;
use crate::run::trained::{Request, trained};

/// A greedy policy that acts one control step at a time, just as it does in `zpolicy eval`.
///
/// ```no_run
/// # fn measure() -> (Vec<f32>, Vec<f32>) { (vec![], vec![]) }
/// # fn send(_: &[f32]) {}
/// let mut policy = zpolicy::Policy::load("runs/lift", &[])?;
/// loop {
///     let (observation, pose) = measure();
///     let Some(action) = policy.act(&observation, &pose)? else { break };
///     send(&action);
/// }
/// # zpolicy::Result::<()>::Ok(())
/// ```
pub struct Policy(RemoteControl);

impl Policy {
    /// Loads a run's last checkpoint, or a checkpoint file. `settings` are words such as `task.horizon=100`.
    pub fn load(path: impl AsRef<Path>, settings: &[&str]) -> Result<Self> {
        let overrides = Layer::from_words(&Vec::from_iter(settings.iter().map(|&word| word.to_owned())))?;
        let (_, checkpoint) = find_checkpoint(path.as_ref(), None, &mut Log::default())?;
        let request = Request { overrides, ..Request::default() };
        let load = move || {
            let trainer = trained(&checkpoint, &request, &Device::Cpu)?.trainer;
            ensure!(
                !trainer.task().has_cameras(),
                "it observes cameras, and a policy that is stepped from outside takes only vectors"
            );
            Ok(trainer)
        };
        RemoteControl::start(load).map(Self)
    }

    /// The names of the observation's numbers, in order.
    pub fn observations(&self) -> Vec<String> {
        self.0.spec.observation_names().cloned().collect()
    }

    /// The names of the numbers of an action and of a pose, in order.
    pub fn actions(&self) -> Vec<String> {
        self.0.spec.actions.iter().map(|action| action.name.clone()).collect()
    }

    /// Control steps a second.
    pub fn rate_hz(&self) -> f64 {
        self.0.spec.rate_hz
    }

    /// Makes the next step the first of an episode.
    pub fn reset(&mut self) {
        self.0.reset();
    }

    /// The next action, or `None` once the policy has stopped or its horizon has passed.
    ///
    /// `pose` holds each joint's angle, and 1 for an open gripper or 0 for a closed one. The action
    /// holds each joint's speed as a share of its most, and +1 to close a gripper. A direct action,
    /// such as a Gymnasium environment's, is in its own units. For a position target it is the step
    /// from the pose, as a share of the most. `pose` may be empty if each action is direct or has its
    /// joint's position in the observation.
    pub fn act(&mut self, observation: &[f32], pose: &[f32]) -> Result<Option<Vec<f32>>> {
        self.0.act(observation, pose)
    }
}
