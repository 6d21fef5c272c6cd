//! A z-policy acting through its skills.

use anyhow::{Result, ensure};
use candle_core::Tensor;
use zpolicy_kernels::fused::{LstmState, stop_head};
use zpolicy_kernels::{Stream, to_host};
use zpolicy_sim::Placement;

use super::{Agent, Controller, Skill, stream};
use crate::advisors::Advice;
use crate::episode::Choice;
use crate::hierarchy::Hierarchy;
use crate::performer::SingleAction;
use crate::rollout::Lane;

#[derive(Clone, Copy)]
pub enum Draws {
    /// The mean of z, and the likelier of stopping and going on.
    Greedy,
    Sampled {
        seed: u64,
    },
    /// The mean of the skills' prior, with no say for the policy, its stop or its residual.
    Prior,
}

pub struct SkilledAgent<'a> {
    pub hierarchy: &'a Hierarchy,
    draws: Draws,
    /// One for each episode, or none when greedy.
    streams: Vec<Stream>,
    /// For a fork: the noise of each skill to come, [episodes × latent], the next one last.
    given_noise: Option<Vec<Vec<f32>>>,
    memory: Vec<LstmState>,
    /// [episodes × actions]
    references: Vec<f32>,
    pub skills_chosen: usize,
}

impl<'a> SkilledAgent<'a> {
    pub fn new(hierarchy: &'a Hierarchy, draws: Draws) -> Self {
        let (streams, given_noise, memory, references, skills_chosen) = Default::default();
        Self { hierarchy, draws, streams, given_noise, memory, references, skills_chosen }
    }

    /// An agent for copies of one episode as it stands now. It chooses a skill for each entry of
    /// `noise` [copies × latent], in deviations from the policy's mean.
    pub fn fork(&self, episode: usize, actions: usize, mut noise: Vec<Vec<f32>>) -> Result<Self> {
        let copies = noise[0].len() / self.hierarchy.policy.latent;
        noise.reverse();
        Ok(Self {
            given_noise: Some(noise),
            memory: self
                .memory
                .iter()
                .map(|state| state.copies_of(episode, copies))
                .collect::<Result<_, _>>()?,
            references: self.references.chunks(actions).nth(episode).unwrap_or_default().repeat(copies),
            skills_chosen: self.skills_chosen,
            ..Self::new(self.hierarchy, Draws::Greedy)
        })
    }

    /// The noise for z [episodes, latent], and the thresholds for stopping [episodes].
    fn draw(&mut self, episodes: usize, latent: usize) -> Result<(Tensor, Tensor)> {
        let given = self.given_noise.as_mut().and_then(Vec::pop);
        let (mut noise, mut thresholds) =
            (given.unwrap_or_else(|| vec![0.0; episodes * latent]), vec![0.5; episodes]);
        for ((stream, noise), threshold) in
            self.streams.iter_mut().zip(noise.chunks_mut(latent)).zip(&mut thresholds)
        {
            noise.fill_with(|| stream.normal());
            *threshold = stream.uniform();
        }
        let device = self.hierarchy.skills.device();
        Ok((Tensor::from_vec(noise, (episodes, latent), device)?, Tensor::new(thresholds, device)?))
    }

    /// Also returns every z as one tensor.
    fn decide(&mut self, lanes: &[Lane]) -> Result<(Vec<Choice>, Tensor)> {
        let (policy, episodes) = (&self.hierarchy.policy, lanes.len());
        if let Draws::Prior = self.draws {
            let z = self.hierarchy.prior_means(lanes)?;
            return Ok((z.to_vec2()?.into_iter().map(|z| Choice { z, ..Choice::default() }).collect(), z));
        }
        let inputs = policy.inputs(lanes.iter().map(|lane| (self.skills_chosen, &lane.episode.last)))?;
        let heads = policy.forward(&inputs, &mut self.memory)?;
        let (noise, thresholds) = self.draw(episodes, policy.latent)?;
        let (drawn, stop) = (heads.z.sample(&noise)?, stop_head(&heads.stop_logits, &thresholds)?);

        // One tensor, so that a GPU sends it all in one transfer.
        let parts = [&drawn.log_probability, &stop.probability, &stop.stop, &drawn.z.flatten_all()?]
            .map(Tensor::detach);
        let numbers = to_host(&Tensor::cat(&parts, 0)?)?;
        ensure!(
            numbers.iter().all(|number| number.is_finite()),
            "the z-policy's output is NaN or infinite. Lower learner.learning_rate"
        );
        let may_stop = policy.config.variable_nseg;
        let choice = |episode: usize| Choice {
            z: numbers[3 * episodes + episode * policy.latent..][..policy.latent].to_vec(),
            log_probability: numbers[episode],
            stop: may_stop && numbers[2 * episodes + episode] == 1.0,
            stop_probability: may_stop.then_some(numbers[episodes + episode]),
            label: Vec::new(),
        };
        Ok(((0..episodes).map(choice).collect(), drawn.z))
    }

    /// `advice` is empty, or has an entry for each lane.
    pub fn choose_advised(&mut self, lanes: &[Lane], advice: Vec<Advice>) -> Result<Vec<Skill<'_>>> {
        let Hierarchy { skills, performer, residual, .. } = self.hierarchy;
        let (mut choices, mut z) = self.decide(lanes)?;
        if !advice.is_empty() {
            for (choice, Advice { label, imposed }) in choices.iter_mut().zip(advice) {
                choice.label = label;
                imposed.into_iter().for_each(|z| choice.z = z);
            }
            z = Tensor::new(choices.iter().map(|choice| &choice.z[..]).collect::<Vec<_>>(), z.device())?;
        }
        let (number, is_first) = (self.skills_chosen, self.skills_chosen == 0);
        self.skills_chosen += 1;
        if is_first {
            self.references = lanes.iter().flat_map(|lane| &lane.pose).copied().collect();
        }
        let controllers: Vec<Box<dyn Controller>> = match performer {
            Some(performer) => performer.controllers(
                skills,
                &z,
                &self.hierarchy.contexts(lanes)?,
                &mut self.references,
                is_first,
            )?,
            None => {
                choices.iter().map(|choice| Box::new(SingleAction(Some(choice.z.clone()))) as _).collect()
            }
        };
        let mut chosen = Vec::new();
        for ((choice, mut controller), lane) in choices.into_iter().zip(controllers).zip(lanes) {
            if let Some(residual) = residual.as_ref().filter(|_| !matches!(self.draws, Draws::Prior)) {
                let noise = match self.draws {
                    Draws::Greedy | Draws::Prior => None,
                    Draws::Sampled { seed } => {
                        Some(stream(seed, &format!("correcting skill {number}"), lane.episode.placement))
                    }
                };
                controller = residual.correcting(controller, noise);
            }
            chosen.push(Skill { choice, controller });
        }
        Ok(chosen)
    }
}

impl Agent for SkilledAgent<'_> {
    fn begin(&mut self, placements: &[Placement]) -> Result<()> {
        if let Draws::Sampled { seed } = self.draws {
            self.streams = placements.iter().map(|&placement| stream(seed, "acting", placement)).collect();
        }
        if self.given_noise.is_none() {
            (self.memory, self.skills_chosen) = (self.hierarchy.policy.blank_memory(placements.len())?, 0);
        }
        Ok(())
    }

    fn perceive(&self, lanes: &mut [Lane]) -> Result<()> {
        self.hierarchy.consult_prior(lanes)
    }

    fn choose(&mut self, lanes: &mut [Lane]) -> Result<Vec<Skill<'_>>> {
        self.choose_advised(lanes, Vec::new())
    }

    fn max_skills(&self) -> usize {
        let most = self.hierarchy.policy.config.max_skills.unwrap_or(usize::MAX);
        self.given_noise.as_ref().map_or(most, |noise| noise.len().min(most - self.skills_chosen))
    }
}
