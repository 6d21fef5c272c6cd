//! What a z-policy remembers of an episode: an LSTM's state, or its last observations, which it reads by attention.

use anyhow::Result;
use candle_core::{D, Tensor};
use candle_nn::{Init, Module, VarBuilder};
use zpolicy_kernels::Linear;
use zpolicy_kernels::fused::{Activation, LstmState, softmax};
use zpolicy_kernels::trace::{Traced, cat, furthest};

const HEADS: usize = 4;
/// This is added to the score of an observation that is still to come, or is too old.
const MASKED: f32 = -1e9;
/// Changes whose mean square is far under this stay small, and all others are scaled to 1.
const SMALL_CHANGE: f64 = 0.01;

/// One belief has one. Each episode of a batch starts with it blank.
#[derive(Default)]
pub struct Memory {
    pub(super) episodes: usize,
    pub(super) states: Vec<LstmState>,
    /// These are the embeddings of the latest observations, as [episodes, up to the span less 1, width].
    pub(super) past: Option<Tensor>,
    /// An export's `past` is always full. This flags the places in it, and then the present, that hold nothing yet, as [1, span].
    pub(super) blanks: Option<Tensor>,
}

impl Memory {
    /// Returns the memory of a batch in which every episode is this one's `episode`.
    pub fn copies_of(&self, episode: usize, count: usize) -> Result<Self> {
        let states = self.states.iter().map(|state| state.copies_of(episode, count));
        let past = self.past.as_ref().map(|past| past.narrow(0, episode, 1)?.repeat((count, 1, 1)));
        Ok(Self {
            episodes: count,
            states: states.collect::<Result<_, _>>()?,
            past: past.transpose()?,
            blanks: None,
        })
    }
}

/// Embeds each observation, and reads the last `span` from the present one, itself included.
pub struct Attention {
    span: usize,
    embedding: Linear,
    /// These give the queries, the keys and the values.
    projections: [Linear; 3],
    /// This is each head's leaning toward each age, as [heads, span].
    age_scores: Tensor,
    output: Linear,
}

impl Attention {
    pub fn new(inputs: usize, width: usize, span: usize, vb: VarBuilder) -> Result<Self> {
        let inner = width.next_multiple_of(HEADS);
        let projection = |name| Linear::new(width, inner, vb.pp(name));
        Ok(Self {
            span,
            embedding: Linear::new(inputs, width, vb.pp("embedding"))?.then(Activation::Tanh),
            projections: [projection("query")?, projection("key")?, projection("value")?],
            age_scores: vb.get_with_hints((HEADS, span), "age_scores", Init::Const(0.0))?,
            output: Linear::new(2 * width + inner, width, vb.pp("output"))?.then(Activation::Tanh),
        })
    }

    /// Maps [skills × episodes, inputs], skill by skill, to [skills × episodes, width], and advances `memory`.
    /// Padding comes after an episode's end, so hiding the future hides that too.
    pub fn forward(&self, inputs: &Tensor, memory: &mut Memory) -> Result<Tensor> {
        let embedded = self.embedding.forward(inputs)?;
        let skills = inputs.dim(0)? / memory.episodes;
        let mut read = Vec::new();
        let by_episode = embedded.reshaped((skills, memory.episodes, ()))?.transposed(0, 1)?;
        // A long episode is taken a span at a time, so that the work grows only with its length.
        for first in (0..skills).step_by(self.span) {
            let present = by_episode.narrowed(1, first, self.span.min(skills - first))?.contiguous()?;
            let mut known = cat(&Vec::from_iter(memory.past.iter().chain([&present])), 1)?;
            if let Some(blanks) = &memory.blanks {
                known = blanks.reshaped((1, (), 1))?.choosing(&present, &known)?;
            }
            read.push(cat(
                &[
                    self.attend(&present, &known, memory.blanks.as_ref())?,
                    self.largest_changes(&present, &known)?,
                ],
                2,
            )?);
            let count = known.dim(1)?;
            let kept = count.min(self.span - 1);
            memory.past = (kept > 0).then(|| known.narrowed(1, count - kept, kept)).transpose()?;
        }
        let read = cat(&read, 1)?.transposed(0, 1)?.reshaped((inputs.dim(0)?, ()))?;
        Ok(self.output.forward(&cat(&[embedded, read], 1)?)?)
    }

    /// Returns each unit's largest difference from now. Untrained attention is a mean, in which one observation fades
    /// as the memory fills, and a maximum keeps it (Beck et al. 2020). The arguments are as for [`Self::attend`].
    fn largest_changes(&self, present: &Tensor, known: &Tensor) -> Result<Tensor> {
        let changes = furthest(known, present, self.span)?.minus(present)?;
        let mean_square = changes.squared()?.mean_along(2)?;
        Ok(changes.over(&mean_square.scaled(1.0, SMALL_CHANGE)?.each("Sqrt", Tensor::sqrt)?)?)
    }

    /// Both are [episodes, observations, width], and `known` ends with `present`.
    fn attend(&self, present: &Tensor, known: &Tensor, blanks: Option<&Tensor>) -> Result<Tensor> {
        let (episodes, new, _) = present.dims3()?;
        let count = known.dim(1)?;
        let device = present.device();
        let by_head = |layer: &Linear, rows: &Tensor| {
            let projected = layer.forward(&rows.reshaped(((), rows.dim(2)?))?)?;
            projected.reshaped((episodes, rows.dim(1)?, HEADS, ()))?.transposed(1, 2)?.contiguous()
        };
        let [query, key, value] = &self.projections;
        let queries = by_head(query, present)?;
        let keys = by_head(key, known)?;
        let values = by_head(value, known)?;
        let ages = (0..new * count).map(|cell| {
            (count - new + cell / count).checked_sub(cell % count).filter(|&age| age < self.span)
        });
        let slots = Vec::from_iter(ages.clone().map(|age| age.unwrap_or(0) as u32));
        let mask = Tensor::from_iter(ages.map(|age| age.map_or(MASKED, |_| 0.0)), device)?;
        let leanings =
            self.age_scores.t()?.rows_at(&slots)?.t()?.broadcast_add(&mask)?.reshape((HEADS, new, count))?;
        let sharpness = (keys.dim(D::Minus1)? as f64).sqrt().recip();
        let mut scores = queries.product(&keys.transposed(2, 3)?)?.scaled(sharpness, 0.0)?.plus(&leanings)?;
        if let Some(blanks) = blanks {
            scores = scores.plus(&blanks.scaled(MASKED.into(), 0.0)?)?;
        }
        let weights = softmax(&scores.reshaped(((), count))?)?.reshaped(scores.shape())?;
        Ok(weights.product(&values)?.transposed(1, 2)?.reshaped((episodes, new, ()))?)
    }
}

#[cfg(test)]
mod tests {
    use zpolicy_kernels::{Device, Parameters, Stream, to_host};

    use super::*;

    const SKILLS: usize = 8;
    const EPISODES: usize = 2;
    const WIDTH: usize = 6;

    fn outputs(attention: &Attention, inputs: &[f32], skills_at_once: usize) -> Vec<f32> {
        let mut memory = Memory { episodes: EPISODES, ..Memory::default() };
        let run = |part: &[f32]| {
            let rows = Tensor::from_slice(part, (part.len() / 5, 5), &Device::Cpu).unwrap();
            to_host(&attention.forward(&rows, &mut memory).unwrap()).unwrap()
        };
        inputs.chunks(skills_at_once * EPISODES * 5).flat_map(run).collect()
    }

    #[test]
    fn a_skill_reads_only_its_own_episodes_last_observations_however_they_are_batched() {
        let (_, attention) =
            Parameters::build(0, &Device::Cpu, |vb| Attention::new(5, WIDTH, 3, vb)).unwrap();
        let inputs = Stream::new(0, "inputs", 0).normals(SKILLS * EPISODES * 5);
        let whole = outputs(&attention, &inputs, SKILLS);
        let stepped = outputs(&attention, &inputs, 1);
        assert!(whole.iter().zip(&stepped).all(|(a, b)| (a - b).abs() < 1e-6));

        let mut changed = inputs.clone();
        changed[(2 * EPISODES + 1) * 5] += 3.0;
        let after = outputs(&attention, &changed, SKILLS);
        let differs = |&row: &usize| whole[row * WIDTH..][..WIDTH] != after[row * WIDTH..][..WIDTH];
        let cells = (0..SKILLS * EPISODES).filter(differs).map(|row| (row / EPISODES, row % EPISODES));
        assert_eq!(Vec::from_iter(cells), [(2, 1), (3, 1), (4, 1)]);
    }

    #[test]
    fn one_observation_shows_as_clearly_after_fifty_others_as_after_two() {
        let (_, attention) =
            Parameters::build(0, &Device::Cpu, |vb| Attention::new(5, WIDTH, 64, vb)).unwrap();
        let mut inputs = vec![0.0; 51 * EPISODES * 5];
        (inputs[0], inputs[5]) = (1.0, -1.0);
        let found = outputs(&attention, &inputs, 51);
        let gap = |skill: usize| {
            let (first, second) = found[skill * EPISODES * WIDTH..][..EPISODES * WIDTH].split_at(WIDTH);
            first.iter().zip(second).map(|(a, b)| (a - b).abs()).sum::<f32>()
        };
        assert!(gap(2) > 0.5 && gap(50) > 0.8 * gap(2), "{} {}", gap(2), gap(50));
    }
}
