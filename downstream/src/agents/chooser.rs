//! The z-policy's choices in a batch of episodes, and what it remembers of them.

use anyhow::{Result, ensure};
use candle_core::Tensor;
use itertools::izip;
use zpolicy_kernels::fused::stop_head;
use zpolicy_kernels::{Stream, to_host};
use zpolicy_sim::{Diverged, Placement};

use super::Hierarchy;
use crate::episode::{Choice, SubEnv, stream};
use crate::policy::Memory;

#[derive(Clone, Copy)]
pub enum Draws {
    /// Take the mode of z, and the likelier of stopping and going on.
    Greedy,
    Sampled {
        seed: u64,
    },
    /// Take the mode of the skills' prior, with no say for the policy, its stop or its residual.
    Prior,
}

impl Draws {
    pub fn seed(self) -> Option<u64> {
        if let Self::Sampled { seed } = self { Some(seed) } else { None }
    }
}

pub struct Chooser<'a> {
    pub hierarchy: &'a Hierarchy,
    pub(super) draws: Draws,
    /// One random stream for each episode, unless it is greedy.
    streams: Vec<Stream>,
    /// Preset noise for a fork's remaining skills, each [episodes × latent]. The last entry is used next.
    given_noise: Option<Vec<Vec<f32>>>,
    memory: Vec<Memory>,
    /// [episodes × actions]
    pub(super) references: Vec<f32>,
    pub(super) skills_chosen: usize,
}

impl<'a> Chooser<'a> {
    pub(super) fn new(hierarchy: &'a Hierarchy, draws: Draws) -> Self {
        Self {
            hierarchy,
            draws,
            streams: Vec::new(),
            given_noise: None,
            memory: Vec::new(),
            references: Vec::new(),
            skills_chosen: 0,
        }
    }

    pub(super) fn begin(&mut self, placements: &[Placement]) -> Result<()> {
        if let Some(seed) = self.draws.seed() {
            self.streams = placements.iter().map(|&placement| stream(seed, "acting", placement)).collect();
        }
        if self.given_noise.is_none() {
            self.memory = self.hierarchy.policy.initial_memory(placements.len())?;
            self.skills_chosen = 0;
        }
        Ok(())
    }

    pub(super) fn max_skills(&self) -> usize {
        let most = self.hierarchy.policy.config.max_skills.unwrap_or(usize::MAX);
        self.given_noise.as_ref().map_or(most, |noise| noise.len().min(most - self.skills_chosen))
    }

    /// Returns a chooser for copies of one episode as it stands now. It chooses a skill for each entry of
    /// `noise` [copies × latent], in deviations from the policy's mean.
    pub fn fork(&self, episode: usize, actions: usize, mut noise: Vec<Vec<f32>>) -> Result<Self> {
        let copies = noise[0].len() / self.hierarchy.policy.latent.size();
        noise.reverse();
        Ok(Self {
            given_noise: Some(noise),
            memory: self
                .memory
                .iter()
                .map(|memory| memory.copies_of(episode, copies))
                .collect::<Result<_>>()?,
            references: self.references.chunks(actions).nth(episode).unwrap_or_default().repeat(copies),
            skills_chosen: self.skills_chosen,
            ..Self::new(self.hierarchy, Draws::Greedy)
        })
    }

    /// Draws the noise for z [episodes, latent], and the thresholds for stopping [episodes].
    fn draw(&mut self, episodes: usize, latent: usize) -> Result<(Tensor, Tensor)> {
        let given = self.given_noise.as_mut().and_then(Vec::pop);
        let mut noise = given.unwrap_or_else(|| vec![0.0; episodes * latent]);
        let mut thresholds = vec![0.5; episodes];
        for (stream, noise, threshold) in izip!(&mut self.streams, noise.chunks_mut(latent), &mut thresholds)
        {
            noise.fill_with(|| stream.normal());
            *threshold = stream.uniform();
        }
        let device = self.hierarchy.skills.device();
        Ok((Tensor::from_vec(noise, (episodes, latent), device)?, Tensor::new(thresholds, device)?))
    }

    pub(super) fn choose(&mut self, envs: &[SubEnv]) -> Result<Vec<Choice>> {
        let policy = &self.hierarchy.policy;
        let episodes = envs.len();
        let latent = policy.latent.size();
        if let Draws::Prior = self.draws {
            let modes = self.hierarchy.prior_modes(envs)?;
            return Ok(modes.into_iter().map(|z| Choice { z, ..Choice::default() }).collect());
        }
        if let Some(guest) = &self.hierarchy.guest {
            let noise = self.draw(episodes, latent)?.0;
            let noise = to_host(&policy.latent.perturbation(&noise)?)?;
            let seed = self.streams.first_mut().map_or(0, Stream::seed);
            return guest.choose(envs, policy.normaliser(), noise, seed);
        }
        let inputs = policy.encode(envs.iter().map(|env| (self.skills_chosen, &env.episode.last)), None)?;
        let heads = policy.forward(&inputs, &mut self.memory)?;
        let (noise, thresholds) = self.draw(episodes, latent)?;
        let drawn = heads.z.sample(&noise)?;
        let stop = stop_head(&heads.stop_logits, &thresholds)?;

        // They are joined, so that a GPU sends it all in one transfer.
        let parts = [&drawn.log_probability, &stop.probability, &stop.stop, &drawn.z.flatten_all()?]
            .map(Tensor::detach);
        let numbers = to_host(&Tensor::cat(&parts, 0)?)?;
        ensure!(
            numbers.iter().all(|number| number.is_finite()),
            Diverged("the z-policy's output is NaN or infinite. Lower learner.learning_rate".into())
        );
        let may_stop = policy.config.variable_nseg;
        let choice = |episode: usize| Choice {
            z: numbers[3 * episodes + episode * latent..][..latent].to_vec(),
            log_probability: numbers[episode],
            stop: may_stop && numbers[2 * episodes + episode] == 1.0,
            stop_probability: may_stop.then_some(numbers[episodes + episode]),
            ..Choice::default()
        };
        Ok((0..episodes).map(choice).collect())
    }
}
