//! The z-policy: an encoder, an LSTM, attention or plain layers, a head for z and a two-way head for stopping.

mod auxiliary;
mod beliefs;
mod config;
mod encoder;
mod language;
mod memory;
mod normaliser;
mod traced;

use anyhow::Result;
use candle_core::{Device, Tensor};
use candle_nn::{Module, VarBuilder};
use zpolicy_kernels::trace::Traced;
use zpolicy_kernels::{
    Distribution, DistributionHead, Latent, Linear, LinearInit, Network, Parameters, Stream, stateful,
};

use auxiliary::AuxiliaryHead;
pub use auxiliary::AuxiliaryTask;
use beliefs::Beliefs;
pub use config::PolicyConfig;
use encoder::Encoder;
pub use encoder::ObservationSpace;
pub use memory::Memory;
pub use normaliser::Normaliser;

use crate::distributed::ProcessGroup;
use crate::episode::{Episode, Observation};

pub struct ZPolicy {
    pub config: PolicyConfig,
    pub parameters: Parameters,
    /// A factor on the network's standard deviation. The learner's schedule sets it.
    pub exploration: f32,
    pub latent: Latent,
    pub space: ObservationSpace,
    network: Layers,
    /// It normalises the true state, if that is read.
    states: Option<Normaliser>,
}

stateful!(ZPolicy, own => {
    "weights": own.parameters,
    "normaliser": own.network.encoder.normaliser,
    "state_normaliser": own.states,
});

struct Layers {
    encoder: Encoder,
    beliefs: Beliefs,
    auxiliary: Vec<AuxiliaryHead>,
    hidden: Linear,
    z: DistributionHead,
    direct: Option<Linear>,
    stop: Linear,
}

/// Encoded observations.
pub struct Inputs {
    /// [rows, features]
    pub features: Tensor,
    /// Critics read this, which is `features` unless they have the true state.
    pub for_critic: Tensor,
    /// The skill prior at each row, if the observations hold it.
    pub prior: Option<Distribution>,
    /// [rows, width]: what the policy remembered there, for rows that were picked out of their episodes.
    pub belief: Option<Tensor>,
}

pub struct Heads {
    pub z: Distribution,
    /// [rows, 2], where index 1 means stop.
    pub stop_logits: Tensor,
}

impl Layers {
    fn new(config: &PolicyConfig, space: &ObservationSpace, latent: Latent, vb: VarBuilder) -> Result<Self> {
        let &PolicyConfig { width, head_width, .. } = config;
        let encoder = Encoder::new(space, config, vb.pp("encoder"))?;
        // On top of a prior, the heads start at zero.
        let inputs = encoder.features() + space.given;
        let gain = f32::from(!config.from_prior);
        let direct =
            || Linear::with_init(inputs, latent.size(), LinearInit::gain(0.01 * gain), vb.pp("direct"));
        let tasks = AuxiliaryTask::parse_all(config, space)?.into_iter().enumerate();
        let head = |(index, task)| {
            AuxiliaryHead::new(
                task,
                [inputs - space.given, width],
                latent,
                space,
                vb.pp("auxiliary").pp(index),
            )
        };
        Ok(Self {
            encoder,
            beliefs: Beliefs::new(config, inputs, &vb)?,
            auxiliary: tasks.map(head).collect::<Result<_>>()?,
            hidden: Linear::new(width, head_width, vb.pp("hidden"))?,
            z: DistributionHead::new(head_width, latent, LinearInit::gain(gain), vb.clone())?,
            direct: config.direct.then(direct).transpose()?,
            stop: Linear::new(width, 2, vb.pp("stop"))?,
        })
    }
}

impl ZPolicy {
    pub fn new(
        config: &PolicyConfig,
        space: &ObservationSpace,
        latent: Latent,
        seed: u64,
        device: &Device,
    ) -> Result<Self> {
        let (parameters, network) =
            Parameters::build(seed, device, |vb| Layers::new(config, space, latent, vb))?;
        let reads_state = config.critic_state || network.auxiliary.iter().any(|head| head.task.reads_state());
        Ok(Self {
            states: reads_state.then(|| Normaliser::new(space.true_state)),
            config: config.clone(),
            parameters,
            exploration: 1.0,
            latent,
            space: space.clone(),
            network,
        })
    }

    /// Returns a copy with weights of its own, for a target network.
    pub fn duplicate(&self) -> Result<Self> {
        let copy = Self::new(&self.config, &self.space, self.latent, 0, self.device())?;
        copy.parameters.load(&self.parameters.save()?)?;
        Ok(copy)
    }

    pub fn device(&self) -> &Device {
        self.parameters.device()
    }

    /// Counts the columns of [`Inputs::for_critic`].
    pub fn critic_features(&self) -> usize {
        let encoder = &self.network.encoder;
        encoder.plain + if self.config.critic_state { self.space.true_state } else { encoder.learned }
    }

    /// Tells whether critics of replayed skills read features that the policy learns.
    pub fn shares_encoder(&self) -> bool {
        (self.network.encoder.learned > 0 || self.remembers()) && !self.config.critic_state
    }

    pub fn reads_state(&self) -> bool {
        self.states.is_some()
    }

    /// Returns the normalised true states. A robot has none to give, and only learning reads them.
    fn true_states(&self, rows: &[(usize, &Observation)]) -> Result<Option<Tensor>> {
        let Some(normaliser) = &self.states else { return Ok(None) };
        let normalise = normaliser.scaler();
        let mut values = vec![0.0; rows.len() * self.space.true_state];
        for (row, (_, observation)) in values.chunks_exact_mut(self.space.true_state).zip(rows) {
            row.iter_mut().zip(&observation.state).for_each(|(value, own)| *value = *own);
            normalise(row);
        }
        Ok(Some(Tensor::from_vec(values, (rows.len(), ()), self.device())?))
    }

    /// Returns each auxiliary task, with its loss if these episodes are long enough for it. `rows` are theirs, skill by skill.
    pub fn auxiliary_losses(
        &self,
        episodes: &[&Episode],
        rows: &[(usize, &Observation)],
        stream: &mut Stream,
    ) -> Result<Vec<(AuxiliaryTask, Option<Tensor>)>> {
        let Layers { encoder, beliefs, auxiliary, .. } = &self.network;
        let features = encoder.forward(rows, Some(stream))?;
        let given = features.pad_with_zeros(1, 0, self.space.given)?;
        let beliefs = beliefs.each(&given, &mut self.initial_memory(episodes.len())?)?;
        let features = &encoder.without_clock(&features)?;
        let state = self.true_states(rows)?;
        let loss = |(head, belief): (&AuxiliaryHead, _)| {
            Ok((head.task, head.loss(episodes, features, belief, state.as_ref(), stream)?))
        };
        auxiliary.iter().zip(beliefs.iter().cycle()).map(loss).collect()
    }

    /// Takes each row's count of skills used, and its observation. With a stream, images are augmented.
    pub fn encode<'a>(
        &self,
        rows: impl IntoIterator<Item = (usize, &'a Observation)>,
        stream: Option<&mut Stream>,
    ) -> Result<Inputs> {
        let rows = Vec::from_iter(rows);
        let encoder = &self.network.encoder;
        let priors = Vec::from_iter(rows.iter().map(|(_, observation)| &observation.prior[..])).concat();
        let prior = match priors.is_empty() {
            true => None,
            false => {
                Some(self.latent.distribution(Tensor::from_vec(priors, (rows.len(), ()), self.device())?)?)
            }
        };
        let features = encoder.forward(&rows, stream)?;
        let for_critic = match self.true_states(&rows)?.filter(|_| self.config.critic_state) {
            Some(states) if encoder.plain == 0 => states,
            Some(states) => {
                Tensor::cat(&[features.detach().narrow(1, 0, encoder.plain)?.contiguous()?, states], 1)?
            }
            None => features.clone(),
        };
        Ok(Inputs { features, for_critic, prior, belief: None })
    }

    pub fn remembers(&self) -> bool {
        self.config.recurrent || self.config.memory.is_some()
    }

    /// Counts the columns that [`Self::recall`] adds to [`Inputs::for_critic`].
    pub fn recalled_features(&self) -> usize {
        if self.remembers() && !self.config.critic_state { self.config.width } else { 0 }
    }

    /// Runs the memory over `episodes` whole episodes, skill by skill, so that any of their rows then stands alone.
    /// Critics that lack the true state read the belief too.
    pub fn recall(&self, mut inputs: Inputs, episodes: usize) -> Result<Inputs> {
        let belief = self.network.beliefs.joined(&inputs.features, &mut self.initial_memory(episodes)?)?;
        if self.recalled_features() > 0 {
            inputs.for_critic = Tensor::cat(&[&inputs.for_critic, &belief], 1)?;
        }
        Ok(Inputs { belief: Some(belief), ..inputs })
    }

    pub fn select(&self, inputs: &Inputs, rows: Vec<u32>) -> Result<Inputs> {
        let of_rows = |all: &Tensor| all.rows_at(&rows);
        let prior = |all: &Distribution| anyhow::Ok(self.latent.distribution(of_rows(&all.parameters()?)?)?);
        Ok(Inputs {
            features: of_rows(&inputs.features)?,
            for_critic: of_rows(&inputs.for_critic)?,
            prior: inputs.prior.as_ref().map(prior).transpose()?,
            belief: inputs.belief.as_ref().map(of_rows).transpose()?,
        })
    }

    pub fn initial_memory(&self, episodes: usize) -> Result<Vec<Memory>> {
        self.network.beliefs.initial_memory(episodes)
    }

    /// `inputs` has skills × episodes rows, skill by skill. This advances `memory`.
    pub fn forward(&self, inputs: &Inputs, memory: &mut [Memory]) -> Result<Heads> {
        let Layers { beliefs, hidden, z, direct, stop, .. } = &self.network;
        let mut network = Network::default();
        let (input, features) = match (&inputs.belief, beliefs.plain()) {
            (Some(belief), _) => (belief.clone(), Network::INPUT),
            (None, Some(layers)) => (inputs.features.clone(), network.chain(Network::INPUT, layers)),
            (None, None) => (beliefs.joined(&inputs.features, memory)?, Network::INPUT),
        };
        network.chain(features, [stop]);
        let hidden = network.chain(features, [hidden]);
        let (mut z, mut others) = z.ending(network, hidden, &input)?;
        if let Some(direct) = direct {
            z = z.shifted(&direct.forward(&inputs.features)?)?;
        }
        if let Some(prior) = inputs.prior.as_ref().filter(|_| self.config.from_prior) {
            z = z.plus(prior)?;
        }
        let mut stop_logits = others.remove(0);
        let chance = self.config.first_stop_probability;
        if chance != 0.5 {
            let odds = Tensor::new(&[0.0, (chance / (1.0 - chance)).ln()], input.device())?;
            stop_logits = stop_logits.plus(&odds)?;
        }
        Ok(Heads { z: z.widened(self.exploration)?, stop_logits })
    }

    pub fn normaliser(&self) -> &Normaliser {
        &self.network.encoder.normaliser
    }

    /// Call it after learning from the observations, which must be scored as they were seen.
    pub fn update_normaliser<'a>(
        &mut self,
        observations: impl Iterator<Item = &'a Observation> + Clone,
        group: &ProcessGroup,
    ) {
        if let Some(states) = &mut self.states {
            states.add_observations(group, observations.clone().map(|observation| &observation.state[..]));
        }
        if self.config.normalise {
            self.network
                .encoder
                .normaliser
                .add_observations(group, observations.map(|observation| &observation.vector[..]));
        }
    }
}

impl Inputs {
    /// Cuts the encoder off from any loss on these.
    pub fn detach(&self) -> Self {
        Self {
            features: self.features.detach(),
            for_critic: self.for_critic.detach(),
            prior: self.prior.as_ref().map(Distribution::detach),
            belief: self.belief.as_ref().map(Tensor::detach),
        }
    }

    /// The same, but the memory still learns.
    pub fn detach_features(&self) -> Self {
        Self { belief: self.belief.clone(), ..self.detach() }
    }
}
