//! All that acts: frozen skills on a task's robot, the z-policy above them, and any residual below.

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Tensor};
use zpolicy_kernels::fused::Gaussian;
use zpolicy_skills::Skills;

use crate::agents::Residual;
use crate::learners::KlTarget;
use crate::performer::Performer;
use crate::policy::ZPolicy;
use crate::rollout::Lane;
use crate::trainer::Setup;

pub struct Hierarchy {
    pub skills: Skills,
    /// `None` for flat control.
    pub performer: Option<Performer>,
    pub policy: ZPolicy,
    pub residual: Option<Residual>,
    /// Whether the policy or its learner reads the prior.
    uses_prior: bool,
    /// Where each column of the prior's observation is in the task's. `None` if it reads the pose alone.
    prior_columns: Option<Vec<usize>>,
}

impl Hierarchy {
    /// With untrained policies, on the device that holds the skills.
    pub fn new(setup: &Setup, skills: Skills) -> Result<Self> {
        let (spec, latent) = (setup.task.spec(), skills.description.architecture.latent);
        let performer =
            Performer::new(&skills, setup.task, setup.skills).context("cannot use these skills")?;
        let uses_prior = setup.policy.from_prior || setup.learner.kl_target == KlTarget::Prior;
        ensure!(
            !uses_prior || performer.is_some(),
            "flat control has no prior. Set policy.from_prior=false and learner.kl_target=standard"
        );
        ensure!(
            !uses_prior || skills.description.prior.is_some(),
            "these skills have no prior over z. Pretrain them with skills.prior_steps above 0, \
             or set policy.from_prior=false and learner.kl_target=standard"
        );
        let find = |name| spec.observation_names().position(|known| known == name);
        let observed = skills.description.prior.iter().flat_map(|prior| &prior.observations);
        let prior_columns =
            observed.map(find).collect::<Option<Vec<_>>>().filter(|columns| !columns.is_empty());
        ensure!(
            performer.is_some() || setup.policy.residual.is_none(),
            "flat control has no decoder to correct. Set policy.residual=none"
        );
        Ok(Self {
            policy: ZPolicy::new(setup.policy, spec.observation_size(), latent, setup.seed, skills.device())?,
            residual: setup.policy.residual.map(|size| Residual::new(spec, size, setup.seed)).transpose()?,
            skills,
            performer,
            uses_prior,
            prior_columns,
        })
    }

    /// What a user should know of how these skills fit the task.
    pub fn warnings(&self) -> Vec<String> {
        let absent =
            self.performer.iter().map(|performer| &performer.link.absent).filter(|absent| !absent.is_empty());
        let held = absent.map(|absent| {
            format!("the skills lack {}, which are held still. See skills.map", absent.join(", "))
        });
        let blind = (self.uses_prior && self.prior_columns.is_none()).then(|| {
            "the prior was not trained on this task's observation, so it reads the pose alone".to_owned()
        });
        held.chain(blind).collect()
    }

    /// What the decoder reads in each lane, as [lanes × context].
    pub fn contexts(&self, lanes: &[Lane]) -> Result<Vec<f32>> {
        let Some(performer) = &self.performer else { return Ok(Vec::new()) };
        let each = lanes.iter().map(|lane| performer.context(&lane.pose, &lane.episode.last.observation));
        Ok(each.collect::<Result<Vec<_>>>()?.concat())
    }

    /// Each lane's pose in the skills' columns, and its observation.
    fn sense<'a>(&self, lanes: &'a [Lane]) -> Result<(Vec<f32>, Vec<&'a [f32]>)> {
        let poses = lanes.iter().map(|lane| &lane.pose[..]);
        let poses = self.performer.as_ref().map_or(Ok(Vec::new()), |performer| performer.sense(poses))?;
        Ok((poses, lanes.iter().map(|lane| &lane.episode.last.observation[..]).collect()))
    }

    fn prior(&self, poses: &[f32], observations: &[&[f32]]) -> Result<Gaussian> {
        let own = |columns: &Vec<usize>| {
            Vec::from_iter(observations.iter().flat_map(|row| columns.iter().map(|&column| row[column])))
        };
        self.skills.prior(poses, self.prior_columns.as_ref().map(own).as_deref())
    }

    /// [lanes, latent]. Skills that have learned no prior have N(0, I).
    pub fn prior_means(&self, lanes: &[Lane]) -> Result<Tensor> {
        if self.skills.description.prior.is_none() {
            return Ok(Tensor::zeros((lanes.len(), self.policy.latent), DType::F32, self.skills.device())?);
        }
        let (poses, observations) = self.sense(lanes)?;
        Ok(self.prior(&poses, &observations)?.mean)
    }

    /// The prior as a situation holds it, at each of `poses` [rows × the skills' columns] and the
    /// task's `observations`. Nothing if it is not in use.
    pub fn priors(&self, poses: &[f32], observations: &[&[f32]]) -> Result<Vec<Vec<f32>>> {
        if !self.uses_prior {
            return Ok(Vec::new());
        }
        let prior = self.prior(poses, observations)?;
        Ok(Tensor::cat(&[prior.mean, prior.spread], 1)?.to_vec2()?)
    }

    /// Writes the prior into each lane's present situation, if it is in use.
    pub fn consult_prior(&self, lanes: &mut [Lane]) -> Result<()> {
        if self.uses_prior {
            let (poses, observations) = self.sense(lanes)?;
            let priors = self.priors(&poses, &observations)?;
            lanes.iter_mut().zip(priors).for_each(|(lane, prior)| lane.episode.last.prior = prior);
        }
        Ok(())
    }
}
