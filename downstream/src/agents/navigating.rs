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
        let mut led = Vec::new();
        for (navigator, env) in self.navigators.iter_mut().zip(&mut *envs) {
            let known = navigator.failed.len();
            let z = if env.is_done {
                None
            } else {
                navigator.lead(self.map, policy, &mut env.episode.last.vector)
            };
            led.push((z, navigator.failed.get(known).copied()));
        }
        let choices = inner.choose(envs)?.into_iter().zip(led);
        Ok(choices
            .map(|(own, (z, failed_edge))| Choice { z: z.unwrap_or(own.z), failed_edge, ..own })
            .collect())
    }
}
