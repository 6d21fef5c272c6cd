//! Stretches of demonstrations beside their reconstructions.

use std::ops::Range;

use anyhow::{Result, ensure};

use crate::demos::Demonstrations;
use crate::{Skills, Stretch};

/// Longer episodes are split, so that a plot of one can be read.
const STRETCH_SKILLS: usize = 20;
/// If the data has more rows than this, only evenly spread stretches are used.
const MAX_ROWS: usize = 10_000;

pub struct Rebuilt {
    pub truth: Stretch,
    /// [rows × columns], up to the end of the last span.
    pub decoded: Vec<f32>,
    /// The rows of each skill, one after the other from row 0.
    pub spans: Vec<Range<usize>>,
    columns: usize,
}

impl Rebuilt {
    pub(super) fn new(skills: &Skills, truth: Stretch) -> Result<Self> {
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
            cells.map(move |cell| (step, self.decoded[cell] - self.truth.poses[cell]))
        })
    }
}

/// Returns the stretches to reconstruct. Each holds at least one skill.
pub(super) fn stretches(skills: &Skills, sources: &[Demonstrations]) -> Result<Vec<Stretch>> {
    let length = skills.description.architecture.length;
    let mut readers = Vec::new();
    let mut pieces = Vec::new();
    for (index, source) in sources.iter().enumerate() {
        readers.push(skills.description.reader(source)?);
        for episode in &source.episodes {
            let starts = (0..episode.rows()).step_by(STRETCH_SKILLS * length);
            let rows = starts.map(|start| start..episode.rows().min(start + STRETCH_SKILLS * length));
            pieces.extend(rows.filter(|rows| rows.len() >= length).map(|rows| (index, episode, rows)));
        }
    }
    ensure!(!pieces.is_empty(), "no episode has the {length} rows of one skill. Give longer demonstrations");
    let stride = pieces.iter().map(|piece| piece.2.len()).sum::<usize>().div_ceil(MAX_ROWS);
    let kept = pieces.into_iter().step_by(stride);
    Ok(kept.map(|(source, episode, rows)| readers[source].read(episode, rows)).collect())
}
