//! A trained policy, for driving another simulator or a real arm.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use zpolicy_downstream::checkpoint::Checkpoint;
use zpolicy_downstream::{Hierarchy, Pacing, RemoteControl, image_shapes};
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
        Self::load_paced(path, settings, Pacing::default())
    }

    /// The same, for a policy that goes on past its horizon, or that keeps a robot's rate.
    pub fn load_paced(path: impl AsRef<Path>, settings: &[&str], pacing: Pacing) -> Result<Self> {
        let mut overrides = Layer::from_words(&Vec::from_iter(settings.iter().map(|&word| word.to_owned())))?;
        if pacing.realtime {
            overrides.0.entry("skills.latency").or_insert(0.0.into());
        }
        let request = Request { overrides, ..Request::default() };
        let path = path.as_ref();
        let in_run = || anyhow::Ok(find_checkpoint(path, None, &mut Log::default())?.1);
        let checkpoint = if path.is_file() { Checkpoint::read(path)? } else { in_run()? };
        let with_task = || anyhow::Ok(trained(&in_run()?, &request, &Device::Cpu)?.hierarchy);
        RemoteControl::new(alone(&checkpoint, &request)?.map_or_else(with_task, Ok)?.into(), pacing).map(Self)
    }

    /// Returns an endless policy with the same weights, at the start of an episode of its own.
    pub(crate) fn twin(&self) -> Result<Self> {
        RemoteControl::new(self.hierarchy().clone(), Pacing { endless: true, realtime: false }).map(Self)
    }

    pub(crate) fn hierarchy(&self) -> &Arc<Hierarchy> {
        self.0.hierarchy()
    }

    /// Returns what the demonstrations called one of [`Self::observations`] or [`Self::actions`], such as `elbow.pos`.
    pub fn recorded_name(&self, name: &str) -> String {
        self.hierarchy().skills.description.recorded_name(name).to_owned()
    }

    /// Tells whether it must be [told what to do](Self::instruct).
    pub fn follows_instructions(&self) -> bool {
        self.0.spec().instructions.is_some()
    }

    /// Counts the actions that follow from one observation. It is 1 unless whole segments do.
    pub fn chunk(&self) -> usize {
        self.0.chunk()
    }

    /// Says why the latest action holds the pose, if it does.
    pub fn held(&self) -> Option<&str> {
        self.0.held()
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
    /// taken as it is. A picture with no bytes is missing, as a number that is not finite is. Under `skills.margin` the
    /// pose is then held, and otherwise that is an error.
    pub fn act_seeing(
        &mut self,
        observation: &[f32],
        pose: &[f32],
        pictures: &[(&[u8], &[usize])],
    ) -> Result<Option<Vec<f32>>> {
        let hierarchy = self.hierarchy().clone();
        let spec = &hierarchy.spec;
        ensure!(
            pictures.len() == spec.images.len(),
            "{} pictures are given, and the policy takes {}. Give one for each camera",
            pictures.len(),
            spec.images.len()
        );
        let frame = || {
            let mut frame = Vec::new();
            for (image, &(pixels, axes)) in spec.images.iter().zip(pictures) {
                let is_final = spec.can.model && axes == image.shape && pixels.len() == image.bytes();
                frame.extend(if is_final { pixels.to_vec() } else { image.adapt(pixels, axes)? });
            }
            Ok(frame)
        };
        let missing = spec.images.iter().zip(pictures).find(|(_, (pixels, _))| pixels.is_empty());
        let lack = missing.map(|(image, _)| anyhow!("the picture {} is missing", image.name));
        self.0.act(observation, pose, lack.map_or(Ok(frame), Err))
    }
}
