//! Baselines, which turn returns into advantages.

use anyhow::Result;
use candle_core::Tensor;
use itertools::izip;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::{Activation, mean_squared_error};
use zpolicy_kernels::{stateful, to_host};

use crate::batches::PaddedBatch;
use crate::policy::ZPolicy;
use crate::update::{Critic, CriticConfig};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BaselineKind {
    Learned,
    Mean,
    Published,
}

/// With neither part, it is the other episodes' mean.
pub struct Baseline {
    /// The published baseline has this.
    running_mean: Option<f64>,
    /// The learned one predicts both advantages from what the policy saw before it chose.
    pub critic: Option<Critic>,
}

stateful!(Baseline, own => { "running_mean": own.running_mean, "": own.critic });

/// Both advantages are [skills × episodes].
pub struct Advantages {
    pub z: Vec<f32>,
    pub stop: Vec<f32>,
    /// The critic's loss, and its gradient.
    pub critic: Option<(f64, Tensor)>,
}

impl Baseline {
    pub fn new(kind: BaselineKind, critic: &CriticConfig, policy: &ZPolicy, seed: u64) -> Result<Self> {
        let critic = || {
            Critic::new(
                "critic",
                [policy.critic_features() + 1, 2],
                Activation::Relu,
                critic,
                seed,
                policy.device(),
            )
        };
        Ok(Self {
            running_mean: (kind == BaselineKind::Published).then_some(0.0),
            critic: (kind == BaselineKind::Learned).then(critic).transpose()?,
        })
    }

    /// `returns` and `stop_bonus` are [skills × episodes], and `inputs` are the policy's.
    pub fn advantages(
        &mut self,
        padded: &PaddedBatch,
        returns: Vec<f32>,
        stop_bonus: &[f32],
        inputs: &Tensor,
    ) -> Result<Advantages> {
        if let Some(running_mean) = &mut self.running_mean {
            *running_mean = 0.9 * *running_mean + 0.1 * padded.shared_mean(returns.iter().copied());
            let stop = returns
                .iter()
                .zip(stop_bonus)
                .map(|(value, bonus)| value + bonus - *running_mean as f32)
                .collect();
            return Ok(Advantages { z: returns, stop, critic: None });
        }
        // A stop takes effect after its skill, so that skill's reward is only noise to it.
        let own = padded.numbers(|segment| segment.reward);
        let later = izip!(&returns, own, stop_bonus).map(|(value, own, bonus)| value - own + bonus).collect();
        let [mut z, mut stop] =
            [returns, later].map(|values| standardised(padded, less_mean_of_others(padded, values)));
        let critic = self
            .critic
            .as_ref()
            .map(|critic| subtract(critic, padded, inputs, [&mut z, &mut stop]))
            .transpose()?;
        Ok(Advantages { z: standardised(padded, z), stop: standardised(padded, stop), critic })
    }
}

/// Leaving an episode out of its own baseline keeps the gradient unbiased. An episode that alone
/// reached a skill has nothing to be compared with, and gets 0.
fn less_mean_of_others(padded: &PaddedBatch, mut values: Vec<f32>) -> Vec<f32> {
    let totals = padded.totals(|cell| values[cell]);
    let rows = padded.cells.chunks(padded.episodes);
    for (values, cells, [sum, count]) in izip!(values.chunks_mut(padded.episodes), rows, totals) {
        for (value, cell) in values.iter_mut().zip(cells) {
            *value =
                if cell.is_some() && count > 1.0 { *value - (sum - *value) / (count - 1.0) } else { 0.0 };
        }
    }
    values
}

/// Scales each skill's values to a root mean square of 1. Then no setting depends on the size of
/// the rewards, and the approach is learned as fast as the lift, whose rewards are far larger.
fn standardised(padded: &PaddedBatch, mut values: Vec<f32>) -> Vec<f32> {
    let totals = padded.totals(|cell| values[cell] * values[cell]);
    for (values, [squares, count]) in values.chunks_mut(padded.episodes).zip(totals) {
        let size = (squares / count).sqrt().max(1e-6);
        values.iter_mut().for_each(|value| *value /= size);
    }
    values
}

/// Takes the critic's predictions from `targets`, and returns its loss and gradient.
fn subtract(
    critic: &Critic,
    padded: &PaddedBatch,
    inputs: &Tensor,
    targets: [&mut Vec<f32>; 2],
) -> Result<(f64, Tensor)> {
    let cells = padded.cells.len();
    let device = inputs.device();
    // How well the skill before did is the best single hint of how well the next will.
    let mut earlier =
        standardised(padded, less_mean_of_others(padded, padded.numbers(|segment| segment.reward)));
    earlier.rotate_right(padded.episodes);
    earlier[..padded.episodes].fill(0.0);
    let inputs = Tensor::cat(&[inputs, &Tensor::from_vec(earlier, (cells, 1), device)?], 1)?;
    let predictions = critic.forward(&inputs)?;

    // Padding takes its own prediction as its target, and so has no error.
    let mut wanted = to_host(&predictions)?;
    for (column, values) in targets.into_iter().enumerate() {
        for cell in (0..cells).filter(|&cell| padded.cells[cell].is_some()) {
            let predicted = std::mem::replace(&mut wanted[2 * cell + column], values[cell]);
            values[cell] -= predicted;
        }
    }
    let loss = mean_squared_error(&predictions, &Tensor::from_vec(wanted, (cells, 2), device)?)?;
    let loss =
        (loss * (padded.share_of_episodes() * padded.skills as f64 / padded.totals(|_| 0.0).len() as f64))?;
    Ok((loss.to_scalar::<f32>()?.into(), critic.parameters.gradient(&loss)?))
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;
    use crate::episode::tests::with_rewards;

    #[test]
    fn an_episode_is_compared_with_the_others_that_reached_the_same_skill() {
        let episodes = [&[1.0, 5.0, 9.0][..], &[2.0], &[6.0, 3.0]].map(with_rewards);
        let padded = PaddedBatch::new(&episodes, &Device::Cpu);
        let centred = less_mean_of_others(&padded, padded.numbers(|segment| segment.reward));
        assert_eq!(centred, [-3.0, -1.5, 4.5, 2.0, 0.0, -2.0, 0.0, 0.0, 0.0]);
        assert_eq!(standardised(&padded, centred)[3..], [1.0, 0.0, -1.0, 0.0, 0.0, 0.0]);
    }
}
