//! All that acts: frozen skills on a robot, the z-policy above them, and any residual below. It holds no critic
//! that it does not act by, and knows its task only by the spec.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use candle_core::Tensor;
use zpolicy_kernels::{Distribution, State, Stateful};
use zpolicy_sim::{Spec, Task, for_each_parallel};
use zpolicy_skills::events::Plan;
use zpolicy_skills::{Skills, SkillsConfig, Space};

use super::{Editor, Guest, Residual};
use crate::episode::SubEnv;
use crate::execution::seeing::{as_seen, hear, see};
use crate::execution::{PoseSpace, Pursuer, Rules, SkillExecutor};
use crate::exploration::{Explorer, Map};
use crate::policy::{ObservationSpace, PolicyConfig, ZPolicy};
use crate::python::Reader;

pub struct Hierarchy {
    /// What the sensors give, before any frozen encoder.
    pub spec: Spec,
    pub skills: Skills,
    /// `None` under flat control.
    pub executor: Option<SkillExecutor>,
    /// Skills between events have this too, whose planner is their prior.
    pub pursuer: Option<Pursuer>,
    pub policy: ZPolicy,
    pub residual: Option<Residual>,
    pub explorer: Option<Explorer>,
    pub editor: Option<Editor>,
    pub guest: Option<Arc<Guest>>,
    /// Whether the policy or its learner reads the prior.
    pub wants_prior: bool,
    /// Where each column of the prior's observation is in the task's. `None` if it reads the pose alone.
    pub(crate) prior_columns: Option<Vec<usize>>,
}

impl Hierarchy {
    /// Builds untrained policies, on the device that holds the skills. Only skills of hand poses ask for the `task`,
    /// whose model their inverse kinematics runs on.
    pub fn new(
        sensed: &Spec,
        task: impl FnOnce() -> Result<Arc<Task>>,
        skills: Skills,
        control: &SkillsConfig,
        config: &PolicyConfig,
        seed: u64,
    ) -> Result<Self> {
        let spec = &as_seen(sensed, &skills)?;
        let space = match skills.description.space() {
            Space::Joints => Ok(PoseSpace::of_joints(spec)),
            hands => PoseSpace::new(&task()?, hands),
        };
        let executor = space
            .and_then(|space| SkillExecutor::new(&skills, spec, space, control))
            .context("cannot use these skills")?;
        ensure!(
            config.residual.is_none() || !control.is_played() && skills.description.phrases.is_empty(),
            "policy.residual acts inside a skill, past skills.margin and deaf to instructions. Leave it out"
        );
        let observed = skills.description.prior.iter().flat_map(|prior| &prior.observations);
        let prior_columns = observed
            .map(|name| spec.observation_column(name))
            .collect::<Option<Vec<_>>>()
            .filter(|columns| !columns.is_empty());
        let policy = ZPolicy::new(
            config,
            &ObservationSpace::of(spec, control.augmentation),
            skills.latent(),
            seed,
            skills.device(),
        )?;
        Ok(Self {
            spec: sensed.clone(),
            residual: config.residual.map(|size| Residual::new(spec, &skills, size, seed)).transpose()?,
            explorer: config.map.then(|| Explorer::new(&policy, seed)).transpose()?,
            editor: None,
            guest: None,
            pursuer: Pursuer::new(&skills, spec).context("cannot use these skills")?,
            wants_prior: config.from_prior,
            policy,
            skills,
            executor,
            prior_columns,
        })
    }

    /// Returns what plays its segments, if they are joined and guarded.
    pub fn playing(&self) -> Option<(&SkillExecutor, &Rules)> {
        let executor = self.executor.as_ref()?;
        Some((executor, executor.rules.as_ref()?))
    }

    /// Maps a played `row` of the skills' columns to the robot's own action. A column that nothing drives stays as in `latest`.
    pub fn direct_action(&self, row: &[f32], mut latest: Vec<f32>) -> Vec<f32> {
        self.executor.iter().for_each(|executor| executor.link.to_robot(row, &mut latest));
        // A data set's limits are only a guess at the robot's, and an arm outside them must not be snapped back.
        if self.spec.can.only_data {
            return latest;
        }
        let shrunk = self.spec.actions.iter().zip(latest).map(|(own, value)| own.actuation.shrink(value));
        self.spec.own_action(&Vec::from_iter(shrunk))
    }

    pub(crate) fn uses_prior(&self) -> bool {
        self.wants_prior && self.skills.has_prior() && self.editor.is_none()
    }

    /// Saves all but the skills.
    pub fn save(&self) -> Result<State> {
        let mut state = State::default();
        self.policy.save_as("policy", &mut state)?;
        self.explorer.save_as("explorer", &mut state)?;
        self.editor.save_as("editor", &mut state)?;
        self.residual.save_as("residual", &mut state)?;
        self.guest.iter().try_for_each(|guest| guest.object.save_as("guest", &mut state))?;
        Ok(state)
    }

    /// A residual or an explorer that `state` lacks stays new.
    pub fn load(&mut self, state: &State) -> Result<()> {
        self.editor.load_from("editor", state)?;
        self.guest.iter().try_for_each(|guest| guest.object.load_from("guest", state))?;
        self.residual.load_from("residual", state)?;
        self.explorer.load_from("explorer", state)?;
        if let Some(Explorer { distance, map: Some(map) }) = &mut self.explorer {
            map.measure(distance)?;
        }
        self.policy.load_from("policy", state)
    }

    /// Returns what a user should know of how these skills fit the task.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(SkillExecutor { link, .. }) = &self.executor {
            let mut absent = link.absent.clone();
            for [joint, gripper] in &link.gripper_joints {
                absent.retain(|name| name != joint);
                warnings.push(format!(
                    "{joint} is held still, since the task takes it for a joint and the skills' {gripper} is a gripper, \
                     from 0 closed to 1 open. To drive it, add `grippers.{joint} = {{ actuators = [\"NAME\"], open = X, closed = Y }}` \
                     under [control] in the task file, with its actuator's name and controls. Or give its \
                     angle by skills.map={joint}=CLOSED+TRAVEL*{gripper}"
                ));
            }
            if !absent.is_empty() {
                warnings.push(format!(
                    "the skills lack {}, which are held still. See skills.map",
                    absent.join(", ")
                ));
            }
        }
        for name in self.pursuer.iter().flat_map(|pursuer| pursuer.unreachable(&self.spec)) {
            warnings.push(format!("a goal needs {name} to change, which no skill does. Give demonstrations that move it, and rest after"));
        }
        if self.uses_prior() && self.skills.description.prior.is_some() && self.prior_columns.is_none() {
            warnings.push(
                "the prior was not trained on this task's observation, so it reads the pose alone".into(),
            );
        }
        if self.wants_prior && self.executor.is_some() && !self.skills.has_prior() {
            warnings.push(
                "these skills have no prior over z, so N(0, I) stands in. See skills.prior_steps".into(),
            );
        }
        warnings
    }

    pub fn skills_read_goal(&self) -> bool {
        let description = &self.skills.description;
        let read = description
            .prior
            .iter()
            .flat_map(|prior| &prior.observations)
            .chain(&description.architecture.observations);
        let mut columns = read.filter_map(|name| self.spec.observation_column(name));
        columns.any(|column| self.spec.shows_goal(column))
    }

    /// Returns what makes arrays of its observations for Python.
    pub fn reader(&self) -> Result<Reader> {
        Ok(Reader::new(&as_seen(&self.spec, &self.skills)?, &self.skills))
    }

    pub fn map(&self) -> Option<&Map> {
        self.explorer.as_ref()?.map.as_ref()
    }

    /// Returns what the decoder reads in each env, as [envs × context].
    pub fn contexts<'e, 's: 'e>(&self, envs: impl IntoIterator<Item = &'e SubEnv<'s>>) -> Result<Vec<f32>> {
        let Some(executor) = &self.executor else { return Ok(Vec::new()) };
        let each = envs.into_iter().map(|env| {
            executor.context(
                &env.pose,
                env.episode.segments.is_empty(),
                &env.episode.last.vector,
                &env.previous.vector,
            )
        });
        Ok(each.collect::<Result<Vec<_>>>()?.concat())
    }

    /// Returns the prior at each env's present pose and observation.
    pub(super) fn prior_in<'e, 's: 'e>(
        &self,
        envs: impl IntoIterator<Item = &'e SubEnv<'s>>,
    ) -> Result<Distribution> {
        let envs = Vec::from_iter(envs);
        if self.pursuer.is_some() {
            let logits = envs.iter().map(|env| &env.episode.last.prior[..]);
            return Ok(Distribution::Categorical(Tensor::new(Vec::from_iter(logits), self.skills.device())?));
        }
        let mut poses = Vec::new();
        if let Some(executor) = &self.executor {
            for env in &envs {
                poses.extend(executor.sense_at(&env.pose, env.episode.segments.is_empty())?);
            }
        }
        self.prior(&poses, &Vec::from_iter(envs.iter().map(|env| &env.episode.last.vector[..])))
    }

    fn prior(&self, poses: &[f32], observations: &[&[f32]]) -> Result<Distribution> {
        let own = |columns: &Vec<usize>| {
            Vec::from_iter(observations.iter().flat_map(|row| columns.iter().map(|&column| row[column])))
        };
        self.skills.prior(poses, self.prior_columns.as_ref().map(own).as_deref())
    }

    /// Returns a z for each env. Skills that have learned no prior have the standard one.
    pub fn prior_modes(&self, envs: &[SubEnv]) -> Result<Vec<Vec<f32>>> {
        if self.skills.description.prior.is_none() && self.pursuer.is_none() {
            return Ok(vec![vec![0.0; self.skills.latent().size()]; envs.len()]);
        }
        Ok(self.prior_in(envs)?.mode()?.to_vec2()?)
    }

    /// Returns the prior as an observation holds it, at each of `poses` [rows × the skills' columns] and the
    /// task's `observations`. It is empty if the prior is not in use.
    pub fn priors(&self, poses: &[f32], observations: &[&[f32]]) -> Result<Vec<Vec<f32>>> {
        if !self.uses_prior() {
            return Ok(Vec::new());
        }
        Ok(self.prior(poses, observations)?.parameters()?.to_vec2()?)
    }

    /// Writes a frozen encoder's estimates, the prior and the true state into each env's present observation, if they are in use.
    pub fn complete_observations(&self, envs: &mut [SubEnv]) -> Result<()> {
        see(&self.skills, envs)?;
        hear(&self.skills, envs);
        if self.policy.reads_state() {
            envs.iter_mut().for_each(|env| env.episode.last.state = env.environment.true_state());
        }
        if let Some(pursuer) = &self.pursuer {
            for_each_parallel(envs, |_, env| {
                if env.episode.last.prior.is_empty() {
                    let Plan { logits, steps, out_of_reach } =
                        pursuer.plan(&self.contexts([&*env])?, &env.episode.last.vector)?;
                    env.episode.last.prior = logits;
                    env.episode.last.plan = steps;
                    env.episode.last.out_of_reach = out_of_reach;
                }
                Ok(())
            })?;
        } else if self.uses_prior() {
            let priors = self.prior_in(&*envs)?.parameters()?.to_vec2()?;
            envs.iter_mut().zip(priors).for_each(|(env, prior)| env.episode.last.prior = prior);
        }
        Ok(())
    }
}
