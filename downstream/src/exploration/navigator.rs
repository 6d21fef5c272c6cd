//! Leads one episode along the map, by changing the goal that its policy observes.
//!
//! In training it mostly heads for a landmark that was seldom visited, and wanders on from there, as in Go-Explore
//! (Ecoffet et al. 2021).

use zpolicy_kernels::{Latent, Stream};

use super::map::{Link, Map, Routes};
use crate::policy::ZPolicy;

/// An edge has failed once this many skills have brought no progress.
const PATIENCE: usize = 6;
/// In training, an episode wanders after this many failed edges.
const MOST_FAILURES: usize = 3;
/// A wandering episode keeps each random z for this many skills.
const PERSISTENCE: usize = 3;
/// Once the task's goal is on the map, this share of the training episodes heads for it.
const GOAL_SHARE: f32 = 0.5;

#[derive(Default)]
pub struct Navigator {
    /// Only an episode of training has one.
    stream: Option<Stream>,
    /// This is the landmark that it heads for, and whether that stands for the task's goal.
    target: Option<(usize, bool)>,
    routes: Routes,
    /// These edges failed, and the episode avoids them.
    pub failed: Vec<Link>,
    /// This is the fewest skills that were left so far, and how many skills ago that was.
    best: (f32, usize),
    /// It holds the random z, and how many skills it has wandered.
    wandering: Option<(Vec<f32>, usize)>,
}

impl Navigator {
    pub fn new(stream: Option<Stream>) -> Self {
        Self { stream, ..Self::default() }
    }

    /// Writes the next goal into an observation's `vector`. Returns a z to take in place of the policy's, if it wanders.
    pub fn lead(&mut self, map: &Map, policy: &ZPolicy, vector: &mut [f32]) -> Option<Vec<f32>> {
        if self.wandering.is_none() && self.follow(map, policy.config.map_reach, vector).is_some() {
            return None;
        }
        let stream = self.stream.as_mut()?;
        let (z, skills) = self.wandering.get_or_insert_default();
        if *skills % PERSISTENCE == 0 {
            *z = match policy.latent {
                Latent::Continuous(size) => stream.normals(size),
                Latent::Code(size) => {
                    let chosen = stream.below(size);
                    (0..size).map(|code| f32::from(code == chosen)).collect()
                }
            };
        }
        *skills += 1;
        Some(z.clone())
    }

    /// Returns `None` if there is nowhere left to lead it.
    fn follow(&mut self, map: &Map, reach: f32, vector: &mut [f32]) -> Option<()> {
        let (here, _) = map.nearest(map.space.achieved(vector))?;
        let (nearest, distance) = map.nearest(map.space.desired(vector))?;
        let is_goal_unknown = distance > 2.0 * map.space.test.within;
        let explores = self.target.is_none()
            && self.stream.as_mut().is_some_and(|stream| is_goal_unknown || stream.uniform() >= GOAL_SHARE);
        let target = match self.target {
            Some((target, false)) => (target, false),
            _ if explores => (self.frontier(map)?, false),
            _ => (nearest, true),
        };
        if self.target.replace(target) != Some(target) {
            self.plan(map, target.0);
        }
        if self.best.1 >= PATIENCE {
            self.failed.extend(self.routes.next[here].map(|next| [here, next]));
            self.plan(map, target.0);
        }
        let left = self.routes.skills[here];
        self.best = if left < self.best.0 { (left, 0) } else { (self.best.0, self.best.1 + 1) };
        if left.is_infinite()
            || self.stream.is_some() && (self.failed.len() >= MOST_FAILURES || target == (here, false))
        {
            return None;
        }
        let path = std::iter::successors(self.routes.next[here], |&landmark| self.routes.next[landmark]);
        let within_reach = path
            .enumerate()
            .take_while(|&(index, landmark)| index == 0 || left - self.routes.skills[landmark] <= reach);
        if let Some((_, landmark)) = within_reach.last().filter(|&(_, landmark)| target != (landmark, true)) {
            map.space.aim(vector, &map.landmarks[landmark]);
        }
        Some(())
    }

    /// Draws a landmark, with a weight of its visits to the power of −2.
    fn frontier(&mut self, map: &Map) -> Option<usize> {
        let weights = map.visits.iter().map(|&visits| (visits as f32).powi(-2));
        let mut left = self.stream.as_mut()?.uniform() * weights.clone().sum::<f32>();
        weights.into_iter().position(|weight| {
            left -= weight;
            left <= 0.0
        })
    }

    fn plan(&mut self, map: &Map, target: usize) {
        self.routes = map.routes(target, &self.failed);
        self.best = (f32::INFINITY, 0);
    }
}
