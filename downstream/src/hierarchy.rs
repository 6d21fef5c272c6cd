//! All that acts: frozen skills on a task's robot, the z-policy above them, and any residual below.

use anyhow::{Context, Result, ensure};
use zpolicy_kernels::to_host;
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
    prior: PriorUse,
}

enum PriorUse {
    Unused,
    PoseAlone,
    /// Where each column of its observation is in the task's.
    Observing(Vec<usize>),
}

impl Hierarchy {
    /// With untrained policies, on the device that holds the skills.
    pub fn new(setup: &Setup, skills: Skills) -> Result<Self> {
        let (spec, latent) = (setup.task.spec(), skills.description.architecture.latent);
        let performer =
            Performer::new(&skills, setup.task, setup.skills).context("cannot use these skills")?;
        let prior = if setup.policy.from_prior || setup.learner.kl_target == KlTarget::Prior {
            ensure!(
                performer.is_some(),
                "flat control has no prior. Set policy.from_prior=false and learner.kl_target=standard"
            );
            let prior = skills.description.prior.as_ref().context(
                "these skills have no prior over z. Pretrain them with skills.prior_steps above 0, \
                 or set policy.from_prior=false and learner.kl_target=standard",
            )?;
            let find = |name| {
                spec.observations.iter().flat_map(|group| &group.columns).position(|known| known == name)
            };
            let found = prior.observations.iter().map(find).collect::<Option<Vec<_>>>();
            found.filter(|columns| !columns.is_empty()).map_or(PriorUse::PoseAlone, PriorUse::Observing)
        } else {
            PriorUse::Unused
        };
        ensure!(
            performer.is_some() || setup.policy.residual.is_none(),
            "flat control has no decoder to correct. Set policy.residual=none"
        );
        Ok(Self {
            policy: ZPolicy::new(setup.policy, spec.observation_size(), latent, setup.seed, skills.device())?,
            residual: setup.policy.residual.map(|size| Residual::new(spec, size, setup.seed)).transpose()?,
            skills,
            performer,
            prior,
        })
    }

    /// What a user should know of how these skills fit the task.
    pub fn warnings(&self) -> Vec<String> {
        let absent =
            self.performer.iter().map(|performer| &performer.link.absent).filter(|absent| !absent.is_empty());
        let held = absent.map(|absent| {
            format!("the skills lack {}, which are held still. See skills.map", absent.join(", "))
        });
        let blind = matches!(self.prior, PriorUse::PoseAlone).then(|| {
            "the prior was not trained on this task's observation, so it reads the pose alone".to_owned()
        });
        held.chain(blind).collect()
    }

    /// Each lane's pose in the skills' columns.
    pub fn sense(&self, lanes: &[Lane]) -> Result<Vec<f32>> {
        let poses = lanes.iter().map(|lane| &lane.pose[..]);
        self.performer.as_ref().map_or(Ok(Vec::new()), |performer| performer.sense(poses))
    }

    /// Writes the prior into each lane's present situation, if it is in use.
    pub fn consult_prior(&self, lanes: &mut [Lane]) -> Result<()> {
        let observations: Option<Vec<_>> = match &self.prior {
            PriorUse::Unused => return Ok(()),
            PriorUse::PoseAlone => None,
            PriorUse::Observing(columns) => {
                let rows = lanes.iter().map(|lane| &lane.episode.last.observation);
                Some(rows.flat_map(|row| columns.iter().map(|&column| row[column])).collect())
            }
        };
        let prior = self.skills.prior(&self.sense(lanes)?, observations.as_deref())?;
        let rows = to_host(&candle_core::Tensor::cat(&[prior.mean, prior.spread], 1)?)?;
        for (lane, row) in lanes.iter_mut().zip(rows.chunks(2 * self.policy.latent)) {
            lane.episode.last.prior = row.to_vec();
        }
        Ok(())
    }
}
