//! Leads a policy along a map, by changing the goal that it observes.

use anyhow::Result;
use zpolicy_sim::{Placement, Split};

use super::{Inner, Wrapper};
use crate::episode::{Choice, SubEnv, stream};
use crate::exploration::{Map, Navigator};

pub struct Navigating<'a> {
    pub map: &'a Map,
    /// With it, episodes of training explore.
    pub seed: Option<u64>,
    /// One for each episode.
    pub navigators: Vec<Navigator>,
}

impl Wrapper for Navigating<'_> {
    fn begin(&mut self, placements: &[Placement]) {
        let navigator = |&placement: &Placement| {
            let seed = self.seed.filter(|_| matches!(placement.split, Split::Train { .. }));
            Navigator::new(seed.map(|seed| stream(seed, "navigating", placement)))
        };
        self.navigators = placements.iter().map(navigator).collect();
    }

    fn choose(&mut self, inner: Inner, envs: &mut [SubEnv]) -> Result<Vec<Choice>> {
        let policy = &inner.chooser.hierarchy.policy;
        let lead = |(navigator, env): (&mut Navigator, &mut SubEnv)| {
            let known = navigator.failed.len();
            let wandering =
                (!env.is_done).then(|| navigator.lead(self.map, policy, &mut env.episode.last.vector));
            (wandering.flatten(), navigator.failed.get(known).copied())
        };
        let led = Vec::from_iter(self.navigators.iter_mut().zip(&mut *envs).map(lead));
        let choice = |(choice, (wandering, failed_edge)): (Choice, (Option<_>, _))| Choice {
            z: wandering.unwrap_or(choice.z),
            failed_edge,
            ..choice
        };
        Ok(inner.choose(envs)?.into_iter().zip(led).map(choice).collect())
    }
}
