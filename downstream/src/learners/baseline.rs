//! From returns to advantages.

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::fused::mean_squared_error;
use zpolicy_kernels::{State, to_host};

use super::config::BaselineKind;
use super::network::Network;
use super::table::Table;
use crate::policy::ZPolicy;

const CRITIC_WIDTH: usize = 64;
const CRITIC_RATE: f64 = 0.003;

pub enum Baseline {
    Published {
        running_mean: f64,
    },
    Mean,
    /// Predicts both advantages from what the policy saw before it chose.
    Learned(Box<Network>),
}

/// Both advantages are [skills × episodes].
pub struct Advantages {
    pub z: Vec<f32>,
    pub stop: Vec<f32>,
    /// The critic's loss, and its gradient.
    pub critic: Option<(f64, Tensor)>,
}

impl Baseline {
    pub fn new(kind: BaselineKind, policy: &ZPolicy, seed: u64) -> Result<Self> {
        Ok(match kind {
            BaselineKind::Published => Self::Published { running_mean: 0.0 },
            BaselineKind::Mean => Self::Mean,
            BaselineKind::Learned => {
                let sizes = [policy.input_size() + 1, CRITIC_WIDTH, 2];
                Self::Learned(Box::new(Network::new("critic", sizes, seed, policy.parameters.device())?))
            }
        })
    }

    /// `returns` and `stop_bonus` are [skills × episodes], and `inputs` are the policy's.
    pub fn advantages(
        &mut self,
        table: &Table,
        returns: Vec<f32>,
        stop_bonus: &[f32],
        inputs: &Tensor,
    ) -> Result<Advantages> {
        if let Self::Published { running_mean } = self {
            *running_mean = 0.9 * *running_mean + 0.1 * table.shared_mean(returns.iter().copied());
            let stop = returns
                .iter()
                .zip(stop_bonus)
                .map(|(value, bonus)| value + bonus - *running_mean as f32)
                .collect();
            return Ok(Advantages { z: returns, stop, critic: None });
        }
        // A stop takes effect after its skill, so that skill's reward is only noise to it.
        let own = table.numbers(|segment| segment.reward);
        let later = returns
            .iter()
            .zip(own)
            .zip(stop_bonus)
            .map(|((value, own), bonus)| value - own + bonus)
            .collect();
        let [mut z, mut stop] =
            [returns, later].map(|values| standardised(table, less_mean_of_others(table, values)));
        let critic = match self {
            Self::Learned(critic) => Some(subtract(critic, table, inputs, [&mut z, &mut stop])?),
            _ => None,
        };
        Ok(Advantages { z: standardised(table, z), stop: standardised(table, stop), critic })
    }

    pub fn apply(&mut self, gradient: Option<&Tensor>) -> Result<()> {
        if let (Self::Learned(critic), Some(gradient)) = (self, gradient) {
            critic.step(gradient, CRITIC_RATE)?;
        }
        Ok(())
    }

    pub fn save(&self) -> Result<State> {
        let mut state = State::default();
        match self {
            Self::Published { running_mean } => state.put_numbers("running_mean", &[*running_mean])?,
            Self::Mean => {}
            Self::Learned(critic) => state = critic.save()?,
        }
        Ok(state)
    }

    pub fn load(&mut self, state: &State) -> Result<()> {
        match self {
            Self::Published { running_mean } => {
                state.read_numbers("running_mean", std::slice::from_mut(running_mean))
            }
            Self::Mean => Ok(()),
            Self::Learned(critic) => critic.load(state),
        }
    }
}

/// Leaving an episode out of its own baseline keeps the gradient unbiased. An episode that alone
/// reached a skill has nothing to be compared with, and gets 0.
fn less_mean_of_others(table: &Table, mut values: Vec<f32>) -> Vec<f32> {
    let (totals, rows) = (table.totals(|cell| values[cell]), table.cells.chunks(table.episodes));
    for ((values, cells), [sum, count]) in values.chunks_mut(table.episodes).zip(rows).zip(totals) {
        for (value, cell) in values.iter_mut().zip(cells) {
            *value =
                if cell.is_some() && count > 1.0 { *value - (sum - *value) / (count - 1.0) } else { 0.0 };
        }
    }
    values
}

/// Scales each skill's values to a root mean square of 1. Then no setting depends on the size of
/// the rewards, and the approach is learned as fast as the lift, whose rewards are far larger.
fn standardised(table: &Table, mut values: Vec<f32>) -> Vec<f32> {
    let totals = table.totals(|cell| values[cell] * values[cell]);
    for (values, [squares, count]) in values.chunks_mut(table.episodes).zip(totals) {
        let size = (squares / count).sqrt().max(1e-6);
        values.iter_mut().for_each(|value| *value /= size);
    }
    values
}

/// Takes the critic's predictions from `targets`, and returns its loss and gradient.
fn subtract(
    critic: &Network,
    table: &Table,
    inputs: &Tensor,
    targets: [&mut Vec<f32>; 2],
) -> Result<(f64, Tensor)> {
    let (cells, device) = (table.cells.len(), inputs.device());
    // How well the skill before did is the best single hint of how well the next will.
    let mut earlier =
        standardised(table, less_mean_of_others(table, table.numbers(|segment| segment.reward)));
    earlier.rotate_right(table.episodes);
    earlier[..table.episodes].fill(0.0);
    let inputs = Tensor::cat(&[inputs, &Tensor::from_vec(earlier, (cells, 1), device)?], 1)?;
    let predictions = critic.forward(&inputs)?;

    // Padding takes its own prediction as its target, and so has no error.
    let mut wanted = to_host(&predictions)?;
    for (column, values) in targets.into_iter().enumerate() {
        for cell in (0..cells).filter(|&cell| table.cells[cell].is_some()) {
            let predicted = std::mem::replace(&mut wanted[2 * cell + column], values[cell]);
            values[cell] -= predicted;
        }
    }
    let loss = mean_squared_error(&predictions, &Tensor::from_vec(wanted, (cells, 2), device)?)?;
    let loss =
        (loss * (table.share_of_episodes() * table.skills as f64 / table.totals(|_| 0.0).len() as f64))?;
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
        let table = Table::new(&episodes, &Device::Cpu);
        let centred = less_mean_of_others(&table, table.numbers(|segment| segment.reward));
        assert_eq!(centred, [-3.0, -1.5, 4.5, 2.0, 0.0, -2.0, 0.0, 0.0, 0.0]);
        assert_eq!(standardised(&table, centred)[3..], [1.0, 0.0, -1.0, 0.0, 0.0, 0.0]);
    }
}
