//! Executes skills that someone else chooses, one control step at a time.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use candle_core::Tensor;
use zpolicy_sim::{Spec, Task};
use zpolicy_skills::demos::{Column, Role};
use zpolicy_skills::{ActionRule, Skills, SkillsConfig};

use super::PoseSpace;
use super::executor::{SkillExecutor, SkillPlan};

pub struct SkillStepper {
    executor: SkillExecutor,
    skill: SkillPlan,
    /// Empty until an episode's first step.
    reference: Vec<f32>,
    /// The observation before the latest action.
    previous: Vec<f32>,
}

impl SkillStepper {
    /// Makes one for [`Self::start_skill`], whose observations follow `spec`.
    pub fn of_skills(skills: &Skills, task: &Arc<Task>, spec: &Spec, config: &SkillsConfig) -> Result<Self> {
        let space = PoseSpace::new(task, skills.description.space())?;
        let executor =
            SkillExecutor::new(skills, spec, space, config)?.context("flat control has no skills")?;
        Self::new(executor, config)
    }

    /// Makes one for [`Self::start_poses`], with columns that are named as the task's actions or in `skills.map`.
    pub fn of_columns(names: &[String], task: &Arc<Task>, config: &SkillsConfig) -> Result<Self> {
        let space = PoseSpace::of_joints(task.spec());
        let column = |name: &String| {
            let known = space.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
            Column { name: name.clone(), role: known.map_or(Role::State, |column| column.role) }
        };
        let columns: Vec<_> = names.iter().map(column).collect();
        Self::new(SkillExecutor::of_columns(&columns, space, task.spec(), config)?, config)
    }

    fn new(executor: SkillExecutor, config: &SkillsConfig) -> Result<Self> {
        ensure!(config.actions == ActionRule::Tracking, "this needs skills.actions=tracking");
        Ok(Self { executor, skill: SkillPlan::default(), reference: Vec::new(), previous: Vec::new() })
    }

    /// The robot's columns that nothing drives.
    pub fn absent(&self) -> &[String] {
        &self.executor.link.absent
    }

    pub fn reset(&mut self) {
        self.skill = SkillPlan::default();
        self.reference.clear();
        self.previous.clear();
    }

    /// `pose` and the task's `observation` are as measured now.
    pub fn start_skill(
        &mut self,
        skills: &Skills,
        z: &[f32],
        pose: &[f32],
        observation: &[f32],
    ) -> Result<()> {
        let row = Tensor::from_slice(z, (1, skills.latent().size()), skills.device())?;
        let is_first = self.reference.is_empty();
        let decoded =
            skills.decode(&row, &self.executor.context(pose, is_first, observation, &self.previous)?)?;
        self.skill = self.executor.plans(&[z], decoded)?.remove(0);
        Ok(())
    }

    /// `poses` is [steps × columns].
    pub fn start_poses(&mut self, poses: Vec<f32>) {
        self.skill = SkillPlan {
            length: poses.len() / self.executor.usual_pose.len(),
            plan: poses,
            ..SkillPlan::default()
        };
    }

    /// Maps the measured pose to the next action, or `None` once the skill has ended.
    pub fn act(&mut self, mut pose: Vec<f32>, observation: &[f32]) -> Result<Option<Vec<f32>>> {
        if self.skill.steps == self.skill.length {
            return Ok(None);
        }
        if self.reference.is_empty() {
            self.reference.clone_from(&pose);
        }
        self.executor.follow(&mut self.skill, &mut self.reference, observation, &mut pose)?;
        observation.clone_into(&mut self.previous);
        Ok(Some(pose))
    }
}
