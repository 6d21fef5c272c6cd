//! The controllers that turn segments into actions.

use anyhow::{Context, Result, ensure};
use itertools::izip;
use zpolicy_kernels::to_host;
use zpolicy_sim::{Environment, Spec};
use zpolicy_skills::demos::Column;
use zpolicy_skills::{
    Decoded, Derived, FiniteDifferences, KnownSteps, Link, Motion, Skills, SkillsConfig, Space, Tracker,
};

use super::pose_space::{PoseSpace, inputs};
use super::seeing::observe;
use super::{Controller, Controllers, Rules};

/// Executes skills on a robot. Flat control needs no executor.
pub struct SkillExecutor {
    pub link: Link,
    space: PoseSpace,
    pub(crate) tracker: Tracker,
    /// The value that a skill column reads as when it drives no column of the robot.
    pub(crate) usual_pose: Vec<f32>,
    /// The skills take this for the pose at an episode's start, if they have one.
    pub(crate) first_pose: Option<Vec<f32>>,
    /// The columns of the task's observation that the decoder reads.
    pub(crate) observed: Vec<usize>,
    derived: Vec<Derived>,
    /// The most steps of a segment that are executed.
    pub(crate) stride: usize,
    /// Open-loop joint segments are differenced at once, for the whole batch.
    differences: Option<FiniteDifferences>,
    closed_loop: Option<Skills>,
    /// With these, segments are played by [`Playing`](super::Playing).
    pub rules: Option<Rules>,
}

impl SkillExecutor {
    /// `spec` is the task's as the skills see it.
    pub fn new(
        skills: &Skills,
        spec: &Spec,
        space: PoseSpace,
        config: &SkillsConfig,
    ) -> Result<Option<Self>> {
        let description = &skills.description;
        if description.architecture.is_flat() {
            ensure!(
                description.columns.iter().map(|column| &column.name).eq(&spec.action_names()),
                "they are the flat actions of another robot. Set skills.decoder=none in place of the file"
            );
            ensure!(
                !config.is_played(),
                "flat control has no segments for skills.margin or skills.latency. Set both to none"
            );
            return Ok(None);
        }
        let mut executor = Self::of_columns(&description.columns, space, spec, config)?;
        ensure!(
            (description.rate_hz - spec.rate_hz).abs() < 1e-6,
            "they run at {} Hz, and {} at {} Hz. Pretrain them again for this task",
            description.rate_hz,
            spec.name,
            spec.rate_hz
        );
        executor.usual_pose.clone_from(&description.mean);
        executor.closed_loop = skills.closed_loop()?;
        let find = |name: &String| {
            spec.observation_column(name).with_context(|| {
                format!(
                    "their decoder reads {name}, which {} does not observe. Pretrain them for this task",
                    spec.name
                )
            })
        };
        executor.observed = description.architecture.observations.iter().map(find).collect::<Result<_>>()?;
        // A direct action is no pose that the robot could tell.
        executor.first_pose = description.first_pose.clone().filter(|_| !spec.has_pose());
        executor.derived.clone_from(&description.architecture.derived);
        executor.stride = config.execute.unwrap_or(description.architecture.stride());
        if config.is_played() {
            executor.rules = Some(Rules::new(skills, spec, &executor.observed, config)?);
        } else if executor.closed_loop.is_none() && description.space() == Space::Joints {
            executor.differences =
                Some(FiniteDifferences::new(&executor.link, &executor.tracker, skills.device())?);
        }
        Ok(Some(executor))
    }

    /// Executes poses in these columns, whoever decodes them.
    pub fn of_columns(
        columns: &[Column],
        space: PoseSpace,
        spec: &Spec,
        config: &SkillsConfig,
    ) -> Result<Self> {
        Ok(Self {
            link: Link::new(columns, &space.columns, &spec.name, &config.map)?,
            tracker: Tracker::new(inputs(spec), spec.rate_hz, config),
            usual_pose: vec![0.0; columns.len()],
            first_pose: None,
            observed: Vec::new(),
            derived: Vec::new(),
            stride: usize::MAX,
            differences: None,
            closed_loop: None,
            rules: None,
            space,
        })
    }

    /// Maps the robot's `poses`, each in the order of its actions, to [poses × the skills' columns].
    pub fn sense<'p>(&self, poses: impl IntoIterator<Item = &'p [f32]>) -> Result<Vec<f32>> {
        let mut sensed = Vec::new();
        for pose in poses {
            let mut row = self.usual_pose.clone();
            self.link.to_skills(&self.space.measure(pose)?, &mut row);
            sensed.append(&mut row);
        }
        Ok(sensed)
    }

    /// The same for one pose, which `is_first` in its episode or not.
    pub fn sense_at(&self, pose: &[f32], is_first: bool) -> Result<Vec<f32>> {
        self.first_pose.clone().filter(|_| is_first).map_or_else(|| self.sense([pose]), Ok)
    }

    /// Returns what the decoder reads: the pose in its columns, and its part of the task's observation.
    pub fn context(
        &self,
        pose: &[f32],
        is_first: bool,
        observation: &[f32],
        previous: &[f32],
    ) -> Result<Vec<f32>> {
        // An episode's first observation has none before it.
        let previous = if previous.is_empty() { observation } else { previous };
        let now = self.observed.iter().map(|&column| observation[column]);
        let derived = self.derived.iter().map(|derived| {
            let column = self.observed[derived.column()];
            derived.between(observation[column], previous[column])
        });
        Ok(self.sense_at(pose, is_first)?.into_iter().chain(now).chain(derived).collect())
    }

    /// Returns a controller for each decoded `z`. `references` is as for [`FiniteDifferences::plan`].
    pub fn controllers<'a>(
        &'a self,
        z: &[&[f32]],
        mut decoded: Decoded,
        references: &'a mut [f32],
        is_first: bool,
    ) -> Result<Controllers<'a>> {
        if let Some(differences) = &self.differences {
            decoded.lengths.iter_mut().for_each(|length| *length = self.stride.min(*length));
            let motions = differences.plan(&self.tracker, &decoded, references, is_first)?;
            return Ok(motions.into_iter().map(|motion| Box::new(motion) as _).collect());
        }
        let references = references.chunks_exact_mut(references.len() / z.len());
        let following = |(skill, reference)| Box::new(Following { executor: self, skill, reference }) as _;
        Ok(self.plans(z, decoded)?.into_iter().zip(references).map(following).collect())
    }

    pub fn plans(&self, z: &[&[f32]], decoded: Decoded) -> Result<Vec<SkillPlan>> {
        let plans = if self.closed_loop.is_some() { z.concat() } else { to_host(&decoded.poses)? };
        let contexts = decoded.contexts.chunks_exact(decoded.contexts.len() / z.len());
        let skills = izip!(plans.chunks_exact(plans.len() / z.len()), contexts, decoded.lengths);
        let skills = skills.map(|(plan, context, length)| SkillPlan {
            plan: plan.to_vec(),
            length: self.stride.min(length),
            context: context.to_vec(),
            ..SkillPlan::default()
        });
        Ok(skills.collect())
    }

    /// Takes a skill's next step. `action` comes in holding the measured pose.
    pub fn follow(
        &self,
        skill: &mut SkillPlan,
        reference: &mut [f32],
        observation: &[f32],
        action: &mut [f32],
    ) -> Result<()> {
        let Self { usual_pose, closed_loop, .. } = self;
        let pose = match closed_loop {
            Some(decoder) => {
                if skill.steps > 0 {
                    skill.context = self.context(action, false, observation, &skill.previous)?;
                }
                skill.previous = observation.to_vec();
                decoder.next_pose(&skill.plan, &skill.context, skill.steps)?
            }
            None => {
                skill.plan.chunks(usual_pose.len()).nth(skill.steps).context("the skill has ended")?.to_vec()
            }
        };
        skill.steps += 1;
        self.approach(&pose, reference, action)
    }

    /// Takes a step toward a `pose` in the skills' columns. `action` comes in holding the measured pose.
    pub fn approach(&self, pose: &[f32], reference: &mut [f32], action: &mut [f32]) -> Result<()> {
        let Self { link, space, tracker, .. } = self;
        let mut target = space.measure(reference)?;
        link.to_robot(pose, &mut target);
        tracker.step_toward(&space.approach(target, reference, tracker.max_step)?, reference, action);
        Ok(())
    }
}

impl Controller for Motion<'_> {
    fn is_finished(&self) -> bool {
        Motion::is_finished(self)
    }

    fn known_steps(&self) -> Option<KnownSteps> {
        Motion::known_steps(self)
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
pub struct SkillPlan {
    /// z for a closed-loop decoder, and otherwise [length × columns] poses.
    pub plan: Vec<f32>,
    pub length: usize,
    pub steps: usize,
    /// What a closed-loop decoder reads at this step, and the observation of the step before.
    pub context: Vec<f32>,
    pub previous: Vec<f32>,
}

struct Following<'a> {
    executor: &'a SkillExecutor,
    skill: SkillPlan,
    reference: &'a mut [f32],
}

impl Controller for Following<'_> {
    fn is_finished(&self) -> bool {
        self.skill.steps == self.skill.length
    }

    fn act(&mut self, environment: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        let observation = match &self.executor.closed_loop {
            Some(skills) if !self.executor.observed.is_empty() => {
                observe(environment, skills.estimator.as_ref())?
            }
            _ => Vec::new(),
        };
        environment.measure_pose(action);
        self.executor.follow(&mut self.skill, self.reference, &observation, action)
    }
}

/// Flat control: one given action, once.
pub struct SingleAction(pub Option<Vec<f32>>);

impl Controller for SingleAction {
    fn is_finished(&self) -> bool {
        self.0.is_none()
    }

    fn known_steps(&self) -> Option<KnownSteps> {
        self.0.clone().map(|commands| KnownSteps { commands, has_targets: false })
    }

    fn act(&mut self, _: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        action.copy_from_slice(&self.0.take().context("the skill has ended")?);
        Ok(())
    }
}
