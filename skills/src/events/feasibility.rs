//! Says how likely a skill is to be possible, as the log odds of a real event against a skill drawn from elsewhere.
//!
//! Each object has a say by itself, so that what is learned of one cube holds for all, and for more of them.

use anyhow::Result;
use candle_core::{Device, Tensor};
use candle_nn::{Module, VarBuilder};
use itertools::{Itertools, chain};
use zpolicy_kernels::fused::Activation;
use zpolicy_kernels::{Linear, Mlp};

use super::features::{one_hot, padded};
use super::world::{Intent, Kind, Places, World};

const WIDTH: usize = 32;
/// The objects' says have this many numbers, of which the highest of each counts.
const POOLED: usize = 8;
/// The gain on an offset between objects of one family, in their usual moves.
const GAIN: f32 = 6.0;

pub struct Feasibility {
    each: Mlp,
    verdict: Linear,
}

fn inputs(world: &World) -> usize {
    world.kinds.len() + world.objects.len() + 3 + 4 * world.widest_place()
}

impl Feasibility {
    pub fn new(world: &World, vb: VarBuilder) -> Result<Self> {
        let trunk = Mlp::new(inputs(world), &[WIDTH; 2], Activation::Relu, vb.pp("trunk"))?;
        Ok(Self {
            each: trunk.then(Linear::new(WIDTH, POOLED, vb.pp("say"))?),
            verdict: Linear::new(POOLED, 1, vb.pp("verdict"))?,
        })
    }

    /// Maps the features of some skills, end to end, to [skills].
    pub fn log_odds(&self, world: &World, features: Vec<f32>, device: &Device) -> Result<Tensor> {
        let says = self.each.forward(&Tensor::from_vec(features, ((), inputs(world)), device)?)?;
        Ok(self.verdict.forward(&says.reshape(((), 2 * world.objects.len(), POOLED))?.max(1)?)?.squeeze(1)?)
    }

    /// Appends [2 × objects × inputs]. Each object has one say on the skill's start, and one on its target. One of the
    /// moved object's family is seen only by its offset from those. With more numbers in a say, single events would be
    /// learned by heart.
    pub fn write_features(world: &World, places: &Places, intent: &Intent, features: &mut Vec<f32>) {
        let kind = &world.kinds[intent.kind];
        let subject = &world.objects[kind.subject()];
        let is_chosen = kind.places_seen().is_some();
        let is_shared = |other: &Kind| is_chosen && other.motion == kind.motion;
        let class = world.kinds.iter().position(is_shared).unwrap_or(intent.kind);
        let target = if is_chosen { &intent.targets[0][..] } else { &[] };
        let width = world.widest_place();
        let centred = |number: usize, place: &[f32]| {
            let object = &world.objects[number];
            let reach = world.objects[object.family].reach;
            let each = place
                .iter()
                .zip(&object.place)
                .map(|(value, &column)| 2.0 * (value - world.mean[column]) / reach);
            Vec::from_iter(padded(each, width))
        };
        let ends = [(false, &places[kind.subject()][..]), (true, target)];
        for ((number, place), (is_target, end)) in places.iter().enumerate().cartesian_product(ends) {
            let is_subject = number == kind.subject();
            let is_kin = is_chosen && !is_subject && world.objects[number].family == subject.family;
            let is_other = !is_subject && !is_kin;
            let offsets = place
                .iter()
                .zip(end)
                .filter(|_| is_kin)
                .map(|(own, end)| (GAIN * (own - end) / subject.reach).tanh());
            features.extend(chain!(
                // One of a family may be locked by something while the others are free.
                one_hot(if is_other { intent.kind } else { class }, world.kinds.len()),
                one_hot(if is_other { number } else { usize::MAX }, world.objects.len()),
                [is_subject, is_kin, is_target].map(f32::from),
                centred(number, if is_other { place } else { &[] }),
                centred(kind.subject(), if is_target && !is_kin { target } else { &[] }),
                padded(offsets.clone(), width),
                padded(offsets.map(f32::abs), width),
            ));
        }
    }
}
