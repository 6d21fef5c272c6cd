//! Cuts demonstrations into segments to train on, and segments that share no row with those.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use ndarray::{Array1, Array2, Axis};
use zpolicy_kernels::{Stream, sha256};

use crate::demos::{Column, Demonstrations};
use crate::{SkillsConfig, Source};

/// With fewer episodes than this, a source holds out a stretch of each and not whole episodes.
const MANY_EPISODES: usize = 10;
/// Radians. Without a floor, the sensor noise of a still joint would weigh as much as a motion.
const MIN_SCALE: f32 = 0.05;

pub struct Segments {
    pub columns: Vec<Column>,
    /// [rows, columns]: every episode's normalised poses, end to end.
    poses: Array2<f32>,
    pub mean: Array1<f32>,
    pub scale: Array1<f32>,
    length: usize,
    /// The first row of each segment.
    pub training: Vec<usize>,
    /// The same, source by source.
    pub held_out: Vec<Vec<usize>>,
    pub sources: Vec<Source>,
    pub too_short: usize,
}

impl Segments {
    /// The columns are the first source's poses.
    pub fn new(sources: &[Demonstrations], config: &SkillsConfig, seed: u64) -> Result<Self> {
        let first = sources
            .first()
            .context("there is nothing to pretrain on. Set skills.demos or skills.scripted")?;
        let columns = first.learned_columns();
        ensure!(!columns.is_empty(), "{} has no driven joints, so there are no poses to learn", first.source);
        let (mut poses, length) = (Array2::zeros((0, columns.len())), config.length);
        let (mut training, mut held_out, mut described, mut too_short) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        for (index, source) in sources.iter().enumerate() {
            let order = column_order(source, &columns, &first.source)?;
            let lengths: Vec<_> = source.episodes.iter().map(|episode| episode.rows()).collect();
            let stretches = held_out_rows(&lengths, config, &mut Stream::new(seed, "held out", index as u64));
            let (mut held, trained_before, first_row) = (Vec::new(), training.len(), poses.nrows());
            for (episode, stretch) in source.episodes.iter().zip(stretches) {
                let offset = poses.nrows();
                let starts =
                    |rows: Range<usize>| offset + rows.start..offset + (rows.end + 1).saturating_sub(length);
                training.extend(starts(0..stretch.start).chain(starts(stretch.end..episode.rows())));
                held.extend(starts(stretch));
                too_short += usize::from(episode.rows() < length);
                poses.append(Axis(0), episode.values.select(Axis(1), &order).as_standard_layout().view())?;
            }
            let bytes: Vec<_> =
                poses.iter().skip(first_row * columns.len()).flat_map(|value| value.to_le_bytes()).collect();
            described.push(Source {
                name: source.source.clone(),
                credit: source.credit.clone(),
                episodes: lengths.len(),
                sha256: sha256(&bytes),
                training_segments: training.len() - trained_before,
                held_out_segments: held.len(),
                held_out_error_rad: None,
            });
            held_out.push(held);
        }
        ensure!(
            !training.is_empty(),
            "no demonstration has {length} rows in a stretch. Lower skills.length or skills.held_out"
        );

        // Rows from the middle of the training segments, so that nothing held out leaks in.
        let sample =
            poses.select(Axis(0), &training.iter().map(|start| start + length / 2).collect::<Vec<_>>());
        let mean = sample.mean_axis(Axis(0)).context("there are no rows")?;
        let scale = sample.std_axis(Axis(0), 0.0).mapv(|deviation| deviation.max(MIN_SCALE));
        let poses = ((poses - &mean) / &scale).as_standard_layout().into_owned();
        Ok(Self { columns, poses, mean, scale, length, training, held_out, sources: described, too_short })
    }

    /// The segments that begin at `starts`, laid end to end.
    pub fn gather(&self, starts: impl Iterator<Item = usize>) -> Vec<f32> {
        let (rows, width) = (self.poses.as_slice().expect("the layout is standard"), self.columns.len());
        starts.map(|start| &rows[start * width..][..self.length * width]).collect::<Vec<_>>().concat()
    }
}

fn column_order(source: &Demonstrations, columns: &[Column], first: &str) -> Result<Vec<usize>> {
    let find = |column: &Column| {
        let index = source.columns.iter().position(|other| other == column);
        index.with_context(|| {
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
        let mut order: Vec<_> = (0..lengths.len()).collect();
        stream.shuffle(&mut order);
        for &episode in &order[..(config.held_out * lengths.len() as f64).ceil() as usize] {
            stretches[episode] = 0..lengths[episode];
        }
    } else if config.held_out > 0.0 {
        for (stretch, &rows) in
            stretches.iter_mut().zip(lengths).filter(|(_, rows)| **rows >= 4 * config.length)
        {
            // Early on, since few demonstrations can ill spare their ends, where the task is done.
            let (count, start) =
                (((config.held_out * rows as f64) as usize).max(config.length), stream.below(rows / 2));
            *stretch = start..start + count;
        }
    }
    stretches
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::demos::{Episode, Role};

    /// Two joints that swing at a phase of the episode's own.
    pub fn swings(episodes: usize, rows: usize) -> Demonstrations {
        let episode = |index: usize| Episode {
            name: format!("demo_{index}"),
            times: (0..rows).map(|row| row as f64 / 10.0).collect(),
            values: Array2::from_shape_fn((rows, 2), |(row, joint)| {
                (0.2 * row as f32 + (index + joint) as f32).sin() + 2.0
            }),
        };
        Demonstrations {
            source: "swings".into(),
            format: "test",
            credit: None,
            columns: ["shoulder", "elbow"].map(|name| Column { name: name.into(), role: Role::Joint }).into(),
            episodes: (0..episodes).map(episode).collect(),
            warnings: Vec::new(),
        }
    }

    #[test]
    fn no_segment_spans_two_episodes_or_shares_a_row_with_a_held_out_one() {
        for (episodes, seed) in [1, 3, 25].into_iter().zip(0..) {
            let segments = Segments::new(&[swings(episodes, 57)], &SkillsConfig::default(), seed).unwrap();
            assert!(!segments.held_out[0].is_empty());
            for &start in &segments.training {
                assert_eq!(start / 57, (start + 9) / 57);
                assert!(segments.held_out[0].iter().all(|held| held.abs_diff(start) >= 10));
            }
        }
    }

    #[test]
    fn sources_are_joined_by_name_and_a_foreign_one_is_refused() {
        let mut swapped = swings(1, 20);
        swapped.columns.reverse();
        swapped.episodes[0].values.invert_axis(Axis(1));
        let segments = Segments::new(&[swings(1, 20), swapped.clone()], &SkillsConfig::default(), 0).unwrap();
        assert_eq!(segments.gather([3].into_iter()), segments.gather([23].into_iter()));
        swapped.columns[0].name = "knee".into();
        let error = Segments::new(&[swings(1, 20), swapped], &SkillsConfig::default(), 0).err().unwrap();
        assert!(error.to_string().contains("lacks elbow"), "{error}");
    }
}
