//! Encodes a sequence of tokens, in which 0 is padding.

use std::collections::BTreeMap;

use anyhow::Result;
use candle_core::Tensor;
use candle_nn::{Init, Module, VarBuilder};
use zpolicy_kernels::fused::{Activation, softmax};
use zpolicy_kernels::trace::Traced;
use zpolicy_kernels::{Linear, Lstm, Mlp};

use super::config::LanguageForm;

/// Either form gives this many features.
pub const FEATURES: usize = 48;
const EMBEDDING: usize = 16;
const QUERY_WIDTH: usize = 64;
/// Each head of attention loses this much of a word's score for each word before it, as in ALiBi (Press et al. 2022).
/// So a head finds the first word that the observation calls for, however long the sentence is.
const SLOPES: [f32; 4] = [0.6, 0.3, 0.15, 0.0];
const MASKED: f32 = -1e9;

pub struct LanguageEncoder {
    /// [vocabulary, `EMBEDDING`]
    embeddings: Tensor,
    reader: Reader,
}

enum Reader {
    Lstm(Lstm),
    /// The values are [vocabulary, `FEATURES` / heads].
    Attention {
        queries: Mlp,
        values: Tensor,
    },
}

impl LanguageEncoder {
    /// The rest of the observation has `context` features.
    pub fn new(form: LanguageForm, vocabulary: usize, context: usize, vb: VarBuilder) -> Result<Self> {
        let table = |name, width: usize| {
            vb.get_with_hints((vocabulary, width), name, Init::Randn { mean: 0.0, stdev: 1.0 })
        };
        let reader = match form {
            LanguageForm::Lstm => Reader::Lstm(Lstm::new(EMBEDDING, FEATURES, 1, vb.pp("lstm"))?),
            LanguageForm::Attention => {
                let hidden = Mlp::new(context, &[QUERY_WIDTH], Activation::Relu, vb.pp("hidden"))?;
                let queries =
                    hidden.then(Linear::new(QUERY_WIDTH, SLOPES.len() * EMBEDDING, vb.pp("queries"))?);
                Reader::Attention { queries, values: table("values", FEATURES / SLOPES.len())? }
            }
        };
        Ok(Self { embeddings: table("embeddings", EMBEDDING)?, reader })
    }

    /// `context` is [rows, its features]. Returns [rows, `FEATURES`].
    pub fn forward(&self, rows: &[&[u32]], context: &Tensor) -> Result<Tensor> {
        let length = |row: &[u32]| 1 + row.iter().rposition(|&token| token != 0).unwrap_or(0);
        let longest = rows.iter().map(|row| length(row)).max().unwrap_or(1);
        let device = context.device();
        match &self.reader {
            Reader::Lstm(lstm) => {
                // An episode's rows share their sentence, which is read once.
                let (sentences, numbers) = distinct(rows.iter().copied());
                let tokens =
                    (0..longest).flat_map(|place| sentences.iter().map(move |sentence| sentence[place]));
                let words = self.embeddings.rows_at(&Vec::from_iter(tokens))?;
                let states = lstm.forward(&words, &mut lstm.zero_state(sentences.len())?)?;
                let lasts = rows
                    .iter()
                    .zip(numbers)
                    .map(|(row, number)| ((length(row) - 1) * sentences.len()) as u32 + number);
                Ok(states.rows_at(&Vec::from_iter(lasts))?)
            }
            Reader::Attention { queries, values } => {
                // Scoring the batch's distinct words once makes every product one large one.
                let (words, numbers) = distinct(rows.iter().flat_map(|row| row[..longest].iter().copied()));
                let shape = (rows.len() * SLOPES.len(), longest);
                // A place is an index into the flat scores, [rows × heads, words].
                let mut places = Vec::new();
                let mut leanings = Vec::new();
                let count = words.len();
                for (row, numbers) in rows.iter().zip(numbers.chunks(longest)) {
                    for slope in SLOPES {
                        let first = (places.len() / longest * count) as u32;
                        places.extend(numbers.iter().map(|number| first + number));
                        leanings.extend(
                            (0..longest)
                                .map(|place| if row[place] == 0 { MASKED } else { -slope * place as f32 }),
                        );
                    }
                }
                let leanings = Tensor::from_vec(leanings, shape, device)?;
                let queries = queries.forward(context)?.reshaped((shape.0, EMBEDDING))?;
                let scores = queries.product(&self.embeddings.rows_at(&words)?.t()?)?.reshaped(((),))?;
                let weights = softmax(&scores.rows_at(&places)?.reshaped(shape)?.plus(&leanings)?)?;
                let by_word = weights.reshaped(((),))?.sums_at(&places, scores.elem_count())?;
                let read = by_word.reshaped((shape.0, count))?.product(&values.rows_at(&words)?)?;
                Ok(read.reshaped((rows.len(), FEATURES))?)
            }
        }
    }
}

/// Returns the distinct items, and each item's number among those.
fn distinct<T: Copy + Ord>(items: impl Iterator<Item = T>) -> (Vec<T>, Vec<u32>) {
    let mut known = BTreeMap::new();
    let mut found = Vec::new();
    let number = |item: T| {
        *known.entry(item).or_insert_with(|| {
            found.push(item);
            found.len() as u32 - 1
        })
    };
    let numbers = items.map(number).collect();
    (found, numbers)
}

#[cfg(test)]
mod tests {
    use candle_core::DType;
    use zpolicy_kernels::{Adam, AdamStep, Device, Parameters, to_host};

    use super::*;

    #[test]
    fn a_sentence_is_read_in_its_order_and_apart_from_its_batch_and_its_padding() {
        for form in [LanguageForm::Lstm, LanguageForm::Attention] {
            let (_, encoder) =
                Parameters::build(0, &Device::Cpu, |vb| LanguageEncoder::new(form, 6, 1, vb)).unwrap();
            let last = |rows: &[&[u32]]| {
                let context = Tensor::ones((rows.len(), 1), DType::F32, &Device::Cpu).unwrap();
                to_host(&encoder.forward(rows, &context).unwrap())
                    .unwrap()
                    .split_off(FEATURES * (rows.len() - 1))
            };
            let gap =
                |other: Vec<f32>| last(&[&[3, 1]]).iter().zip(other).map(|(a, b)| (a - b).abs()).sum::<f32>();
            assert!(gap(last(&[&[5, 4, 2, 1], &[3, 1, 0, 0], &[3, 1, 0, 0]])) < 1e-4);
            assert!(gap(last(&[&[1, 3]])) > 0.1);
        }
    }

    #[test]
    fn attention_learns_to_read_the_word_that_the_observation_calls_for() -> Result<()> {
        let (parameters, encoder) =
            Parameters::build(0, &Device::Cpu, |vb| LanguageEncoder::new(LanguageForm::Attention, 6, 1, vb))?;
        // The context asks which of 1 and 2 is there, or which of 3 and 4.
        let rows = [&[1, 3, 0][..], &[4, 5, 1], &[3, 2, 0], &[5, 2, 4]].repeat(2);
        let context =
            Tensor::new(&[-1.0_f32, -1.0, -1.0, -1.0, 1.0, 1.0, 1.0, 1.0], &Device::Cpu)?.unsqueeze(1)?;
        let wanted = Tensor::new(&[1.0_f32, 1.0, -1.0, -1.0, 1.0, -1.0, 1.0, -1.0], &Device::Cpu)?;
        let loss = || anyhow::Ok((encoder.forward(&rows, &context)?.sum(1)? - &wanted)?.sqr()?.mean_all()?);
        let mut adam = Adam::new(&parameters)?;
        for _ in 0..400 {
            let step = AdamStep { learning_rate: 0.01, max_norm: None };
            adam.step(&parameters, &parameters.gradient(&loss()?)?, step)?;
        }
        assert!(to_host(&loss()?)?[0] < 0.01);
        Ok(())
    }
}
