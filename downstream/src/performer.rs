//! Skills on one task's robot: from a z to the controller that performs it.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use candle_core::Tensor;
use zpolicy_kernels::to_host;
use zpolicy_sim::{Environment, Task};
use zpolicy_skills::{
    ActionRule, DecoderKind, Feedback, Link, Motion, MotionPlanner, Skills, SkillsConfig, Space, Tracker,
};

use crate::agents::Controller;
use crate::pose_space::{PoseSpace, speeds};

/// What ties skills to a robot. Flat control needs none.
pub struct Performer {
    pub link: Link,
    space: PoseSpace,
    tracker: Tracker,
    /// What a column reads as if it drives nothing.
    usual_pose: Vec<f32>,
    /// Where every action is known from the start.
    planner: Option<MotionPlanner>,
    feedback: Option<Feedback>,
}

impl Performer {
    pub fn new(skills: &Skills, task: &Arc<Task>, config: &SkillsConfig) -> Result<Option<Self>> {
        let (description, spec) = (&skills.description, task.spec());
        if description.architecture.decoder == DecoderKind::None {
            let same_actions = description
                .columns
                .iter()
                .map(|column| &column.name)
                .eq(spec.actions.iter().map(|action| &action.name));
            ensure!(
                same_actions,
                "they are the flat actions of another robot. Set skills.decoder=none in place of the file"
            );
            return Ok(None);
        }
        let space = PoseSpace::new(task, description.space())?;
        let link = Link::new(&description.columns, &space.columns, &spec.name, &config.map)?;
        ensure!(
            (description.rate_hz - spec.rate_hz).abs() < 1e-6,
            "they run at {} Hz, and {} at {} Hz. Pretrain them again for this task",
            description.rate_hz,
            spec.name,
            spec.rate_hz
        );
        let (tracker, feedback) = (Tracker::new(speeds(spec), spec.rate_hz, config), skills.feedback()?);
        let is_planned = feedback.is_none() && description.space() == Space::Joints;
        ensure!(
            is_planned || config.actions == ActionRule::Tracking,
            "skills.actions=published needs open-loop joint angles. Set skills.actions=tracking"
        );
        let planner = is_planned.then(|| MotionPlanner::new(&link, &tracker, skills.device())).transpose()?;
        Ok(Some(Self { link, space, tracker, usual_pose: description.mean.clone(), planner, feedback }))
    }

    /// From the robot's `poses`, each in the order of its actions, to [poses × the skills' columns].
    pub fn sense<'p>(&self, poses: impl IntoIterator<Item = &'p [f32]>) -> Result<Vec<f32>> {
        let mut sensed = Vec::new();
        for pose in poses {
            let mut row = self.usual_pose.clone();
            self.link.to_skills(&self.space.measure(pose)?, &mut row);
            sensed.append(&mut row);
        }
        Ok(sensed)
    }

    /// A controller for each row of `z`. `sensed` is from [`Self::sense`], and `references` is as
    /// for [`MotionPlanner::plan`].
    pub fn controllers<'a>(
        &'a self,
        skills: &Skills,
        z: &Tensor,
        sensed: &[f32],
        references: &'a mut [f32],
        is_first: bool,
    ) -> Result<Vec<Box<dyn Controller + 'a>>> {
        let decoded = skills.decode(z, sensed)?;
        if let Some(planner) = &self.planner {
            let motions = planner.plan(&self.tracker, &decoded, references, is_first)?;
            return Ok(motions.into_iter().map(|motion| Box::new(motion) as _).collect());
        }
        let (episodes, plans) =
            (z.dim(0)?, to_host(if self.feedback.is_some() { z } else { &decoded.poses })?);
        let references = references.chunks_exact_mut(references.len() / episodes);
        let lanes = plans.chunks_exact(plans.len() / episodes).zip(decoded.lengths).zip(references);
        let following = |((plan, length), reference): ((&[f32], _), _)| {
            Box::new(Following { performer: self, plan: plan.to_vec(), length, steps: 0, reference }) as _
        };
        Ok(lanes.map(following).collect())
    }
}

impl Controller for Motion<'_> {
    fn is_finished(&self) -> bool {
        Motion::is_finished(self)
    }

    fn act(&mut self, environment: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        environment.measure_pose(action);
        self.step(action);
        Ok(())
    }
}

/// A skill whose joint angles are worked out step by step: by a closed-loop decoder, by inverse
/// kinematics, or by both.
struct Following<'a> {
    performer: &'a Performer,
    /// z for a closed-loop decoder, and otherwise [length × columns] poses.
    plan: Vec<f32>,
    length: usize,
    steps: usize,
    reference: &'a mut [f32],
}

impl Controller for Following<'_> {
    fn is_finished(&self) -> bool {
        self.steps == self.length
    }

    fn act(&mut self, environment: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        let Performer { link, space, tracker, usual_pose, feedback, .. } = self.performer;
        environment.measure_pose(action);
        let pose = match feedback {
            Some(decoder) => decoder.next(&self.plan, &self.performer.sense([&*action])?, self.steps)?,
            None => {
                self.plan.chunks(usual_pose.len()).nth(self.steps).context("the skill has ended")?.to_vec()
            }
        };
        let mut target = space.measure(self.reference)?;
        link.to_robot(&pose, &mut target);
        tracker.step_toward(
            &space.approach(target, self.reference, tracker.max_step)?,
            self.reference,
            action,
        );
        self.steps += 1;
        Ok(())
    }
}

/// Flat control: one given action, once.
pub struct SingleAction(pub Option<Vec<f32>>);

impl Controller for SingleAction {
    fn is_finished(&self) -> bool {
        self.0.is_none()
    }

    fn act(&mut self, _: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        action.copy_from_slice(&self.0.take().context("the skill has ended")?);
        Ok(())
    }
}
