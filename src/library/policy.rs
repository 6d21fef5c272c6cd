//! A trained policy, for driving another simulator or a real arm.

use std::path::Path;

use anyhow::{Result, ensure};
use zpolicy_downstream::checkpoint::Checkpoint;
use zpolicy_downstream::{RemoteControl, image_shapes};
use zpolicy_kernels::Device;

use crate::config::Layer;
use crate::process::Log;
use crate::run::{Request, alone, find_checkpoint, trained};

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
        let request = Request { overrides, ..Request::default() };
        let path = path.as_ref();
        let in_run = || anyhow::Ok(find_checkpoint(path, None, &mut Log::default())?.1);
        let checkpoint = if path.is_file() { Checkpoint::read(path)? } else { in_run()? };
        let with_task = || anyhow::Ok(trained(&in_run()?, &request, &Device::Cpu)?.hierarchy);
        RemoteControl::new(alone(&checkpoint, &request)?.map_or_else(with_task, Ok)?).map(Self)
    }

    /// The names of the observation's numbers, in order.
    pub fn observations(&self) -> Vec<String> {
        self.0.spec().observation_names().cloned().collect()
    }

    /// The name of each picture that it takes, with its height, width and channels.
    pub fn cameras(&self) -> Vec<(String, [usize; 3])> {
        image_shapes(self.0.spec())
    }

    /// The names of the numbers of an action and of a pose, in order.
    pub fn actions(&self) -> Vec<String> {
        self.0.spec().action_names()[..self.0.spec().own_action_size()].to_vec()
    }

    /// Control steps a second.
    pub fn rate_hz(&self) -> f64 {
        self.0.spec().rate_hz
    }

    /// Makes the next step the first of an episode.
    pub fn reset(&mut self) {
        self.0.reset();
    }

    /// Tells it what to do, from its next skill on. It fails if the sentence has a word that it does not know.
    pub fn instruct(&mut self, sentence: &str) -> Result<()> {
        self.0.instruct(sentence)
    }

    /// The next action, or `None` once the policy has stopped or its horizon has passed.
    ///
    /// `pose` holds each joint's angle, and 1 for an open gripper or 0 for a closed one. The action
    /// holds each joint's speed as a share of its most, and +1 to close a gripper. A direct action,
    /// such as a Gymnasium environment's, is in its own units, and a discrete one is its option's number. For a position target it is the step
    /// from the pose, as a share of the most. `pose` may be empty if each action is direct or has its
    /// joint's position in the observation.
    pub fn act(&mut self, observation: &[f32], pose: &[f32]) -> Result<Option<Vec<f32>>> {
        self.act_seeing(observation, pose, &[])
    }

    /// Like [`Self::act`], with the bytes and the axes of a picture for each of [`Self::cameras`].
    ///
    /// Pictures are cropped and resized as the task's are. If zpolicy draws the task, one of the final shape is
    /// taken as it is.
    pub fn act_seeing(
        &mut self,
        observation: &[f32],
        pose: &[f32],
        pictures: &[(&[u8], &[usize])],
    ) -> Result<Option<Vec<f32>>> {
        let spec = self.0.spec();
        let mut frame = Vec::new();
        ensure!(
            pictures.len() == spec.images.len(),
            "{} pictures are given, and the policy takes {}. Give one for each camera",
            pictures.len(),
            spec.images.len()
        );
        for (image, &(pixels, axes)) in spec.images.iter().zip(pictures) {
            let is_final = spec.can.model && axes == image.shape && pixels.len() == image.bytes();
            frame.extend(if is_final { pixels.to_vec() } else { image.adapt(pixels, axes)? });
        }
        self.0.act(observation, pose, frame)
    }
}
