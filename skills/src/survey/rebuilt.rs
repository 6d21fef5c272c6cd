//! Stretches of demonstrations beside their reconstructions.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use crate::Skills;
use crate::demos::Demonstrations;

/// Longer episodes are split, so that a plot of one can be read.
const STRETCH_SKILLS: usize = 20;
/// Of more rows than this, evenly spread stretches are used.
const MAX_ROWS: usize = 10_000;

pub struct Rebuilt {
    /// [rows × columns]
    pub truth: Vec<f32>,
    /// The same, up to the end of the last span.
    pub decoded: Vec<f32>,
    /// The rows of each skill, one after the other from row 0.
    pub spans: Vec<Range<usize>>,
    columns: usize,
}

impl Rebuilt {
    pub(super) fn new(skills: &Skills, truth: Vec<f32>) -> Result<Self> {
        let found = skills.reconstruct(&truth)?;
        Ok(Self {
            truth,
            decoded: found.poses,
            spans: found.spans,
            columns: skills.description.columns.len(),
        })
    }

    /// Each error in `columns`, after its step within its skill.
    pub(super) fn errors(&self, columns: &[usize]) -> impl Iterator<Item = (usize, f32)> {
        self.spans.iter().flat_map(|span| span.clone().enumerate()).flat_map(move |(step, row)| {
            let cells = columns.iter().map(move |column| row * self.columns + column);
            cells.map(move |cell| (step, self.decoded[cell] - self.truth[cell]))
        })
    }
}

/// Each is [rows × the skills' columns], and holds at least one skill.
pub(super) fn stretches(skills: &Skills, sources: &[Demonstrations]) -> Result<Vec<Vec<f32>>> {
    let (length, columns) = (skills.description.architecture.length, &skills.description.columns);
    let (mut orders, mut pieces) = (Vec::new(), Vec::new());
    for (index, source) in sources.iter().enumerate() {
        let find = |name: &str| {
            source.column_index(name).with_context(|| {
                format!(
                    "{} lacks {name}, which the skills have. Give demonstrations of their robot",
                    source.source
                )
            })
        };
        orders.push(columns.iter().map(|column| find(&column.name)).collect::<Result<Vec<_>>>()?);
        for episode in &source.episodes {
            let starts = (0..episode.rows()).step_by(STRETCH_SKILLS * length);
            let rows = starts.map(|start| start..episode.rows().min(start + STRETCH_SKILLS * length));
            pieces.extend(rows.filter(|rows| rows.len() >= length).map(|rows| (index, episode, rows)));
        }
    }
    ensure!(!pieces.is_empty(), "no episode has the {length} rows of one skill. Give longer demonstrations");
    let stride = pieces.iter().map(|piece| piece.2.len()).sum::<usize>().div_ceil(MAX_ROWS);
    let stretches = pieces.into_iter().step_by(stride).map(|(source, episode, rows)| {
        rows.flat_map(|row| orders[source].iter().map(move |&column| episode.values[[row, column]])).collect()
    });
    Ok(stretches.collect())
}
