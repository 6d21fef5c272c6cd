//! Learns how many skills lie between two observations, as the distance between their embeddings.
//!
//! Two that came k skills apart are held within k, and two random ones are pushed apart. What remains is near the
//! fewest skills that were ever needed, however much an episode dawdled.

use std::ops::Range;

use anyhow::Result;
use candle_core::{Device, Tensor};
use candle_nn::Module;
use zpolicy_kernels::fused::Activation;
use zpolicy_kernels::{Adam, AdamStep, Linear, Mlp, Parameters, Stream, stateful};

use crate::distributed::ProcessGroup;
use crate::episode::Episode;
use crate::policy::Normaliser;
use crate::update::Gradients;

const WIDTH: usize = 128;
const EMBEDDING: usize = 16;
/// Pairs from one episode lie up to `NEAR` skills apart, and random ones are pushed to `FAR`.
const NEAR: usize = 4;
const FAR: f64 = 12.0;
/// The weight of the near pairs' loss, beside 1 for the random ones'.
const HOLDING: f64 = 2.0;
const STEPS: usize = 32;
const PAIRS: usize = 128;
const ADAM: AdamStep = AdamStep { learning_rate: 0.002, max_norm: Some(1.0) };

pub struct DistanceNetwork {
    /// It reads these columns of an observation's vector.
    columns: Range<usize>,
    normaliser: Normaliser,
    parameters: Parameters,
    network: Mlp,
    adam: Adam,
}

stateful!(DistanceNetwork, own => { "normaliser": own.normaliser, "weights": own.parameters, "adam": own.adam });

impl DistanceNetwork {
    pub fn new(columns: Range<usize>, seed: u64) -> Result<Self> {
        let (parameters, network) = Parameters::build(seed, &Device::Cpu, |vb| {
            let trunk = Mlp::new(columns.len(), &[WIDTH; 2], Activation::LayerNormRelu, vb.pp("distance"))?;
            Ok(trunk.then(Linear::new(WIDTH, EMBEDDING, vb.pp("embedding"))?))
        })?;
        Ok(Self {
            normaliser: Normaliser::new(columns.len()),
            columns,
            adam: Adam::new(&parameters)?,
            parameters,
            network,
        })
    }

    /// Returns what it reads before each of an episode's skills, and after the last.
    pub fn points<'a>(&self, episode: &'a Episode) -> Vec<&'a [f32]> {
        episode
            .observations()
            .chain([&episode.last])
            .map(|observation| &observation.vector[self.columns.clone()])
            .collect()
    }

    fn forward(&self, points: &[&[f32]]) -> Result<Tensor> {
        let mut values = points.concat();
        values.chunks_exact_mut(self.columns.len()).for_each(self.normaliser.scaler());
        Ok(self.network.forward(&Tensor::from_vec(values, (points.len(), ()), &Device::Cpu)?)?)
    }

    /// The Euclidean distance between two embeddings is in skills.
    pub fn embed(&self, points: &[&[f32]]) -> Result<Vec<Vec<f32>>> {
        if points.is_empty() { Ok(Vec::new()) } else { Ok(self.forward(points)?.detach().to_vec2()?) }
    }

    /// Half the random points are `landmarks`, if there are any, so that old places are not forgotten. Returns the loss.
    pub fn train(
        &mut self,
        paths: &[Vec<&[f32]>],
        landmarks: &[&[f32]],
        group: &ProcessGroup,
        stream: &mut Stream,
    ) -> Result<f64> {
        self.normaliser.add_observations(group, paths.iter().flatten().copied());
        let mut mean_loss = 0.0;
        for _ in 0..STEPS {
            let mut points = vec![&[][..]; 3 * PAIRS];
            let mut gaps = Vec::new();
            for pair in 0..PAIRS {
                let [path, other] = [(); 2].map(|()| &paths[stream.below(paths.len())]);
                let gap = 1 + stream.below(NEAR.min(path.len() - 1));
                let first = stream.below(path.len() - gap);
                let others = if pair % 2 == 0 && !landmarks.is_empty() { landmarks } else { other };
                points[pair] = path[first];
                points[PAIRS + pair] = path[first + gap];
                points[2 * PAIRS + pair] = others[stream.below(others.len())];
                gaps.push(gap as f32);
            }
            let embedded = self.forward(&points)?;
            let [anchors, near, random] = [0, 1, 2].map(|part| embedded.narrow(0, part * PAIRS, PAIRS));
            let anchors = anchors?;
            let apart = |others: Tensor| ((others - &anchors)?.sqr()?.sum(1)? + 1e-6)?.sqrt();
            let too_far =
                ((apart(near?)? / Tensor::new(gaps, &Device::Cpu)?)? - 1.0)?.relu()?.sqr()?.mean_all()?;
            let too_near = apart(random?)?.affine(-1.0 / FAR, 1.0)?.relu()?.sqr()?.mean_all()?;
            let loss = (((too_far * HOLDING)? + too_near)? / group.size() as f64)?;
            let gradients =
                Gradients::new([("distance", self.parameters.gradient(&loss)?)], &[("loss", &loss)])?
                    .all_reduce(group)?;
            self.adam.step(&self.parameters, &gradients.networks["distance"], ADAM)?;
            mean_loss += gradients.metrics["loss"].read()? / STEPS as f64;
        }
        Ok(mean_loss)
    }
}

#[cfg(test)]
mod tests {
    use zpolicy_sim::GoalSpace;

    use super::*;

    #[test]
    fn distances_count_skills_and_go_round_a_wall() -> Result<()> {
        // The path is a U of 41 points, whose ends lie side by side.
        let point = |index: usize| [20_usize.abs_diff(index) as f32, index.clamp(19, 21) as f32];
        let points = Vec::from_iter((0..=40).map(point));
        let paths = [Vec::from_iter(points.iter().map(|point| &point[..]))];
        let mut network = DistanceNetwork::new(0..2, 0)?;
        for round in 0..12 {
            network.train(&paths, &[], ProcessGroup::alone(), &mut Stream::new(0, "pairs", round))?;
        }
        let places = network.embed(&paths[0])?;
        let [one, three, across] = [6, 8, 35].map(|other| GoalSpace::distance(&places[5], &places[other]));
        assert!(
            (0.7..1.4).contains(&one) && (2.2..4.0).contains(&three) && across > 8.0,
            "{one} {three} {across}"
        );
        Ok(())
    }
}
