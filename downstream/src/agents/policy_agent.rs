//! A z-policy acting through its skills.

use anyhow::{Result, ensure};
use candle_core::Tensor;
use zpolicy_kernels::fused::stop_head;
use zpolicy_kernels::{Stream, to_host};
use zpolicy_sim::{Diverged, Placement, Split};
use zpolicy_skills::Decoded;

use super::Hierarchy;
use crate::episode::Choice;
use crate::execution::SingleAction;
use crate::exploration::Navigator;
use crate::policy::Memory;
use crate::rollout::{Agent, Controllers, SubEnv, stream};

/// Tells a z-policy what it would choose, and may take over the choice.
pub trait Teacher {
    /// Gives one for each environment, before `agent` chooses.
    fn advise(&mut self, agent: &PolicyAgent, envs: &mut [SubEnv]) -> Result<Vec<Advice>>;

    /// Counts the control steps that it has simulated on the side.
    fn imagined_steps(&self) -> u64 {
        0
    }
}

#[derive(Default)]
pub struct Advice {
    /// The z to learn from.
    pub label: Vec<f32>,
    /// The z to execute in place of the policy's.
    pub imposed: Option<Vec<f32>>,
}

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

pub struct PolicyAgent<'a> {
    pub hierarchy: &'a Hierarchy,
    pub teacher: Option<Box<dyn Teacher>>,
    draws: Draws,
    /// One random stream for each episode, unless the agent is greedy.
    streams: Vec<Stream>,
    /// Preset noise for a fork's remaining skills, each [episodes × latent]. The last entry is used next.
    given_noise: Option<Vec<Vec<f32>>>,
    memory: Vec<Memory>,
    /// One for each episode, if there is a map.
    pub navigators: Vec<Navigator>,
    /// [episodes × actions]
    references: Vec<f32>,
    pub skills_chosen: usize,
}

impl<'a> PolicyAgent<'a> {
    pub fn new(hierarchy: &'a Hierarchy, draws: Draws) -> Self {
        let (streams, given_noise, memory, navigators, references, skills_chosen) = Default::default();
        Self {
            hierarchy,
            teacher: None,
            draws,
            streams,
            given_noise,
            memory,
            navigators,
            references,
            skills_chosen,
        }
    }

    /// Returns an agent for copies of one episode as it stands now. It chooses a skill for each entry of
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
        for ((stream, noise), threshold) in
            self.streams.iter_mut().zip(noise.chunks_mut(latent)).zip(&mut thresholds)
        {
            noise.fill_with(|| stream.normal());
            *threshold = stream.uniform();
        }
        let device = self.hierarchy.skills.device();
        Ok((Tensor::from_vec(noise, (episodes, latent), device)?, Tensor::new(thresholds, device)?))
    }

    fn decide(&mut self, envs: &[SubEnv]) -> Result<Vec<Choice>> {
        let policy = &self.hierarchy.policy;
        let episodes = envs.len();
        let latent = self.hierarchy.policy.latent.size();
        if let Draws::Prior = self.draws {
            let modes = self.hierarchy.prior_modes(envs)?.to_vec2()?;
            return Ok(modes.into_iter().map(|z| Choice { z, ..Choice::default() }).collect());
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
            label: Vec::new(),
        };
        Ok((0..episodes).map(choice).collect())
    }
}

impl Agent for PolicyAgent<'_> {
    fn begin(&mut self, placements: &[Placement]) -> Result<()> {
        if let Draws::Sampled { seed } = self.draws {
            self.streams = placements.iter().map(|&placement| stream(seed, "acting", placement)).collect();
        }
        let navigator = |&placement: &Placement| match (self.draws, placement.split) {
            (Draws::Sampled { seed }, Split::Train { .. }) => {
                Navigator::new(Some(stream(seed, "navigating", placement)))
            }
            _ => Navigator::new(None),
        };
        self.navigators =
            placements.iter().filter(|_| self.hierarchy.map().is_some()).map(navigator).collect();
        if self.given_noise.is_none() {
            (self.memory, self.skills_chosen) = (self.hierarchy.policy.initial_memory(placements.len())?, 0);
        }
        Ok(())
    }

    fn complete_observations(&self, envs: &mut [SubEnv]) -> Result<()> {
        self.hierarchy.complete_observations(envs)
    }

    fn choose(&mut self, envs: &mut [SubEnv]) -> Result<Vec<Choice>> {
        let mut teacher = self.teacher.take();
        let advice = teacher.as_mut().map(|teacher| teacher.advise(self, envs));
        self.teacher = teacher;
        let lead = |(navigator, env): (&mut Navigator, &mut SubEnv)| {
            let map = self.hierarchy.map().filter(|_| !env.is_done)?;
            navigator.lead(map, &self.hierarchy.policy, &mut env.episode.last.vector)
        };
        let wandering = Vec::from_iter(self.navigators.iter_mut().zip(&mut *envs).map(lead));
        let mut choices = self.decide(envs)?;
        for (choice, z) in choices.iter_mut().zip(wandering) {
            z.into_iter().for_each(|z| choice.z = z);
        }
        for (choice, Advice { label, imposed }) in
            choices.iter_mut().zip(advice.transpose()?.unwrap_or_default())
        {
            choice.label = label;
            imposed.into_iter().for_each(|z| choice.z = z);
        }
        Ok(choices)
    }

    fn decode(&self, choices: &[Choice], envs: &[SubEnv]) -> Result<Option<Decoded>> {
        let Hierarchy { skills, executor: Some(_), .. } = self.hierarchy else { return Ok(None) };
        let z = Tensor::new(rows_of_z(choices), skills.device())?;
        skills.decode(&z, &self.hierarchy.contexts(envs)?).map(Some)
    }

    fn controllers(
        &mut self,
        choices: &[Choice],
        segments: Option<Decoded>,
        envs: &[SubEnv],
    ) -> Result<Controllers<'_>> {
        let Hierarchy { executor, residual, .. } = self.hierarchy;
        let number = self.skills_chosen;
        self.skills_chosen += 1;
        if number == 0 {
            self.references = envs.iter().flat_map(|env| &env.pose).copied().collect();
        }
        let controllers = match executor.as_ref().zip(segments) {
            Some((executor, segments)) => {
                executor.controllers(&rows_of_z(choices), segments, &mut self.references, number == 0)?
            }
            None => {
                choices.iter().map(|choice| Box::new(SingleAction(Some(choice.z.clone()))) as _).collect()
            }
        };
        let (residual, seed) = match (residual, self.draws) {
            (None, _) | (_, Draws::Prior) => return Ok(controllers),
            (Some(residual), Draws::Greedy) => (residual, None),
            (Some(residual), Draws::Sampled { seed }) => (residual, Some(seed)),
        };
        let noise = |env: &SubEnv| {
            seed.map(|seed| stream(seed, &format!("correcting skill {number}"), env.episode.placement))
        };
        Ok(controllers
            .into_iter()
            .zip(envs)
            .map(|(skill, env)| residual.correcting(skill, noise(env)))
            .collect())
    }

    fn imagined_steps(&self) -> u64 {
        self.teacher.as_ref().map_or(0, |teacher| teacher.imagined_steps())
    }

    fn max_skills(&self) -> usize {
        let most = self.hierarchy.policy.config.max_skills.unwrap_or(usize::MAX);
        self.given_noise.as_ref().map_or(most, |noise| noise.len().min(most - self.skills_chosen))
    }
}

fn rows_of_z(choices: &[Choice]) -> Vec<&[f32]> {
    choices.iter().map(|choice| &choice.z[..]).collect()
}
