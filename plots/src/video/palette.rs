//! One palette for a whole video, so that still parts never flicker.
//!
//! Quantisers that sample pixels spend their colours on the backdrop and lose a small bright
//! object. This one weighs each distinct colour by the square root of its count.

use std::collections::HashMap;

use itertools::Itertools;

use crate::render::Frame;

type Rgb = [u8; 3];

pub struct Palette {
    pub colors: Vec<Rgb>,
    nearest: HashMap<Rgb, u8>,
}

impl Palette {
    /// At most `size` colours, by splitting the cluster with the largest error again and again.
    pub fn fit(frames: &[Frame], size: usize) -> Self {
        let mut clusters = vec![Cluster::new(weighted_colors(frames))];
        while clusters.len() < size {
            let splittable = clusters.iter().positions(|cluster| cluster.members.len() > 1);
            let Some(worst) = splittable.max_by(|&a, &b| clusters[a].error().total_cmp(&clusters[b].error()))
            else {
                break;
            };
            let halves = clusters.swap_remove(worst).split();
            clusters.extend(halves);
        }
        let colors = clusters.iter().map(|cluster| cluster.mean.map(|level| level.round() as u8)).collect();
        Self { colors, nearest: HashMap::new() }
    }

    pub fn index_of(&mut self, color: Rgb) -> u8 {
        *self.nearest.entry(color).or_insert_with(|| {
            let distance =
                |other: &Rgb| (0..3).map(|c| u32::from(color[c].abs_diff(other[c])).pow(2)).sum::<u32>();
            self.colors.iter().map(distance).position_min().unwrap_or(0) as u8
        })
    }
}

/// Counts the first frame and, of a few dozen later ones, the pixels that differ from it.
fn weighted_colors(frames: &[Frame]) -> Vec<(Rgb, f64)> {
    let mut counts: HashMap<Rgb, f64> = HashMap::new();
    let first = frames[0].pixels.as_chunks::<3>().0;
    first.iter().for_each(|&color| *counts.entry(color).or_default() += 4.0);
    for frame in frames.iter().rev().step_by(frames.len().div_ceil(40)) {
        let changed =
            frame.pixels.as_chunks::<3>().0.iter().zip(first).filter(|(color, before)| color != before);
        changed.for_each(|(&color, _)| *counts.entry(color).or_default() += 1.0);
    }
    // A hash map's order would change the file from one run to the next.
    counts.into_iter().map(|(color, count)| (color, count.sqrt())).sorted_by_key(|entry| entry.0).collect()
}

struct Cluster {
    members: Vec<(Rgb, f64)>,
    mean: [f64; 3],
    squared_error: [f64; 3],
}

impl Cluster {
    fn new(members: Vec<(Rgb, f64)>) -> Self {
        let total: f64 = members.iter().map(|member| member.1).sum();
        let levels =
            |channel: usize| members.iter().map(move |(color, weight)| (f64::from(color[channel]), weight));
        let mean = [0, 1, 2].map(|c| levels(c).map(|(level, weight)| level * weight).sum::<f64>() / total);
        let squared_error =
            [0, 1, 2].map(|c| levels(c).map(|(level, weight)| (level - mean[c]).powi(2) * weight).sum());
        Self { members, mean, squared_error }
    }

    fn error(&self) -> f64 {
        self.squared_error.iter().sum()
    }

    /// Cuts the widest channel at its mean. Members differ, so neither half is empty.
    fn split(self) -> [Self; 2] {
        let widest = self.squared_error.into_iter().position_max_by(f64::total_cmp).unwrap_or(0);
        let (dark, light) =
            self.members.iter().partition(|member| f64::from(member.0[widest]) < self.mean[widest]);
        [Self::new(dark), Self::new(light)]
    }
}
