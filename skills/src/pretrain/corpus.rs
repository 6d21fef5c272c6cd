//! Splits demonstrations into stretches to train on, and stretches that share no row with those.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, chain};
use ndarray::{Array1, Array2, Axis};
use zpolicy_kernels::{Stream, sha256_of_parts};

use crate::demos::{Column, Demonstration, Demonstrations};
use crate::model::Poses;
use crate::{Condition, SkillsConfig, Source};

/// With fewer episodes than this, a source holds out a stretch of each and not whole episodes.
const MANY_EPISODES: usize = 10;
/// The smallest scale, in radians. Without it, a still joint's sensor noise would weigh as much as a motion.
const MIN_SCALE: f32 = 0.05;
/// Targets have no sensor noise, and a finger's span only centimetres.
const MIN_TARGET_SCALE: f32 = 0.01;

pub struct Corpus<'a> {
    pub columns: Vec<Column>,
    /// Every episode of every source, in order.
    pub poses: Poses<'a>,
    pub episodes: Episodes<'a>,
    pub mean: Array1<f32>,
    pub scale: Array1<f32>,
    /// The stretches to train on, each at least a segment long.
    pub training: Vec<Range<usize>>,
    /// The first row of each whole segment in those.
    pub starts: Vec<usize>,
    /// The shorter segments that begin in an episode's last rows, if they are learned too. Each holds its last pose.
    pub endings: Vec<Range<usize>>,
    /// The other stretches, source by source.
    pub held_out: Vec<Vec<Range<usize>>>,
    pub sources: Vec<Source>,
    pub too_short: usize,
    /// Whether any source holds commanded targets.
    pub has_targets: bool,
}

/// Each episode's first row in the corpus, its source's number, and the episode.
#[derive(Clone, Default)]
pub struct Episodes<'a>(pub Vec<(usize, usize, &'a Demonstration)>);

impl<'a> Episodes<'a> {
    /// Maps a row of the corpus to its source's number, its episode and its row there.
    pub fn find(&self, row: usize) -> (usize, &'a Demonstration, usize) {
        let (first_row, source, episode) = self.0[self.0.partition_point(|entry| entry.0 <= row) - 1];
        (source, episode, row - first_row)
    }
}

/// The first row of each whole segment in `stretches`.
pub fn starts_in(stretches: &[Range<usize>], length: usize) -> Vec<usize> {
    stretches.iter().flat_map(|rows| rows.start..rows.end + 1 - length).collect()
}

impl<'a> Corpus<'a> {
    /// The columns are the first source's.
    pub fn new(sources: &'a [Demonstrations], config: &SkillsConfig, seed: u64) -> Result<Self> {
        let first = sources
            .first()
            .context("there is nothing to pretrain on. Set skills.demos or skills.scripted")?;
        let columns = first.learned_columns();
        ensure!(!columns.is_empty(), "{} has no poses or actions to learn. Set demos.columns", first.source);
        let mut poses = Array2::zeros((0, columns.len()));
        let length = config.length();
        poses.reserve_rows(
            sources.iter().flat_map(|source| &source.episodes).map(Demonstration::rows).sum(),
        )?;
        let mut episodes = Episodes::default();
        let mut training = Vec::new();
        let mut held_out = Vec::new();
        let mut described = Vec::new();
        let mut too_short = 0;
        for (index, source) in sources.iter().enumerate() {
            let order = column_order(source, &columns, &first.source)?;
            let lengths = source.episodes.iter().map(Demonstration::rows).collect_vec();
            let mut stretches = vec![0..0; lengths.len()];
            source.held_out.iter().for_each(|&episode| stretches[episode] = 0..lengths[episode]);
            if source.held_out.is_empty() {
                stretches = held_out_rows(&lengths, config, &mut Stream::new(seed, "held out", index as u64));
            }
            let mut held = Vec::new();
            let trained_before = training.len();
            let first_row = poses.nrows();
            let successes = source.episodes.iter().filter(|episode| episode.outcome.success == Some(true));
            let skips_failures = !config.failures && 10 * successes.count() >= lengths.len();
            for (episode, stretch) in source.episodes.iter().zip(stretches) {
                let offset = poses.nrows();
                episodes.0.push((offset, index, episode));
                let usable = |rows: Range<usize>| {
                    let is_skipped = skips_failures && episode.outcome.success == Some(false);
                    (rows.len() >= length && !is_skipped).then(|| offset + rows.start..offset + rows.end)
                };
                training.extend(chain(usable(0..stretch.start), usable(stretch.end..episode.rows())));
                held.extend(usable(stretch));
                too_short += usize::from(episode.rows() < length);
                poses.append(Axis(0), episode.values.select(Axis(1), &order).as_standard_layout().view())?;
            }
            let values = poses.iter().skip(first_row * columns.len());
            described.push(Source {
                name: zpolicy_files::without_folder(&source.source).to_owned(),
                credit: source.credit.clone(),
                simulated_steps: source.simulated_steps,
                episodes: lengths.len(),
                sha256: sha256_of_parts(values.map(|value| value.to_le_bytes())),
                training_segments: starts_in(&training[trained_before..], length).len(),
                held_out_segments: starts_in(&held, length).len(),
                ..Source::default()
            });
            held_out.push(held);
        }
        let starts = starts_in(&training, length);
        ensure!(
            !starts.is_empty(),
            "no demonstration has {length} rows in a stretch. Lower skills.length or skills.held_out"
        );

        // Data may stop at the moment of success. A policy must still know what to do in the steps before it.
        let is_end = |row: usize| row == poses.nrows() || episodes.find(row).2 == 0;
        let endings = training
            .iter()
            .filter(|rows| config.condition == Some(Condition::Senses) && is_end(rows.end))
            .flat_map(|rows| (rows.end + 1 - length..rows.end).map(|start| start..rows.end))
            .collect();

        // Rows from the middle of the training segments, so that nothing held out leaks in.
        // One column at a time, since a large data set has no room for a second copy.
        let has_targets = sources.iter().any(|source| source.columns.contains(&columns[0].measured()));
        let mut mean = Array1::zeros(columns.len());
        let mut scale = Array1::zeros(columns.len());
        for (index, column) in poses.columns().into_iter().enumerate() {
            let sample: Array1<f32> = starts.iter().map(|start| column[start + length / 2]).collect();
            mean[index] = sample.iter().sum::<f32>() / sample.len() as f32;
            scale[index] = sample.std(0.0).max(if has_targets { MIN_TARGET_SCALE } else { MIN_SCALE });
        }
        ensure!(
            scale.iter().all(|scale| scale.is_finite()),
            "{} holds values too large to average. Look at their ranges with `zpolicy demos inspect`",
            first.source
        );
        let first_rows =
            training.iter().chain(held_out.iter().flatten()).map(|rows| rows.start).sorted().collect();
        let (values, _) = ((poses - &mean) / &scale).into_raw_vec_and_offset();
        let poses = Poses { values, columns: columns.len(), first_rows, contexts: None };
        Ok(Self {
            columns,
            poses,
            episodes,
            mean,
            scale,
            training,
            starts,
            endings,
            held_out,
            sources: described,
            too_short,
            has_targets,
        })
    }

    /// The mean squared change of normalised training poses from the pose before their `steps`-row segment.
    pub fn mean_square_change(&self, steps: usize) -> f64 {
        let squares = |&start: &usize| {
            let before = self.poses.before(start);
            (start..start + steps)
                .flat_map(|row| self.poses.row(row).iter().zip(&before))
                .map(|(to, from)| f64::from(to - from).powi(2))
                .sum::<f64>()
        };
        self.starts.iter().map(squares).sum::<f64>() / (self.starts.len() * steps * self.columns.len()) as f64
    }
}

fn column_order(source: &Demonstrations, columns: &[Column], first: &str) -> Result<Vec<usize>> {
    let find = |column: &Column| {
        source.columns.iter().position(|other| other == column).with_context(|| {
            format!(
                "{} lacks {}, which {first} has. Pretrain on one robot at a time",
                source.source, column.name
            )
        })
    };
    columns.iter().map(find).collect()
}

/// For each episode, the rows that are held out.
fn held_out_rows(lengths: &[usize], config: &SkillsConfig, stream: &mut Stream) -> Vec<Range<usize>> {
    let mut stretches = vec![0..0; lengths.len()];
    if lengths.len() >= MANY_EPISODES {
        let mut order = (0..lengths.len()).collect_vec();
        stream.shuffle(&mut order);
        for &episode in &order[..(config.held_out * lengths.len() as f64).ceil() as usize] {
            stretches[episode] = 0..lengths[episode];
        }
    } else if config.held_out > 0.0 {
        for (stretch, &rows) in
            stretches.iter_mut().zip(lengths).filter(|(_, rows)| **rows >= 4 * config.length())
        {
            // Early on, since few demonstrations can ill spare their ends, where the task is done.
            let count = ((config.held_out * rows as f64) as usize).max(config.length());
            let start = stream.below(rows / 2);
            *stretch = start..start + count;
        }
    }
    stretches
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::demos::Role;

    /// Two joints that swing at a phase of the episode's own.
    pub fn swings(episodes: usize, rows: usize) -> Demonstrations {
        let episode = |index: usize| Demonstration {
            name: format!("demo_{index}"),
            times: (0..rows).map(|row| row as f64 / 10.0).collect(),
            values: Array2::from_shape_fn((rows, 2), |(row, joint)| {
                (0.2 * row as f32 + (index + joint) as f32).sin() + 2.0
            }),
            ..Default::default()
        };
        Demonstrations {
            source: "swings".into(),
            format: "test",
            columns: ["shoulder", "elbow"].map(|name| Column { name: name.into(), role: Role::Joint }).into(),
            episodes: (0..episodes).map(episode).collect(),
            ..Demonstrations::default()
        }
    }

    #[test]
    fn no_segment_spans_two_episodes_or_shares_a_row_with_a_held_out_one() {
        for (episodes, seed) in [1, 3, 25].into_iter().zip(0..) {
            let sources = [swings(episodes, 57)];
            let corpus = Corpus::new(&sources, &SkillsConfig::default(), seed).unwrap();
            assert!(!corpus.held_out[0].is_empty());
            for &start in &corpus.starts {
                assert_eq!(start / 57, (start + 9) / 57);
                assert!(corpus.held_out[0].iter().all(|held| start >= held.end || start + 10 <= held.start));
                assert!(
                    corpus.held_out[0].iter().all(|held| !held.contains(&corpus.poses.row_before(start)))
                );
            }
        }
    }

    #[test]
    fn sources_are_joined_by_name_and_a_foreign_one_is_refused() {
        let mut swapped = swings(1, 20);
        swapped.columns.reverse();
        swapped.episodes[0].values.invert_axis(Axis(1));
        let sources = [swings(1, 20), swapped.clone()];
        let corpus = Corpus::new(&sources, &SkillsConfig::default(), 0).unwrap();
        assert_eq!(corpus.poses.row(3), corpus.poses.row(23));
        swapped.columns[0].name = "knee".into();
        let error = Corpus::new(&[swings(1, 20), swapped], &SkillsConfig::default(), 0).err().unwrap();
        assert!(error.to_string().contains("lacks elbow"), "{error}");
    }
}
