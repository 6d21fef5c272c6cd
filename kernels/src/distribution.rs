//! Distributions over z. A continuous z is Gaussian, and a code is categorical and written one-hot.

use candle_core::{Result, Tensor, bail};
use candle_nn::VarBuilder;

use crate::fused::VARIANCE_FLOOR;
use crate::fused::{Gaussian, Sample, log_softmax, one_hot_max, softmax};
use crate::math::softplus;
use crate::trace::Traced;
use crate::{Linear, LinearInit, Mlp, Network, Node};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Latent {
    /// z has this many numbers.
    Continuous(usize),
    /// z is one of this many codes.
    Code(usize),
}

impl Latent {
    pub fn size(self) -> usize {
        let (Self::Continuous(size) | Self::Code(size)) = self;
        size
    }

    /// Turns standard normal `noise` into what a sample adds: itself, or for logits Gumbel's, shifted so that 0 stays 0.
    pub fn perturbation(self, noise: &Tensor) -> Result<Tensor> {
        match self {
            Self::Continuous(_) => Ok(noise.clone()),
            Self::Code(_) => negative_gumbel(&noise.zeros_like()?)? - negative_gumbel(noise)?,
        }
    }

    /// Works on the second half of a Gaussian's [`Distribution::parameters`].
    pub fn spreads_to_deviations(spreads: &mut [f32]) {
        spreads.iter_mut().for_each(|spread| *spread = (softplus(*spread) + VARIANCE_FLOOR).sqrt());
    }

    /// Undoes [`Distribution::parameters`].
    pub fn distribution(self, parameters: Tensor) -> Result<Distribution> {
        let Self::Continuous(size) = self else { return Ok(Distribution::Categorical(parameters)) };
        let half = |first: usize| parameters.narrow(1, first, size)?.contiguous();
        Ok(Distribution::Gaussian(Gaussian { mean: half(0)?, spread: half(size)?, scale: 1.0 }))
    }
}

fn negative_gumbel(normal: &Tensor) -> Result<Tensor> {
    let uniform = normal.scaled(0.5f64.sqrt(), 0.0)?.each("Erf", Tensor::erf)?.scaled(0.5, 0.5)?;
    let surprise =
        uniform.clipped(1e-7, (1.0_f64 - 1e-7) as f32)?.each("Log", Tensor::log)?.each("Neg", Tensor::neg)?;
    surprise.each("Log", Tensor::log)
}

/// One distribution for each row. The standard one is N(0, I), or uniform over the codes.
pub enum Distribution {
    Gaussian(Gaussian),
    /// The logits, as [rows, codes].
    Categorical(Tensor),
}

impl Distribution {
    /// Draws z from standard normal `noise` [rows, size], of which zero gives the mode. A code is drawn
    /// by Gumbel's trick, and carries a straight-through gradient.
    pub fn sample(&self, noise: &Tensor) -> Result<Sample> {
        match self {
            Self::Gaussian(gaussian) => gaussian.sample(noise),
            Self::Categorical(logits) => {
                let perturbed = logits.minus(&negative_gumbel(noise)?)?;
                let hard = one_hot_max(&perturbed)?;
                let soft = softmax(&perturbed)?;
                Ok(Sample { z: hard.plus(&soft.minus(&soft.detach())?)?, ..self.score(&hard)? })
            }
        }
    }

    /// Gives the log-probability of a `z` [rows, size] that was drawn before.
    pub fn score(&self, z: &Tensor) -> Result<Sample> {
        match self {
            Self::Gaussian(gaussian) => gaussian.score(z),
            Self::Categorical(logits) => Ok(Sample {
                z: z.clone(),
                log_probability: (log_softmax(logits)? * z)?.sum(1)?,
                kl: self.divergence_from(&Self::Categorical(logits.zeros_like()?))?,
            }),
        }
    }

    /// Returns the likeliest z, as [rows, size].
    pub fn mode(&self) -> Result<Tensor> {
        match self {
            Self::Gaussian(gaussian) => Ok(gaussian.mean.clone()),
            Self::Categorical(logits) => one_hot_max(logits),
        }
    }

    /// Returns KL(self ‖ other), as [rows].
    pub fn divergence_from(&self, other: &Self) -> Result<Tensor> {
        match (self, other) {
            (Self::Gaussian(own), Self::Gaussian(other)) => own.divergence_from(other),
            (Self::Categorical(own), Self::Categorical(other)) => {
                (softmax(own)? * (log_softmax(own)? - log_softmax(other)?)?)?.sum(1)
            }
            _ => bail!("the two distributions are of different kinds"),
        }
    }

    /// Returns each row's means and then its spreads, or its logits.
    pub fn parameters(&self) -> Result<Tensor> {
        match self {
            Self::Gaussian(gaussian) => Tensor::cat(&[&gaussian.mean, &gaussian.spread], 1),
            Self::Categorical(logits) => Ok(logits.clone()),
        }
    }

    /// Adds `offset` [rows, size] to the means or the logits.
    pub fn shifted(self, offset: &Tensor) -> Result<Self> {
        Ok(match self {
            Self::Gaussian(own) => Self::Gaussian(Gaussian { mean: own.mean.plus(offset)?, ..own }),
            Self::Categorical(logits) => Self::Categorical(logits.plus(offset)?),
        })
    }

    /// Adds all the parameters of `other`.
    pub fn plus(self, other: &Self) -> Result<Self> {
        match (self, other) {
            (Self::Gaussian(own), Self::Gaussian(other)) => {
                Self::Gaussian(Gaussian { spread: own.spread.plus(&other.spread)?, ..own })
                    .shifted(&other.mean)
            }
            (own, other) => own.shifted(&other.parameters()?),
        }
    }

    /// Multiplies the deviations, or the temperature of the logits.
    pub fn widened(self, factor: f32) -> Result<Self> {
        Ok(match self {
            Self::Gaussian(own) => Self::Gaussian(Gaussian { scale: factor.powi(2), ..own }),
            Self::Categorical(logits) => Self::Categorical(logits.scaled(f64::from(factor).recip(), 0.0)?),
        })
    }

    pub fn detach(&self) -> Self {
        match self {
            Self::Gaussian(gaussian) => Self::Gaussian(gaussian.detach()),
            Self::Categorical(logits) => Self::Categorical(logits.detach()),
        }
    }
}

/// The last layer of a network that gives a distribution.
pub struct DistributionHead {
    /// The layers for the means and the spreads, or the one for the logits.
    layers: Vec<Linear>,
}

impl DistributionHead {
    /// The bias of `init` is for the spreads alone.
    pub fn new(inputs: usize, latent: Latent, init: LinearInit, vb: VarBuilder) -> Result<Self> {
        let layer = |name, init| Linear::with_init(inputs, latent.size(), init, vb.pp(name));
        let centred = LinearInit::gain(init.gain);
        let layers = match latent {
            Latent::Continuous(_) => vec![layer("mean", centred)?, layer("variance", init)?],
            Latent::Code(_) => vec![layer("logits", centred)?],
        };
        Ok(Self { layers })
    }

    /// Runs `trunk` and then the head, as one operation.
    pub fn after(&self, trunk: &Mlp, input: &Tensor) -> Result<Distribution> {
        let mut network = Network::default();
        let features = network.chain(Network::INPUT, &trunk.layers);
        Ok(self.ending(network, features, input)?.0)
    }

    /// Runs a network whose node `features` the head reads. Its other outputs come back too.
    pub fn ending(
        &self,
        mut network: Network,
        features: Node,
        input: &Tensor,
    ) -> Result<(Distribution, Vec<Tensor>)> {
        for layer in &self.layers {
            network.chain(features, [layer]);
        }
        let mut others = network.run(input)?;
        let distribution = match &others.split_off(others.len() - self.layers.len())[..] {
            [mean, spread] => {
                Distribution::Gaussian(Gaussian { mean: mean.clone(), spread: spread.clone(), scale: 1.0 })
            }
            logits => Distribution::Categorical(logits[0].clone()),
        };
        Ok((distribution, others))
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;
    use crate::{Stream, to_host};

    #[test]
    fn codes_are_drawn_as_often_as_their_probabilities_say() -> Result<()> {
        let chances = [0.1_f32, 0.6, 0.3];
        let rows = 8000;
        let codes =
            Distribution::Categorical(Tensor::new(&[chances], &Device::Cpu)?.log()?.repeat((rows, 1))?);
        let noise = Tensor::from_vec(Stream::new(0, "codes", 0).normals(3 * rows), (rows, 3), &Device::Cpu)?;
        let shares = to_host(&codes.sample(&noise)?.z.mean(0)?).unwrap();
        assert!(
            shares.iter().zip(chances).all(|(share, chance)| (share - chance).abs() < 0.02),
            "{shares:?}"
        );

        let Sample { z, log_probability, kl } = codes.sample(&noise.zeros_like()?)?;
        let uniform_kl: f32 = chances.iter().map(|chance| chance * (3.0 * chance).ln()).sum();
        assert_eq!(z.get(0)?.to_vec1::<f32>()?, [0.0, 1.0, 0.0]);
        assert!((log_probability.to_vec1::<f32>()?[0] - 0.6_f32.ln()).abs() < 1e-6);
        assert!((kl.to_vec1::<f32>()?[0] - uniform_kl).abs() < 1e-6);
        Ok(())
    }
}
