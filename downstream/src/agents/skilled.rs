//! A z-policy acting through an open-loop decoder.

use anyhow::{Result, ensure};
use candle_core::Tensor;
use zpolicy_kernels::fused::{LstmState, stop_head};
use zpolicy_kernels::{Stream, to_host};
use zpolicy_sim::{Environment, Placement};
use zpolicy_skills::{Motion, MotionPlanner, Skills};

use super::{Agent, Controller, Skill, stream};
use crate::episode::Choice;
use crate::policy::ZPolicy;

#[derive(Clone, Copy)]
pub enum Draws {
    /// The mean of z, and the likelier of stopping and going on.
    Greedy,
    Sampled {
        seed: u64,
    },
}

pub struct SkilledAgent<'a> {
    policy: &'a ZPolicy,
    skills: &'a Skills,
    planner: &'a MotionPlanner,
    draws: Draws,
    /// One for each episode, or none when greedy.
    streams: Vec<Stream>,
    memory: Vec<LstmState>,
    /// [episodes × actions]
    references: Vec<f32>,
    skills_chosen: usize,
}

impl<'a> SkilledAgent<'a> {
    pub fn new(policy: &'a ZPolicy, skills: &'a Skills, planner: &'a MotionPlanner, draws: Draws) -> Self {
        let (streams, memory, references) = Default::default();
        Self { policy, skills, planner, draws, streams, memory, references, skills_chosen: 0 }
    }

    /// The noise for z [episodes, latent], and the thresholds for stopping [episodes].
    fn draw(&mut self, episodes: usize, latent: usize) -> Result<(Tensor, Tensor)> {
        let (mut noise, mut thresholds) = (vec![0.0; episodes * latent], vec![0.5; episodes]);
        for ((stream, noise), threshold) in
            self.streams.iter_mut().zip(noise.chunks_mut(latent)).zip(&mut thresholds)
        {
            noise.fill_with(|| stream.normal());
            *threshold = stream.uniform();
        }
        let device = self.skills.device();
        Ok((Tensor::from_vec(noise, (episodes, latent), device)?, Tensor::new(thresholds, device)?))
    }
}

impl Agent for SkilledAgent<'_> {
    fn begin(&mut self, placements: &[Placement]) -> Result<()> {
        if let Draws::Sampled { seed } = self.draws {
            self.streams = placements.iter().map(|&placement| stream(seed, placement)).collect();
        }
        (self.memory, self.skills_chosen) = (self.policy.blank_memory(placements.len())?, 0);
        Ok(())
    }

    fn choose(&mut self, observations: &[&[f32]], poses: &[&[f32]]) -> Result<Vec<Skill>> {
        let (episodes, latent) = (observations.len(), self.skills.description.architecture.latent);
        let is_first = self.skills_chosen == 0;
        if is_first {
            self.references = poses.concat();
        }
        let inputs =
            self.policy.inputs(observations.iter().map(|&observation| (self.skills_chosen, observation)))?;
        let heads = self.policy.forward(&inputs, &mut self.memory)?;
        self.skills_chosen += 1;
        let (noise, thresholds) = self.draw(episodes, latent)?;
        let (drawn, stop) = (heads.z.sample(&noise)?, stop_head(&heads.stop_logits, &thresholds)?);

        // One tensor, so that a GPU sends it all in one transfer.
        let parts = [&drawn.log_probability, &stop.probability, &stop.stop, &drawn.z.flatten_all()?]
            .map(Tensor::detach);
        let numbers = to_host(&Tensor::cat(&parts, 0)?)?;
        ensure!(
            numbers.iter().all(|number| number.is_finite()),
            "the z-policy's output is NaN or infinite. Lower learner.learning_rate"
        );
        let motions = self.planner.plan(&self.skills.decode(&drawn.z)?, &mut self.references, is_first)?;
        let may_stop = self.policy.config.variable_nseg;
        let skill = |(episode, motion): (usize, Motion)| {
            let choice = Choice {
                z: numbers[3 * episodes + episode * latent..][..latent].to_vec(),
                log_probability: numbers[episode],
                stop: may_stop && numbers[2 * episodes + episode] == 1.0,
                stop_probability: may_stop.then_some(numbers[episodes + episode]),
            };
            Skill { choice, controller: Box::new(motion) }
        };
        Ok(motions.into_iter().enumerate().map(skill).collect())
    }

    fn max_skills(&self) -> usize {
        self.policy.config.max_skills.unwrap_or(usize::MAX)
    }
}

impl Controller for Motion {
    fn is_finished(&self) -> bool {
        Motion::is_finished(self)
    }

    fn act(&mut self, environment: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        environment.measure_pose(action);
        self.step(action);
        Ok(())
    }
}
