//! The scripted expert as an advisor: the z that encodes its next poses, or its next action.

use anyhow::Result;
use zpolicy_kernels::to_host;
use zpolicy_sim::{Task, for_each_parallel, no_expert};

use super::{Advice, Advisor};
use crate::agents::{SkilledAgent, stream};
use crate::hierarchy::Hierarchy;
use crate::rollout::Lane;

pub struct Expert {
    /// The chance that it, and not the policy, chooses a skill.
    pub share: f64,
    pub seed: u64,
}

impl Advisor for Expert {
    fn check(&self, task: &Task) -> Result<()> {
        if task.has_expert() { Ok(()) } else { Err(no_expert(task.spec())) }
    }

    fn advise(&mut self, agent: &SkilledAgent, lanes: &mut [Lane]) -> Result<Vec<Advice>> {
        let Hierarchy { skills, performer, policy, .. } = agent.hierarchy;
        let (length, is_flat) = (skills.description.architecture.length, performer.is_none());
        let before = agent.hierarchy.contexts(lanes)?;
        let mut answers: Vec<_> = lanes.iter_mut().map(|lane| (lane.pose.clone(), lane)).collect();
        for_each_parallel(&mut answers, |_, (answer, lane)| {
            if is_flat {
                return lane.environment.expert_action(answer);
            }
            lane.environment.expert_poses(length).map(|poses| *answer = poses)
        })?;
        let mut z: Vec<_> = answers.into_iter().flat_map(|(answer, _)| answer).collect();
        if let Some(performer) = performer {
            z = to_host(&skills.encode(&performer.sense(z.chunks(lanes[0].pose.len()))?, &before)?)?;
        }
        let advice = |(z, lane): (&[f32], &Lane)| {
            let mut coin =
                stream(self.seed, &format!("sharing skill {}", agent.skills_chosen), lane.episode.placement);
            Advice {
                label: z.to_vec(),
                imposed: (f64::from(coin.uniform()) < self.share).then(|| z.to_vec()),
            }
        };
        Ok(z.chunks(policy.latent).zip(&*lanes).map(advice).collect())
    }
}
