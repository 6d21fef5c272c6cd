//! The z-policy: an encoder, an LSTM, attention or plain layers, a head for z and a two-way head for stopping.

mod config;
mod encoder;
mod memory;
mod normaliser;

use anyhow::Result;
use candle_core::{Device, Tensor};
use candle_nn::{Module, VarBuilder};
use zpolicy_kernels::fused::Activation;
use zpolicy_kernels::{
    Distribution, DistributionHead, Latent, Linear, LinearInit, Lstm, Mlp, Network, Parameters, stateful,
};

pub use config::PolicyConfig;
use encoder::Encoder;
pub use encoder::ObservationSpace;
use memory::Attention;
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
    space: ObservationSpace,
    network: Layers,
}

stateful!(ZPolicy, policy => { "weights": policy.parameters, "normaliser": policy.network.encoder.normaliser });

struct Layers {
    encoder: Encoder,
    trunk: Trunk,
    hidden: Linear,
    z: DistributionHead,
    direct: Option<Linear>,
    stop: Linear,
}

enum Trunk {
    Recurrent(Lstm),
    Attending(Attention),
    Plain(Mlp),
}

/// Encoded observations.
pub struct Inputs {
    /// [rows, features]
    pub features: Tensor,
    /// The skill prior at each row, if the observations hold it.
    pub prior: Option<Distribution>,
}

pub struct Heads {
    pub z: Distribution,
    /// [rows, 2], where index 1 means stop.
    pub stop_logits: Tensor,
}

impl Layers {
    fn new(config: &PolicyConfig, space: &ObservationSpace, latent: Latent, vb: VarBuilder) -> Result<Self> {
        let &PolicyConfig { width, layers, head_width, .. } = config;
        let encoder = Encoder::new(space, config, vb.pp("encoder"))?;
        // On top of a prior, the heads start at zero.
        let (inputs, gain) = (encoder.features(), f32::from(!config.from_prior));
        let direct =
            || Linear::with_init(inputs, latent.size(), LinearInit::gain(0.01 * gain), vb.pp("direct"));
        Ok(Self {
            encoder,
            trunk: match (config.memory, config.recurrent) {
                (Some(span), _) => Trunk::Attending(Attention::new(inputs, width, span, vb.pp("attention"))?),
                (None, true) => Trunk::Recurrent(Lstm::new(inputs, width, layers, vb.pp("lstm"))?),
                (None, false) => {
                    Trunk::Plain(Mlp::new(inputs, &vec![width; layers], Activation::Tanh, vb.pp("trunk"))?)
                }
            },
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
        Ok(Self {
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

    pub fn features(&self) -> usize {
        self.network.encoder.features()
    }

    /// Takes each row's count of skills used, and its observation.
    pub fn encode<'a>(&self, rows: impl IntoIterator<Item = (usize, &'a Observation)>) -> Result<Inputs> {
        let rows = Vec::from_iter(rows);
        let priors = Vec::from_iter(rows.iter().map(|(_, observation)| &observation.prior[..])).concat();
        let prior = match priors.is_empty() {
            true => None,
            false => {
                Some(self.latent.distribution(Tensor::from_vec(priors, (rows.len(), ()), self.device())?)?)
            }
        };
        Ok(Inputs { features: self.network.encoder.forward(&rows)?, prior })
    }

    pub fn initial_memory(&self, episodes: usize) -> Result<Memory> {
        let states = match &self.network.trunk {
            Trunk::Recurrent(lstm) => lstm.zero_state(episodes)?,
            _ => Vec::new(),
        };
        Ok(Memory { episodes, states, past: None })
    }

    /// `inputs` has skills × episodes rows, skill by skill. This advances `memory`.
    pub fn forward(&self, inputs: &Inputs, memory: &mut Memory) -> Result<Heads> {
        let Layers { trunk, hidden, z, direct, stop, .. } = &self.network;
        let mut network = Network::default();
        let (input, features) = match trunk {
            Trunk::Recurrent(lstm) => (lstm.forward(&inputs.features, &mut memory.states)?, Network::INPUT),
            Trunk::Attending(attention) => (attention.forward(&inputs.features, memory)?, Network::INPUT),
            Trunk::Plain(mlp) => (inputs.features.clone(), network.chain(Network::INPUT, &mlp.layers)),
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
        let (mut stop_logits, chance) = (others.remove(0), self.config.first_stop_probability);
        if chance != 0.5 {
            let odds = Tensor::new(&[0.0, (chance / (1.0 - chance)).ln()], input.device())?;
            stop_logits = stop_logits.broadcast_add(&odds)?;
        }
        Ok(Heads { z: z.widened(self.exploration)?, stop_logits })
    }

    /// Call it after learning from the episodes, which must be scored as they were seen.
    pub fn update_normaliser(&mut self, episodes: &[Episode], group: &ProcessGroup) {
        if self.config.normalise {
            let segments = episodes.iter().flat_map(|episode| &episode.segments);
            let vectors = segments.map(|segment| &segment.observation.vector[..]);
            self.network.encoder.normaliser.add_shared(group, vectors);
        }
    }
}
