//! The recurrent z-policy: an LSTM with a Gaussian head for z and a two-way head for stopping.

mod config;
mod normaliser;

use anyhow::Result;
use candle_core::{Device, Tensor};
use zpolicy_kernels::fused::{Gaussian, LstmState};
use zpolicy_kernels::{Linear, Lstm, Parameters, State};

pub use config::PolicyConfig;
use normaliser::Normaliser;

use crate::episode::Episode;

pub struct ZPolicy {
    pub config: PolicyConfig,
    pub parameters: Parameters,
    /// Multiplies the deviation that the network gives. The learner's schedule sets it.
    pub exploration: f32,
    normaliser: Normaliser,
    observation_size: usize,
    lstm: Lstm,
    hidden: Linear,
    mean: Linear,
    direct: Option<Linear>,
    variance: Linear,
    stop: Linear,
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
        let direct = || Linear::near(&mut parameters, "direct", (inputs, latent), 0.0, 0.01);
        Ok(Self {
            direct: config.direct.then(direct).transpose()?,
            lstm: Lstm::new(&mut parameters, "lstm", inputs, width, layers)?,
            hidden: Linear::new(&mut parameters, "hidden", width, head_width)?,
            mean: Linear::new(&mut parameters, "mean", head_width, latent)?,
            variance: Linear::new(&mut parameters, "variance", head_width, latent)?,
            stop: Linear::new(&mut parameters, "stop", width, 2)?,
            config: config.clone(),
            parameters,
            exploration: 1.0,
            normaliser: Normaliser::new(observation_size),
            observation_size,
        })
    }

    pub fn input_size(&self) -> usize {
        self.observation_size + self.config.clock.unwrap_or(0)
    }

    /// Takes each row's count of skills used and its observation. Returns [rows, input size].
    pub fn inputs<'a>(&self, rows: impl ExactSizeIterator<Item = (usize, &'a [f32])>) -> Result<Tensor> {
        let (shape, normalise) = ((rows.len(), self.input_size()), self.normaliser.scaler());
        let mut values = vec![0.0; shape.0 * shape.1];
        for (input, (skills_used, observation)) in values.chunks_exact_mut(shape.1).zip(rows) {
            let (seen, clock) = input.split_at_mut(self.observation_size);
            seen.copy_from_slice(observation);
            normalise(seen);
            if let Some(hand) = clock.iter_mut().take(skills_used + 1).next_back() {
                *hand = 1.0;
            }
        }
        Ok(Tensor::from_vec(values, shape, self.parameters.device())?)
    }

    pub fn blank_memory(&self, episodes: usize) -> Result<Vec<LstmState>> {
        self.lstm.start(episodes)
    }

    /// `inputs` is [skills × episodes, input size], skill by skill. Advances `memory`.
    pub fn forward(&self, inputs: &Tensor, memory: &mut [LstmState]) -> Result<Heads> {
        let recalled = self.lstm.forward(inputs, memory)?;
        let hidden = self.hidden.forward(&recalled)?;
        let (mut mean, spread) = (self.mean.forward(&hidden)?, self.variance.forward(&hidden)?);
        if let Some(direct) = &self.direct {
            mean = (mean + direct.forward(inputs)?)?;
        }
        let z = Gaussian { mean, spread, scale: self.exploration.powi(2) };
        Ok(Heads { z, stop_logits: self.stop.forward(&recalled)? })
    }

    /// Call it after learning from the episodes, which must be judged as they were seen.
    pub fn update_normaliser(&mut self, episodes: &[Episode]) {
        if self.config.normalise {
            let segments = episodes.iter().flat_map(|episode| &episode.segments);
            segments.for_each(|segment| self.normaliser.add(&segment.observation));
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
