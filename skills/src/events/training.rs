//! Teaches the three networks from the events.

use anyhow::Result;
use candle_core::Tensor;
use itertools::Itertools;
use zpolicy_kernels::{Parameters, Stream};

use super::feasibility::Feasibility;
use super::world::{Intent, World};
use super::{Event, Events, Play};
use crate::Description;
use crate::model::{Poses, SegmentBatch, Segments};

/// This share of the stop's rows is told of another skill than the one that ran, so that it also ends one that failed.
const MISTOLD_ONE_IN: usize = 3;
/// The weight of the L1 norm on the first layer of the feasibility, which then ignores what does not matter.
const SPARSITY: f64 = 1e-3;
/// A target that is to crowd a neighbour lies about this many tolerances from it.
const CROWDING: f32 = 0.7;
/// The noise on the places that it learns from, in their tolerances.
const PLACE_NOISE: f32 = 0.15;

/// Each loss is on a fresh batch.
pub struct Training<'a> {
    networks: &'a Events,
    play: &'a Play,
    /// These have a kind.
    events: Vec<&'a Event>,
    typical: Vec<&'a Event>,
    /// Each event's rows are counted from here, so that all rows are as likely.
    first_rows: Vec<usize>,
    rows: usize,
}

fn intent(world: &World, event: &Event) -> Intent {
    let kind = event.kind.unwrap_or_default();
    Intent {
        kind,
        targets: world.kinds[kind].effects.iter().map(|own| event.after[own.object].clone()).collect(),
    }
}

/// The mean cross-entropy of `log_odds` [rows].
fn cross_entropy(log_odds: &Tensor, labels: Vec<bool>) -> Result<Tensor> {
    let signs = labels.into_iter().map(|label| if label { -1.0_f32 } else { 1.0 });
    let wrong = (log_odds * Tensor::from_iter(signs, log_odds.device())?)?;
    Ok((wrong.relu()? + (wrong.abs()?.neg()?.exp()? + 1.0)?.log()?)?.mean_all()?)
}

impl<'a> Training<'a> {
    pub fn new(networks: &'a Events, play: &'a Play, events: &'a [Event]) -> Self {
        let events = events.iter().filter(|event| event.kind.is_some()).collect_vec();
        let mut first_rows = Vec::new();
        let mut rows = 0;
        for event in &events {
            first_rows.push(rows);
            // A skill is seen to have ended up to two windows later.
            rows += event.end + 2 * networks.world.window - event.start;
        }
        let typical = events.iter().copied().filter(|event| event.is_typical).collect();
        Self { networks, play, events, typical, first_rows, rows }
    }

    /// Lists the networks' weights in the order of their losses here.
    pub fn parameters(&self) -> &'a [Parameters; 3] {
        &self.networks.parameters
    }

    fn draw_row(&self, stream: &mut Stream) -> (&'a Event, usize) {
        let row = stream.below(self.rows);
        let index = self.first_rows.partition_point(|&first| first <= row) - 1;
        let event = self.events[index];
        (
            event,
            (event.start + row - self.first_rows[index]).min(self.play.episodes[event.episode].nrows() - 1),
        )
    }

    /// `poses` holds the normalised poses, and `offsets` each episode's first row there.
    pub fn flow_loss(
        &self,
        skills: &Description,
        (poses, offsets): (&Poses, &[usize]),
        batch: usize,
        stream: &mut Stream,
    ) -> Result<Tensor> {
        let Events { world, flow, .. } = self.networks;
        let length = 2 * world.window;
        let mut contexts = Vec::new();
        let mut performed = Vec::<f32>::new();
        for _ in 0..batch {
            let (event, row) = self.draw_row(stream);
            let now = self.play.row(event.episode, row);
            contexts.extend(skills.normalised_contexts(&now[..poses.columns], poses.columns));
            world.write_features(now, &intent(world, event), &mut contexts);
            let readings = contexts.len() - world.readings();
            contexts[readings..].iter_mut().for_each(|value| *value += skills.jitter * stream.normal());
            let last = self.play.episodes[event.episode].nrows() - 1;
            performed.extend(
                (row..row + length).flat_map(|row| poses.row(offsets[event.episode] + row.min(last))),
            );
        }
        let device = self.networks.device();
        let segments = Segments {
            poses: Tensor::from_vec(performed, (batch, ()), device)?,
            context: Tensor::from_vec(contexts, (batch, ()), device)?,
            lengths: vec![length; batch],
            columns: poses.columns,
        };
        Ok(flow
            .loss(&SegmentBatch { segments, spans: &[], poses, found_count: 0, kl_weight: 0.0 }, stream)?
            .0)
    }

    /// A skill has ended once all has rested for a window since an event.
    pub fn stop_loss(&self, batch: usize, stream: &mut Stream) -> Result<Tensor> {
        let world = &self.networks.world;
        let mut features = Vec::new();
        let mut labels = Vec::new();
        for _ in 0..batch {
            let (event, row) = self.draw_row(stream);
            let is_mistold = stream.below(MISTOLD_ONE_IN) == 0;
            let told = if is_mistold { self.events[stream.below(self.events.len())] } else { event };
            let rows = [event.start, row.saturating_sub(world.window).max(event.start), row];
            world.write_stop_features(
                rows.map(|row| self.play.row(event.episode, row)),
                &intent(world, told),
                &mut features,
            );
            labels.push(row >= event.end + world.window);
        }
        cross_entropy(&self.networks.stop_log_odds(features)?, labels)
    }

    /// Half of the batch is real. The rest has the skill of another event, whose object may also be sent to wherever it
    /// rested, or to where another of its family lies.
    pub fn feasibility_loss(&self, batch: usize, stream: &mut Stream) -> Result<Tensor> {
        let Events { world, feasibility, parameters: [.., parameters], .. } = self.networks;
        let draw = |stream: &mut Stream| self.typical[stream.below(self.typical.len())];
        let mut features = Vec::new();
        let mut labels = Vec::new();
        while labels.len() < batch {
            let event = draw(stream);
            let is_real = labels.len() % 2 == 0;
            let other = if is_real { event } else { draw(stream) };
            let kind = other.kind.unwrap_or_default();
            let subject = world.kinds[kind].subject();
            let object = &world.objects[subject];
            let neighbour = stream.below(world.objects.len());
            let is_kin = neighbour != subject && world.objects[neighbour].family == object.family;
            let target = match stream.below(4) {
                _ if is_real => event.after[subject].clone(),
                0 if is_kin => event.before[neighbour]
                    .iter()
                    .map(|value| value + CROWDING * object.tolerance() * stream.normal())
                    .collect(),
                1 => draw(stream).after[subject].clone(),
                _ => other.after[subject].clone(),
            };
            if let Some(intent) = world.intent(kind, &event.before, &target) {
                let mut places = event.before.clone();
                for (place, object) in places.iter_mut().zip(&world.objects) {
                    place
                        .iter_mut()
                        .for_each(|value| *value += PLACE_NOISE * object.tolerance() * stream.normal());
                }
                Feasibility::write_features(world, &places, &intent, &mut features);
                labels.push(is_real);
            }
        }
        let mut loss = cross_entropy(&feasibility.log_odds(world, features, parameters.device())?, labels)?;
        for (_, weight) in parameters.iter().filter(|(name, _)| *name == "trunk.0.weight") {
            loss = (loss + (weight.abs()?.sum_all()? * SPARSITY)?)?;
        }
        Ok(loss)
    }
}
