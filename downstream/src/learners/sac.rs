//! Soft actor-critic over skills, with a KL divergence in place of the entropy, as in SPiRL
//! (Pertsch et al. 2020).
//!
//! critics: (Qᵢ(s, z) − r − γᵏ (minⱼ Q̄ⱼ(s′, z′) − α KL(s′)))², for a skill of k steps
//! policy:  α KL(s) − minⱼ Qⱼ(s, z), with z reparameterised
//! α:       rises while the KL is above its target, and falls while it is below, or else is fixed

use anyhow::{Result, ensure};
use candle_core::Tensor;
use zpolicy_kernels::fused::mean_squared_error;
use zpolicy_kernels::{Adam, State, Stream};

use super::network::Network;
use super::replay::Replay;
use super::{Gradients, Learner, LearnerConfig, LearnerEntry, Lesson, numbers};
use crate::policy::{Inputs, Normaliser, ZPolicy};

pub const ENTRY: LearnerEntry = LearnerEntry {
    name: "sac",
    pace: super::Pace::InTurn,
    learns_to_stop: false,
    replays: true,
    defaults: r#"policy = { recurrent = false, layers = 2 }
        train = { episodes = 1200, validate_every = 120, checkpoint_seconds = 30 }
        [learner]
        batch = 8
        learning_rate = 0.001
        final_rate_share = 0.3
        exploration = 1.0
        final_exploration = 1.0
        decay_episodes = 1200
        discount = 0.7
        kl_target = "prior"
    "#,
    flat_defaults: r#"train.episodes = 3200
        learner = { discount = 0.9, decay_episodes = 3200, kl_target = "standard", target_kl = 1.0 }"#,
    metrics: &["policy_loss", "q_loss", "q", "kl", "alpha"],
    build: |config, policy, seed| Ok(Box::new(Sac::new(config, policy, seed)?)),
    advisor: None,
};

const CRITIC_WIDTH: usize = 128;
const CRITIC_RATE: f64 = 0.001;
/// How far the target critics move toward the critics in each step.
const TARGET_SHARE: f64 = 0.02;
const FIRST_ALPHA: f64 = 0.1;
/// The most that log α changes in a step, and its range.
const ALPHA_RATE: f64 = 0.003;
const LOG_ALPHA_RANGE: [f64; 2] = [-12.0, 3.0];

struct Sac {
    config: LearnerConfig,
    seed: u64,
    adam: Adam,
    /// They predict values in units of `learner.reward_scale`, or of the size of all `returns` so far.
    critics: [Network; 2],
    targets: [Network; 2],
    returns: Normaliser,
    log_alpha: f64,
    replay: Replay,
}

impl Sac {
    fn new(config: &LearnerConfig, policy: &ZPolicy, seed: u64) -> Result<Self> {
        ensure!(
            !policy.config.recurrent,
            "sac replays single skills, with no memory. Set policy.recurrent=false"
        );
        let sizes = [policy.input_size() + policy.latent, CRITIC_WIDTH, 1];
        let network = |name| {
            Network::new(name, sizes, seed, policy.parameters.device())
                .map(|network| network.normalised(config.layer_norm))
        };
        Ok(Self {
            config: config.clone(),
            seed,
            adam: Adam::new(&policy.parameters)?,
            critics: [network("first")?, network("second")?],
            targets: [network("first")?, network("second")?],
            returns: Normaliser::new(1),
            log_alpha: FIRST_ALPHA.ln(),
            replay: Replay::new(config),
        })
    }

    /// A drawn z [rows, latent], and the policy's KL [rows].
    fn draw(&self, policy: &ZPolicy, inputs: &Inputs, stream: &mut Stream) -> Result<(Tensor, Tensor)> {
        let z = policy.forward(inputs, &mut [])?.z;
        let drawn = z.sample(&Tensor::from_vec(
            stream.normals(z.mean.elem_count()),
            z.mean.shape(),
            z.mean.device(),
        )?)?;
        Ok((drawn.z.clone(), self.config.divergence(&z, &drawn, inputs)?))
    }
}

/// Each critic's value of `z`, as [rows].
fn values(critics: &[Network; 2], inputs: &Inputs, z: &Tensor) -> Result<[Tensor; 2]> {
    let both = Tensor::cat(&[&inputs.values, z], 1)?;
    Ok([critics[0].forward(&both)?.squeeze(1)?, critics[1].forward(&both)?.squeeze(1)?])
}

/// min Q − α KL, as [rows]. The policy raises its mean.
pub(super) fn soft_value([first, second]: &[Tensor; 2], kl: &Tensor, alpha: f64) -> Result<Tensor> {
    Ok((first.minimum(second)? - (kl * alpha)?)?)
}

/// `discounts` is 0 where an episode truly ended.
pub(super) fn critic_loss(
    values: &[Tensor; 2],
    rewards: &Tensor,
    discounts: &Tensor,
    later: &Tensor,
) -> Result<Tensor> {
    let targets = (rewards + (discounts * later.detach())?)?;
    Ok((mean_squared_error(&values[0], &targets)? + mean_squared_error(&values[1], &targets)?)?)
}

impl Learner for Sac {
    fn prepare(&mut self, &Lesson { batch, discount, .. }: &Lesson) -> Result<usize> {
        batch
            .episodes
            .iter()
            .flat_map(|episode| discount.returns(episode))
            .for_each(|value| self.returns.add(&[value]));
        self.replay.add(&batch.episodes);
        Ok(self.config.gradient_steps)
    }

    fn gradients(
        &mut self,
        &Lesson { policy, batch, discount, .. }: &Lesson,
        step: usize,
    ) -> Result<Gradients> {
        let alpha = self.config.target_kl.map_or(self.config.kl_weight, |_| self.log_alpha.exp());
        let (scale, device) =
            (self.config.reward_scale.unwrap_or(self.returns.size()), policy.parameters.device());
        let mut stream = Stream::new(self.seed, &format!("replay {step}"), batch.version);
        let skills = self.replay.skills(self.config.replay_batch, &mut stream);
        let [now, next] = [0, 1].map(|ahead| {
            policy.inputs(
                skills.iter().map(|&(episode, skill)| (skill + ahead, episode.situation(skill + ahead))),
            )
        });
        let (now, next, segments) =
            (now?, next?, skills.iter().map(|&(episode, skill)| &episode.segments[skill]));
        let taken =
            Tensor::new(segments.clone().map(|segment| &segment.choice.z[..]).collect::<Vec<_>>(), device)?;
        let rewards = Tensor::from_iter(segments.map(|segment| segment.reward / scale), device)?;
        let discounts = Tensor::from_iter(
            skills.iter().map(|&(episode, skill)| discount.across(episode, skill)),
            device,
        )?;

        let (z, kl) = self.draw(policy, &next, &mut stream)?;
        let later = soft_value(&values(&self.targets, &next, &z)?, &kl, alpha)?;
        let predicted = values(&self.critics, &now, &taken)?;
        let q_loss = critic_loss(&predicted, &rewards, &discounts, &later)?;

        let (z, kl) = self.draw(policy, &now, &mut stream)?;
        let policy_loss = soft_value(&values(&self.critics, &now, &z)?, &kl, alpha)?.mean_all()?.neg()?;
        let (kl, found) = (kl.detach().mean_all()?, q_loss.backward()?);
        let [first, second] = self.critics.each_ref().map(|critic| critic.parameters.gradient_in(&found));
        Ok(Gradients {
            metrics: [numbers([&policy_loss, &q_loss, &predicted[0].mean_all()?, &kl])?, vec![alpha]]
                .concat(),
            vectors: vec![policy.parameters.gradient(&policy_loss)?, first?, second?, kl.unsqueeze(0)?],
        })
    }

    fn apply(&mut self, &Lesson { policy, schedule, .. }: &Lesson, gradients: &Gradients) -> Result<f64> {
        for ((critic, target), gradient) in
            self.critics.iter_mut().zip(&self.targets).zip(&gradients.vectors[1..])
        {
            critic.step(gradient, CRITIC_RATE)?;
            target.parameters.blend(&critic.parameters, TARGET_SHARE)?;
        }
        if let Some(target) = self.config.target_kl {
            let excess =
                f64::from(gradients.vectors[3].to_vec1::<f32>()?[0]) / (target * policy.latent as f64) - 1.0;
            self.log_alpha =
                (self.log_alpha + ALPHA_RATE * excess.min(1.0)).clamp(LOG_ALPHA_RANGE[0], LOG_ALPHA_RANGE[1]);
        }
        self.adam.step(&policy.parameters, &gradients.vectors[0], schedule.adam)
    }

    fn replay(&mut self) -> Option<&mut Replay> {
        Some(&mut self.replay)
    }

    fn save(&self) -> Result<State> {
        let mut state = State::default();
        for (index, (critic, target)) in self.critics.iter().zip(&self.targets).enumerate() {
            state.nest(&format!("critic_{index}"), critic.save()?);
            state.nest(&format!("target_{index}"), target.parameters.save()?);
        }
        state.nest("adam", self.adam.save()?);
        state.nest("returns", self.returns.save()?);
        state.nest("replay", self.replay.save()?);
        state.put_numbers("log_alpha", &[self.log_alpha])?;
        Ok(state)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        for (index, (critic, target)) in self.critics.iter_mut().zip(&self.targets).enumerate() {
            critic.load(&state.part(&format!("critic_{index}")))?;
            target.parameters.load(&state.part(&format!("target_{index}")))?;
        }
        self.adam.load(&state.part("adam"))?;
        self.returns.load(&state.part("returns"))?;
        self.replay.load(&state.part("replay"))?;
        state.read_numbers("log_alpha", std::slice::from_mut(&mut self.log_alpha))
    }
}
