//! The z-policy: an LSTM or plain layers, with a Gaussian head for z and a two-way head for stopping.

mod config;
mod normaliser;

use anyhow::Result;
use candle_core::{Device, Tensor};
use zpolicy_kernels::fused::{Activation, Gaussian, LstmState};
use zpolicy_kernels::{Linear, Lstm, Mlp, Parameters, State};

pub use config::PolicyConfig;
pub use normaliser::Normaliser;

use crate::episode::{Episode, Situation};
use crate::team::Team;

pub struct ZPolicy {
    pub config: PolicyConfig,
    pub parameters: Parameters,
    /// Multiplies the deviation that the network gives. The learner's schedule sets it.
    pub exploration: f32,
    normaliser: Normaliser,
    observation_size: usize,
    pub latent: usize,
    trunk: Trunk,
    hidden: Linear,
    mean: Linear,
    direct: Option<Linear>,
    variance: Linear,
    stop: Linear,
}

enum Trunk {
    Recurrent(Lstm),
    Plain(Mlp),
}

pub struct Inputs {
    /// [rows, input size]
    pub values: Tensor,
    /// [rows, latent], if the situations hold it.
    pub prior: Option<Gaussian>,
}

pub struct Heads {
    /// [rows, latent]
    pub z: Gaussian,
    /// [rows, 2]; index 1 means stop.
    pub stop_logits: Tensor,
}

impl ZPolicy {
    pub fn new(
        config: &PolicyConfig,
        observation_size: usize,
        latent: usize,
        seed: u64,
        device: &Device,
    ) -> Result<Self> {
        let &PolicyConfig { width, layers, head_width, clock, .. } = config;
        let mut parameters = Parameters::new(seed, device);
        let inputs = observation_size + clock.unwrap_or(0);
        // On top of a prior, the heads start at zero.
        let gain = f32::from(!config.from_prior);
        let direct = || Linear::near(&mut parameters, "direct", (inputs, latent), 0.0, 0.01 * gain);
        let sizes = [vec![inputs], vec![width; layers]].concat();
        Ok(Self {
            direct: config.direct.then(direct).transpose()?,
            trunk: match config.recurrent {
                true => Trunk::Recurrent(Lstm::new(&mut parameters, "lstm", inputs, width, layers)?),
                false => Trunk::Plain(Mlp::new(&mut parameters, "trunk", &sizes, Activation::Tanh)?),
            },
            hidden: Linear::new(&mut parameters, "hidden", width, head_width)?,
            mean: Linear::near(&mut parameters, "mean", (head_width, latent), 0.0, gain)?,
            variance: Linear::near(&mut parameters, "variance", (head_width, latent), 0.0, gain)?,
            stop: Linear::new(&mut parameters, "stop", width, 2)?,
            config: config.clone(),
            parameters,
            exploration: 1.0,
            normaliser: Normaliser::new(observation_size),
            observation_size,
            latent,
        })
    }

    pub fn input_size(&self) -> usize {
        self.observation_size + self.config.clock.unwrap_or(0)
    }

    /// Takes each row's count of skills used, and its situation.
    pub fn inputs<'a>(&self, rows: impl ExactSizeIterator<Item = (usize, &'a Situation)>) -> Result<Inputs> {
        let (shape, normalise) = ((rows.len(), self.input_size()), self.normaliser.scaler());
        let (mut values, mut means, mut spreads) = (vec![0.0; shape.0 * shape.1], Vec::new(), Vec::new());
        for (input, (skills_used, situation)) in values.chunks_exact_mut(shape.1).zip(rows) {
            let (seen, clock) = input.split_at_mut(self.observation_size);
            seen.copy_from_slice(&situation.observation);
            normalise(seen);
            if let Some(hand) = clock.iter_mut().take(skills_used + 1).next_back() {
                *hand = 1.0;
            }
            let (mean, spread) = situation.prior.split_at(situation.prior.len() / 2);
            means.extend(mean);
            spreads.extend(spread);
        }
        let tensor = |values: Vec<f32>| Tensor::from_vec(values, (shape.0, ()), self.parameters.device());
        let prior = match means.is_empty() {
            true => None,
            false => Some(Gaussian { mean: tensor(means)?, spread: tensor(spreads)?, scale: 1.0 }),
        };
        Ok(Inputs { values: tensor(values)?, prior })
    }

    pub fn blank_memory(&self, episodes: usize) -> Result<Vec<LstmState>> {
        match &self.trunk {
            Trunk::Recurrent(lstm) => lstm.start(episodes),
            Trunk::Plain(_) => Ok(Vec::new()),
        }
    }

    /// `inputs` has skills × episodes rows, skill by skill. Advances `memory`.
    pub fn forward(&self, inputs: &Inputs, memory: &mut [LstmState]) -> Result<Heads> {
        let features = match &self.trunk {
            Trunk::Recurrent(lstm) => lstm.forward(&inputs.values, memory)?,
            Trunk::Plain(layers) => layers.forward(&inputs.values)?,
        };
        let hidden = self.hidden.forward(&features)?;
        let (mut mean, mut spread) = (self.mean.forward(&hidden)?, self.variance.forward(&hidden)?);
        if let Some(direct) = &self.direct {
            mean = (mean + direct.forward(&inputs.values)?)?;
        }
        if let Some(prior) = inputs.prior.as_ref().filter(|_| self.config.from_prior) {
            (mean, spread) = ((mean + &prior.mean)?, (spread + &prior.spread)?);
        }
        let z = Gaussian { mean, spread, scale: self.exploration.powi(2) };
        let (mut stop_logits, chance) = (self.stop.forward(&features)?, self.config.first_stop_probability);
        if chance != 0.5 {
            let odds = Tensor::new(&[0.0, (chance / (1.0 - chance)).ln()], features.device())?;
            stop_logits = stop_logits.broadcast_add(&odds)?;
        }
        Ok(Heads { z, stop_logits })
    }

    /// Call it after learning from the episodes, which must be judged as they were seen.
    pub fn update_normaliser(&mut self, episodes: &[Episode], team: &Team) {
        if self.config.normalise {
            let segments = episodes.iter().flat_map(|episode| &episode.segments);
            self.normaliser.add_shared(team, segments.map(|segment| &segment.situation.observation[..]));
        }
    }

    pub fn save(&self) -> Result<State> {
        let mut state = State::default();
        state.nest("weights", self.parameters.save()?);
        state.nest("normaliser", self.normaliser.save()?);
        Ok(state)
    }

    pub fn load(&mut self, state: &State) -> Result<()> {
        self.parameters.load(&state.part("weights"))?;
        self.normaliser.load(&state.part("normaliser"))
    }
}
