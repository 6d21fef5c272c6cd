//! Fits the policy to a teacher's choices.
//!
//! - Behaviour cloning: the choices are those of the user's demonstrations, or else the scripted expert acts.
//! - DAgger (Ross et al. 2011): the policy takes over, and the expert labels where it goes.

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::fused::{Gaussian, UNIT_VARIANCE};
use zpolicy_kernels::{Adam, Distribution, Scalar, stateful, to_host};
use zpolicy_sim::for_each_parallel;
use zpolicy_skills::own_settings::keys_of;

use super::{Build, LearnerEntry, Need};
use crate::agents::{Hierarchy, Inner, Wrapper};
use crate::batches::{PaddedBatch, ReplayBuffer, ReplayConfig};
use crate::episode::{Choice, SubEnv, stream};
use crate::update::{Gradients, Learner, UpdateContext};

pub const BC: LearnerEntry = LearnerEntry {
    needs: &[Need::NoStop, Need::Expert],
    offline_steps: 2880,
    is_supervised: true,
    has_kl: false,
    settings: keys_of::<ReplayConfig>,
    ..LearnerEntry::new("bc", &["loss", "label_error"], |given| {
        build(given, Box::new(|context| expert(1.0, context)))
    })
};

pub const DAGGER: LearnerEntry = LearnerEntry {
    name: "dagger",
    offline_steps: 0,
    build: |given| {
        build(given, Box::new(|context| expert(1.0 - context.schedule.progress / HANDOVER, context)))
    },
    ..BC
};

/// The share of the decay over which DAgger's expert hands over to the policy.
const HANDOVER: f64 = 0.25;

/// Builds the wrapper that labels a batch's choices, and may take them over.
type Teacher = Box<dyn Fn(&UpdateContext) -> Result<Box<dyn Wrapper>>>;

struct Cloning {
    teacher: Teacher,
    adam: Adam,
    replay: ReplayBuffer,
}

stateful!(Cloning, own => { "adam": own.adam, "replay": own.replay });

pub(super) fn build(Build { own, policy, .. }: Build, teacher: Teacher) -> Result<Box<dyn Learner>> {
    Ok(Box::new(Cloning {
        teacher,
        adam: Adam::new(&policy.parameters)?,
        replay: ReplayBuffer::new(own.read()?),
    }))
}

/// For a code this is the cross-entropy. Otherwise it is the mean of KL(N(label, σ²) ‖ policy), where σ
/// is the schedule's exploration. The policy's deviation then covers its own error and never falls
/// below σ. Plain likelihood would let it collapse on the labels that are easy, and starve the rest.
pub(super) fn loss(z: &Distribution, labels: &Tensor, shares: &Tensor) -> Result<Tensor> {
    let each = match z {
        Distribution::Gaussian(z) => {
            let spread = Tensor::full(UNIT_VARIANCE, labels.shape(), labels.device())?;
            Gaussian { mean: labels.clone(), spread, scale: z.scale }.divergence_from(z)?
        }
        Distribution::Categorical(_) => z.score(labels)?.log_probability.neg()?,
    };
    Ok((each * shares)?.sum_all()?)
}

impl Learner for Cloning {
    fn prepare(&mut self, context: &UpdateContext) -> Result<usize> {
        self.replay.add(&context.batch.episodes);
        Ok(self.replay.config.steps_for(&context.batch.episodes, context.group))
    }

    fn gradients(
        &mut self,
        context @ UpdateContext { policy, .. }: &UpdateContext,
        step: usize,
    ) -> Result<Gradients> {
        let episodes = self.replay.sample_episodes(&mut context.stream(&format!("replay {step}")));
        let batch = PaddedBatch::new(&episodes, policy.device());
        let z = batch.forward(policy, Some(&mut context.augmenting(step)))?.1.z;
        let labels = batch.vectors(|choice| &choice.label)?;
        let shares = batch.mean_weights()?;
        let loss = loss(&z, &labels, &shares)?;
        let error = ((z.mode()?.detach() - labels)?.sqr()?.mean(1)? * shares)?.sum_all()?.sqrt()?;
        context.policy_gradients(&loss, &[("loss", &loss), ("label_error", &error)])
    }

    fn apply(&mut self, context: &UpdateContext, gradients: &Gradients) -> Result<Scalar> {
        context.step_policy(&mut self.adam, gradients)
    }

    fn wrapper(&self, context: &UpdateContext) -> Result<Option<Box<dyn Wrapper>>> {
        (self.teacher)(context).map(Some)
    }

    fn replay(&mut self) -> Option<&mut ReplayBuffer> {
        Some(&mut self.replay)
    }
}

/// The scripted expert as a teacher. Its label is the z that encodes its next poses, or its next action.
struct Expert {
    /// The chance that it, and not the policy, chooses a skill.
    share: f64,
    seed: u64,
}

fn expert(share: f64, context: &UpdateContext) -> Result<Box<dyn Wrapper>> {
    Ok(Box::new(Expert { share, seed: context.seed }))
}

impl Wrapper for Expert {
    fn choose(&mut self, inner: Inner, envs: &mut [SubEnv]) -> Result<Vec<Choice>> {
        let hierarchy @ Hierarchy { skills, executor, policy, .. } = inner.chooser.hierarchy;
        let length = skills.description.architecture.length;
        let mut answers: Vec<_> = envs.iter_mut().map(|env| (env.pose.clone(), env)).collect();
        for_each_parallel(&mut answers, |_, (answer, env)| match executor {
            None => env.environment.expert_action(answer),
            Some(_) => env.environment.expert_poses(length).map(|poses| *answer = poses),
        })?;
        let mut z: Vec<_> = answers.into_iter().flat_map(|(answer, _)| answer).collect();
        if let Some(executor) = executor {
            let poses = executor.sense(z.chunks(envs[0].pose.len()))?;
            z = to_host(&skills.encode(&poses, &hierarchy.contexts(&*envs)?)?)?;
        }
        let mut choices = inner.choose(envs)?;
        for ((choice, z), SubEnv { episode, .. }) in
            choices.iter_mut().zip(z.chunks(policy.latent.size())).zip(envs)
        {
            let mut coin =
                stream(self.seed, &format!("sharing skill {}", episode.segments.len()), episode.placement);
            choice.label = z.to_vec();
            if f64::from(coin.uniform()) < self.share {
                choice.z = z.to_vec();
            }
        }
        Ok(choices)
    }
}
