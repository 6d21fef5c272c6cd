//! Skills on one task's robot: from a z to the controller that performs it.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use candle_core::Tensor;
use zpolicy_kernels::to_host;
use zpolicy_sim::{Environment, Task};
use zpolicy_skills::demos::Column;
use zpolicy_skills::{
    ActionRule, Decoded, DecoderKind, Feedback, Link, Motion, MotionPlanner, Skills, SkillsConfig, Space,
    Tracker,
};

use crate::agents::Controller;
use crate::pose_space::{PoseSpace, inputs};

/// What ties skills to a robot. Flat control needs none.
pub struct Performer {
    pub link: Link,
    space: PoseSpace,
    tracker: Tracker,
    /// What a column reads as if it drives nothing.
    usual_pose: Vec<f32>,
    /// The columns of the task's observation that the decoder reads.
    observed: Vec<usize>,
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
        let mut performer = Self::of_columns(&description.columns, description.space(), task, config)?;
        ensure!(
            (description.rate_hz - spec.rate_hz).abs() < 1e-6,
            "they run at {} Hz, and {} at {} Hz. Pretrain them again for this task",
            description.rate_hz,
            spec.name,
            spec.rate_hz
        );
        (performer.usual_pose, performer.feedback) = (description.mean.clone(), skills.feedback()?);
        let find = |name: &String| {
            spec.observation_names().position(|known| known == name).with_context(|| {
                format!(
                    "their decoder reads {name}, which {} does not observe. Pretrain them for this task",
                    spec.name
                )
            })
        };
        performer.observed = description.architecture.observations.iter().map(find).collect::<Result<_>>()?;
        let is_planned = performer.feedback.is_none() && description.space() == Space::Joints;
        ensure!(
            is_planned || config.actions == ActionRule::Tracking,
            "skills.actions=published needs open-loop joint angles. Set skills.actions=tracking"
        );
        if is_planned {
            performer.planner =
                Some(MotionPlanner::new(&performer.link, &performer.tracker, skills.device())?);
        }
        Ok(Some(performer))
    }

    /// For poses in these columns, whoever decodes them.
    pub fn of_columns(
        columns: &[Column],
        space: Space,
        task: &Arc<Task>,
        config: &SkillsConfig,
    ) -> Result<Self> {
        let (space, spec) = (PoseSpace::new(task, space)?, task.spec());
        Ok(Self {
            link: Link::new(columns, &space.columns, &spec.name, &config.map)?,
            tracker: Tracker::new(inputs(spec), spec.rate_hz, config),
            usual_pose: vec![0.0; columns.len()],
            observed: Vec::new(),
            planner: None,
            feedback: None,
            space,
        })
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

    /// What the decoder reads: the pose in its columns, and its part of the task's observation.
    pub fn context(&self, pose: &[f32], observation: &[f32]) -> Result<Vec<f32>> {
        let mut context = self.sense([pose])?;
        context.extend(self.observed.iter().map(|&column| observation[column]));
        Ok(context)
    }

    /// A controller for each row of `z`. `contexts` are from [`Self::context`], and `references` is as
    /// for [`MotionPlanner::plan`].
    pub fn controllers<'a>(
        &'a self,
        skills: &Skills,
        z: &Tensor,
        contexts: &[f32],
        references: &'a mut [f32],
        is_first: bool,
    ) -> Result<Vec<Box<dyn Controller + 'a>>> {
        let decoded = skills.decode(z, contexts)?;
        if let Some(planner) = &self.planner {
            let motions = planner.plan(&self.tracker, &decoded, references, is_first)?;
            return Ok(motions.into_iter().map(|motion| Box::new(motion) as _).collect());
        }
        let references = references.chunks_exact_mut(references.len() / z.dim(0)?);
        let following = |(course, reference)| Box::new(Following { performer: self, course, reference }) as _;
        Ok(self.courses(z, decoded)?.into_iter().zip(references).map(following).collect())
    }

    /// One for each row of `z`.
    pub fn courses(&self, z: &Tensor, decoded: Decoded) -> Result<Vec<Course>> {
        let plans = to_host(if self.feedback.is_some() { z } else { &decoded.poses })?;
        let course = |(plan, length): (&[f32], _)| Course { plan: plan.to_vec(), length, steps: 0 };
        Ok(plans.chunks_exact(plans.len() / z.dim(0)?).zip(decoded.lengths).map(course).collect())
    }

    /// Takes a course's next step. `action` comes in holding the measured pose.
    pub fn follow(
        &self,
        course: &mut Course,
        reference: &mut [f32],
        observation: &[f32],
        action: &mut [f32],
    ) -> Result<()> {
        let Self { link, space, tracker, usual_pose, feedback, .. } = self;
        let pose = match feedback {
            Some(decoder) => decoder.next(&course.plan, &self.context(action, observation)?, course.steps)?,
            None => course
                .plan
                .chunks(usual_pose.len())
                .nth(course.steps)
                .context("the skill has ended")?
                .to_vec(),
        };
        let mut target = space.measure(reference)?;
        link.to_robot(&pose, &mut target);
        tracker.step_toward(&space.approach(target, reference, tracker.max_step)?, reference, action);
        course.steps += 1;
        Ok(())
    }
}

impl Controller for Motion<'_> {
    fn is_finished(&self) -> bool {
        Motion::is_finished(self)
    }

    fn known_actions(&self) -> Option<Vec<f32>> {
        Motion::known_actions(self)
    }

    fn act(&mut self, environment: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        environment.measure_pose(action);
        self.step(action);
        Ok(())
    }
}

/// A skill whose joint angles are worked out step by step: by a closed-loop decoder, by inverse
/// kinematics, or by both.
#[derive(Default)]
pub struct Course {
    /// z for a closed-loop decoder, and otherwise [length × columns] poses.
    pub plan: Vec<f32>,
    pub length: usize,
    pub steps: usize,
}

struct Following<'a> {
    performer: &'a Performer,
    course: Course,
    reference: &'a mut [f32],
}

impl Controller for Following<'_> {
    fn is_finished(&self) -> bool {
        self.course.steps == self.course.length
    }

    fn act(&mut self, environment: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        let mut observation = Vec::new();
        if !self.performer.observed.is_empty() {
            environment.observe(&mut observation);
        }
        environment.measure_pose(action);
        self.performer.follow(&mut self.course, self.reference, &observation, action)
    }
}

/// Flat control: one given action, once.
pub struct SingleAction(pub Option<Vec<f32>>);

impl Controller for SingleAction {
    fn is_finished(&self) -> bool {
        self.0.is_none()
    }

    fn known_actions(&self) -> Option<Vec<f32>> {
        self.0.clone()
    }

    fn act(&mut self, _: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        action.copy_from_slice(&self.0.take().context("the skill has ended")?);
        Ok(())
    }
}
