//! A graph of landmarks, as in SPTM (Savinov et al. 2018) and SoRB (Eysenbach et al. 2019). A landmark is a goal that
//! some episode achieved. Edges are those that episodes walked, and shortcuts that the distance network is sure of.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use anyhow::{Result, bail, ensure};
use candle_core::{Device, Tensor};
use itertools::Itertools;
use zpolicy_kernels::{State, Stateful};
use zpolicy_sim::GoalSpace;

use super::distance::DistanceNetwork;

const MAX_LANDMARKS: usize = 2000;
/// A landmark has shortcuts to at most this many others, within this many skills.
const MAX_SHORTCUTS: usize = 6;
const SURE: f32 = 1.5;
/// An edge is dropped once it has failed this many times more than it was walked.
const FAILURES: u32 = 2;
/// No edge is shorter than this many skills, so that every path gets nearer.
const SHORTEST: f32 = 0.05;

/// Leads from one landmark to another.
pub type Link = [usize; 2];

#[derive(Clone, Copy, Default)]
struct Record {
    walked: u32,
    failed: u32,
}

impl Record {
    fn is_dropped(self) -> bool {
        self.failed >= self.walked + FAILURES
    }
}

pub struct Map {
    pub space: GoalSpace,
    pub landmarks: Vec<Vec<f32>>,
    /// For each landmark, it counts the skills that ended nearest to it.
    pub visits: Vec<u32>,
    records: BTreeMap<Link, Record>,
    /// For each landmark, it lists the edges in use that lead to it: where from, and how many skills they take.
    incoming: Vec<Vec<(usize, f32)>>,
}

/// Holds the shortest paths to one landmark.
#[derive(Default)]
pub struct Routes {
    /// From each landmark it takes this many skills, which is infinite where there is no path.
    pub skills: Vec<f32>,
    pub next: Vec<Option<usize>>,
}

impl Map {
    pub(crate) fn new(space: GoalSpace) -> Self {
        Self {
            space,
            landmarks: Vec::new(),
            visits: Vec::new(),
            records: BTreeMap::new(),
            incoming: Vec::new(),
        }
    }

    /// Returns the nearest landmark, and its distance in the goal's units.
    pub fn nearest(&self, point: &[f32]) -> Option<(usize, f32)> {
        self.landmarks
            .iter()
            .map(|landmark| GoalSpace::distance(landmark, point))
            .enumerate()
            .min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// A point becomes a landmark if it meets none that there is.
    pub(crate) fn add(&mut self, paths: &[Vec<&[f32]>], failed: &[Link]) {
        for path in paths {
            let mut previous = None;
            for point in path {
                let landmark = match self.nearest(point) {
                    Some((landmark, distance)) if distance <= self.space.test.within => landmark,
                    _ if self.landmarks.len() == MAX_LANDMARKS => {
                        previous = None;
                        continue;
                    }
                    _ => {
                        self.landmarks.push(point.to_vec());
                        self.visits.push(0);
                        self.visits.len() - 1
                    }
                };
                self.visits[landmark] = self.visits[landmark].saturating_add(1);
                if let Some(from) = previous.replace(landmark).filter(|&from| from != landmark) {
                    self.records.entry([from, landmark]).or_default().walked += 1;
                }
            }
        }
        failed.iter().for_each(|&link| self.records.entry(link).or_default().failed += 1);
    }

    /// Finds the shortcuts, and every edge's length.
    pub(crate) fn measure(&mut self, network: &DistanceNetwork) -> Result<()> {
        let places = network.embed(&Vec::from_iter(self.landmarks.iter().map(Vec::as_slice)))?;
        let length = |from: usize, to: usize| GoalSpace::distance(&places[from], &places[to]).max(SHORTEST);
        let shortcuts = |to: usize| {
            let is_open = |from| {
                self.records.get(&[from, to]).is_none_or(|record| record.walked == 0 && !record.is_dropped())
            };
            let near = (0..places.len()).filter(|&from| from != to).map(|from| (from, length(from, to)));
            let sure = near.filter(|&(from, skills)| skills < SURE && is_open(from));
            sure.sorted_by(|a, b| a.1.total_cmp(&b.1)).take(MAX_SHORTCUTS).collect_vec()
        };
        let mut incoming = Vec::from_iter((0..places.len()).map(shortcuts));
        self.walked().for_each(|[from, to]| incoming[to].push((from, length(from, to))));
        self.incoming = incoming;
        Ok(())
    }

    pub fn walked(&self) -> impl Iterator<Item = Link> {
        self.records
            .iter()
            .filter(|(_, record)| record.walked > 0 && !record.is_dropped())
            .map(|(link, _)| *link)
    }

    pub fn shortcuts(&self) -> impl Iterator<Item = Link> {
        let links = self
            .incoming
            .iter()
            .enumerate()
            .flat_map(|(to, edges)| edges.iter().map(move |&(from, _)| [from, to]));
        links.filter(|link| self.records.get(link).is_none_or(|record| record.walked == 0))
    }

    pub fn dropped(&self) -> impl Iterator<Item = Link> {
        self.records.iter().filter(|(_, record)| record.is_dropped()).map(|(link, _)| *link)
    }

    /// Runs Dijkstra's algorithm back from `target`, without the `blocked` edges.
    pub fn routes(&self, target: usize, blocked: &[Link]) -> Routes {
        let count = self.landmarks.len();
        let mut routes = Routes { skills: vec![f32::INFINITY; count], next: vec![None; count] };
        routes.skills[target] = 0.0;
        // Floats that are not negative have the order of their bits.
        let mut open = BinaryHeap::from([Reverse((0_u32, target))]);
        while let Some(Reverse((_, to))) = open.pop() {
            for &(from, length) in &self.incoming[to] {
                let skills = routes.skills[to] + length;
                if skills < routes.skills[from] && !blocked.contains(&[from, to]) {
                    routes.skills[from] = skills;
                    routes.next[from] = Some(to);
                    open.push(Reverse((skills.to_bits(), from)));
                }
            }
        }
        routes
    }
}

/// Once it is loaded, it needs [`Map::measure`].
impl Stateful for Map {
    fn save_as(&self, name: &str, state: &mut State) -> Result<()> {
        if self.landmarks.is_empty() {
            return Ok(());
        }
        let edges = self
            .records
            .iter()
            .flat_map(|(&[from, to], own)| [from as u32, to as u32, own.walked, own.failed]);
        state.put(&format!("{name}.landmarks"), &Tensor::new(self.landmarks.clone(), &Device::Cpu)?)?;
        state.put(&format!("{name}.visits"), &Tensor::new(&self.visits[..], &Device::Cpu)?)?;
        state.put(&format!("{name}.edges"), &Tensor::from_iter(edges, &Device::Cpu)?)
    }

    fn load_from(&mut self, name: &str, state: &State) -> Result<()> {
        let [Some(landmarks), Some(visits), Some(edges)] =
            ["landmarks", "visits", "edges"].map(|part| state.0.get(&format!("{name}.{part}")))
        else {
            bail!("the map is incomplete");
        };
        let record = |&[from, to, walked, failed]: &[u32; 4]| {
            ([from as usize, to as usize], Record { walked, failed })
        };
        self.landmarks = landmarks.to_vec2()?;
        self.visits = visits.to_vec1()?;
        self.records = edges.to_vec1()?.as_chunks().0.iter().map(record).collect();
        ensure!(
            landmarks.dims() == [self.visits.len(), self.space.achieved.len()]
                && self.records.keys().flatten().all(|&end| end < self.visits.len()),
            "the map is incomplete"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use zpolicy_sim::GoalTest;

    use super::*;

    #[test]
    fn an_edge_that_keeps_failing_is_dropped_and_the_route_goes_round_it() {
        let space = GoalSpace {
            achieved: 0..1,
            desired: 1..2,
            offset: 2..3,
            test: GoalTest { within: 0.3, ends: true },
        };
        let mut map = Map::new(space);
        let route = |map: &mut Map, blocked: &[Link]| {
            map.incoming = vec![Vec::new(); 3];
            Vec::from_iter(map.walked())
                .into_iter()
                .for_each(|[from, to]| map.incoming[to].push((from, 1.0)));
            let routes = map.routes(2, blocked);
            (routes.next[0], routes.skills[0])
        };
        map.add(&[vec![&[0.0], &[0.2], &[1.0], &[2.0]], vec![&[0.1], &[1.9]]], &[[0, 2]; 2]);
        assert_eq!((&map.landmarks, &map.visits), (&vec![vec![0.0], vec![1.0], vec![2.0]], &vec![3, 1, 2]));
        assert_eq!([route(&mut map, &[]), route(&mut map, &[[0, 2]])], [(Some(2), 1.0), (Some(1), 2.0)]);
        map.add(&[], &[[0, 2]]);
        assert_eq!(
            [route(&mut map, &[]), route(&mut map, &[[0, 1]])],
            [(Some(1), 2.0), (None, f32::INFINITY)]
        );
    }
}
