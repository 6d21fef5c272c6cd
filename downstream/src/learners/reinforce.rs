//! REINFORCE over skills. It lowers, averaged over a batch of episodes,
//!
//! −w₁ Σ Aₜ log p(zₜ) − w₂ Σ A′ₜ log p(stopₜ) + w₃ Σ KLₜ
//!
//! where Aₜ and A′ₜ are the reward to go less a baseline.

#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use candle_core::Tensor;
use zpolicy_kernels::fused::{episode_losses, stop_head};
use zpolicy_kernels::{Adam, State, to_host};

use super::baseline::Baseline;
use super::table::Table;
use super::{Gradients, Learner, LearnerConfig, LearnerEntry, Lesson, Pace};
use crate::policy::ZPolicy;

pub const ENTRY: LearnerEntry = LearnerEntry {
    name: "reinforce",
    pace: Pace::Shared,
    learns_to_stop: true,
    replays: false,
    defaults: "",
    flat_defaults: r#"[learner]
        learning_rate = 0.002
        exploration = 0.5
        decay_episodes = 6400
        discount = 0.9
        kl_target = "standard"
        kl_weight = 0.005"#,
    metrics: &["loss", "z_loss", "stop_loss", "kl_loss", "baseline_loss", "z_entropy"],
    build: |config, policy, seed| Ok(Box::new(Reinforce::new(config, policy, seed)?)),
    advisor: None,
};

struct Reinforce {
    config: LearnerConfig,
    baseline: Baseline,
    adam: Adam,
}

impl Reinforce {
    fn new(config: &LearnerConfig, policy: &ZPolicy, seed: u64) -> Result<Self> {
        let baseline = Baseline::new(config.baseline, policy, seed)?;
        ensure!(
            config.batch > 1 || matches!(baseline, Baseline::Published { .. }),
            "this baseline compares the episodes of a batch. Raise learner.batch, or set learner.baseline=published"
        );
        Ok(Self { config: config.clone(), baseline, adam: Adam::new(&policy.parameters)? })
    }
}

impl Learner for Reinforce {
    fn gradients(
        &mut self,
        &Lesson { policy, batch, schedule, discount, team }: &Lesson,
        _: usize,
    ) -> Result<Gradients> {
        let (config, device) = (&self.config, policy.parameters.device());
        let table = Table::new(&batch.episodes, device).shared_by(team);
        let (inputs, heads) = table.replay(policy)?;
        let z = heads.z.score(&table.vectors(|choice| &choice.z)?)?;
        let (stop, kl) =
            (stop_head(&heads.stop_logits, &table.stops()?)?, config.divergence(&heads.z, &z, &inputs)?);

        let returns: Vec<_> = batch.episodes.iter().map(|episode| discount.returns(episode)).collect();
        let returns = to_host(&table.gather(|episode, skill| returns[episode][skill])?)?;
        // Rewarding an unlikely choice of stop raises its entropy.
        let bonus =
            table.numbers(|segment| schedule.stop_entropy as f32 * -segment.choice.stop_log_probability());
        let mut advantages = self.baseline.advantages(&table, returns, &bonus, &inputs.values)?;
        if !policy.config.variable_nseg {
            advantages.stop.fill(0.0);
        }

        let weights = [advantages.z, advantages.stop, table.numbers(|_| 1.0)].concat();
        let weights = Tensor::from_vec(weights, (3, table.skills, table.episodes), device)?;
        let terms = episode_losses([&z.log_probability, &stop.log_probability, &kl], &weights)?.mean(1)?;
        let terms = (terms * table.share_of_episodes())?;
        let mix = [config.z_weight, config.stop_weight, config.kl_weight].map(|weight| weight as f32);
        let loss = (&terms * Tensor::new(&mix, device)?)?.sum_all()?;

        let (critic_loss, critic_gradient) = advantages.critic.unzip();
        let entropy =
            -table.share_of_episodes() * table.mean(table.numbers(|segment| segment.choice.log_probability));
        let losses = [loss.to_scalar()?].into_iter().chain(to_host(&terms)?).map(f64::from);
        Ok(Gradients {
            metrics: losses.chain([critic_loss.unwrap_or(0.0), entropy]).collect(),
            vectors: [policy.parameters.gradient(&loss)?].into_iter().chain(critic_gradient).collect(),
        })
    }

    fn apply(&mut self, &Lesson { policy, schedule, .. }: &Lesson, gradients: &Gradients) -> Result<f64> {
        let norm = self.adam.step(&policy.parameters, &gradients.vectors[0], schedule.adam)?;
        self.baseline.apply(gradients.vectors.get(1))?;
        Ok(norm)
    }

    fn save(&self) -> Result<State> {
        let mut state = State::default();
        state.nest("adam", self.adam.save()?);
        state.nest("baseline", self.baseline.save()?);
        Ok(state)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.adam.load(&state.part("adam"))?;
        self.baseline.load(&state.part("baseline"))
    }
}
