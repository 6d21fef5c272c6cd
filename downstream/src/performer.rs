//! Skills on one task's robot: from a z to the controller that performs it.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use candle_core::Tensor;
use zpolicy_kernels::to_host;
use zpolicy_sim::{Actuation, Environment, Hands, Spec, Task};
use zpolicy_skills::demos::{Column, Role};
use zpolicy_skills::{
    ActionRule, DecoderKind, Feedback, Link, Motion, MotionPlanner, Skills, SkillsConfig, Space, Tracker,
};

use crate::agents::Controller;

/// A robot's pose as skills name it: its joints or its hands, and its grippers.
pub struct PoseSpace {
    pub columns: Vec<Column>,
    /// For hand poses: the task, and idle solvers for the threads to borrow.
    hands: Option<(Arc<Task>, Mutex<Vec<Hands>>)>,
    /// Where the grippers are among the actions.
    grippers: Vec<usize>,
}

impl PoseSpace {
    pub fn new(task: &Arc<Task>, space: Space) -> Result<Self> {
        let role = |speed: Option<f32>| if speed.is_some() { Role::Joint } else { Role::Gripper };
        let named = task.spec().actions.iter().zip(speeds(task.spec()));
        let mut columns: Vec<_> =
            named.map(|(action, speed)| Column { name: action.name.clone(), role: role(speed) }).collect();
        let grippers = (0..columns.len()).filter(|&index| columns[index].role == Role::Gripper).collect();
        if space == Space::Joints {
            return Ok(Self { columns, hands: None, grippers });
        }
        let hands = task.hands()?;
        columns.retain(|column| column.role == Role::Gripper);
        columns.splice(..0, hands.columns().into_iter().map(|name| Column { name, role: Role::Hand }));
        Ok(Self { columns, hands: Some((task.clone(), Mutex::new(vec![hands]))), grippers })
    }

    /// `pose` is in the order of the actions.
    pub fn measure(&self, pose: &[f32]) -> Result<Vec<f32>> {
        let mut values = vec![0.0; self.columns.len() - self.grippers.len()];
        if !self.with_hands(|hands| hands.measure(pose, &mut values))? {
            return Ok(pose.to_vec());
        }
        values.extend(self.grippers.iter().map(|&index| pose[index]));
        Ok(values)
    }

    /// The pose, in the order of the actions, that leads from `pose` toward `target` in this space.
    fn approach(&self, target: Vec<f32>, pose: &[f32], max_step: f32) -> Result<Vec<f32>> {
        let (mut next, (wanted, openness)) =
            (pose.to_vec(), target.split_at(target.len() - self.grippers.len()));
        if !self.with_hands(|hands| hands.follow(wanted, &mut next, max_step))? {
            return Ok(target);
        }
        self.grippers.iter().zip(openness).for_each(|(&index, &value)| next[index] = value);
        Ok(next)
    }

    /// Returns whether this space has hands.
    fn with_hands(&self, work: impl FnOnce(&mut Hands)) -> Result<bool> {
        let Some((task, idle)) = &self.hands else { return Ok(false) };
        let idle = || idle.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let taken = idle().pop();
        let mut hands = taken.map_or_else(|| task.hands(), Ok)?;
        work(&mut hands);
        idle().push(hands);
        Ok(true)
    }
}

/// The rad/s that each action of 1 asks for, or `None` for a gripper.
pub(crate) fn speeds(spec: &Spec) -> impl Iterator<Item = Option<f32>> {
    spec.actions.iter().map(|column| match column.actuation {
        Actuation::Velocity { max_speed } => Some(max_speed),
        Actuation::Gripper => None,
    })
}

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
