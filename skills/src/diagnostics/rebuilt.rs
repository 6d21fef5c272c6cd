//! Stretches of demonstrations beside their reconstructions.

use std::ops::Range;

use anyhow::{Result, ensure};
use zpolicy_kernels::to_host;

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
    /// Cuts `truth` into skills, encodes them and decodes them again. It must hold one of the longest.
    pub(crate) fn new(skills: &Skills, truth: Stretch) -> Result<Self> {
        let architecture = &skills.description.architecture;
        let columns = skills.description.columns.len();
        let context = skills.description.context();
        let mut spans = skills.cut(&truth, 0, architecture.length)?;
        spans.retain(|span| span.len() >= architecture.min_length.unwrap_or(architecture.length));
        let before =
            Vec::from_iter(spans.iter().map(|span| &truth.before[span.start * context..][..context]));
        let poses = to_host(&skills.decode(&skills.encode_spans(&truth, &spans)?, &before.concat())?.poses)?;
        let used = poses.chunks(architecture.length * columns).zip(&spans);
        let decoded = used.flat_map(|(poses, span)| &poses[..span.len() * columns]).copied().collect();
        Ok(Self { truth, decoded, spans, columns })
    }

    /// Each error in `columns`, after its step within its skill.
    pub(super) fn errors(&self, columns: &[usize]) -> impl Iterator<Item = (usize, f32)> {
        self.spans.iter().flat_map(|span| span.clone().enumerate()).flat_map(move |(step, row)| {
            columns
                .iter()
                .map(move |column| row * self.columns + column)
                .map(move |cell| (step, self.decoded[cell] - self.truth.poses[cell]))
        })
    }
}

/// Returns the stretches to reconstruct. Each holds at least one skill.
pub(super) fn stretches(skills: &Skills, sources: &[Demonstrations]) -> Result<Vec<Stretch>> {
    let length = skills.description.architecture.length;
    let readers =
        sources.iter().map(|source| skills.description.reader(source)).collect::<Result<Vec<_>>>()?;
    let mut pieces = Vec::new();
    for (source, reader) in sources.iter().zip(&readers) {
        for episode in &source.episodes {
            let starts = (0..episode.rows()).step_by(STRETCH_SKILLS * length);
            let rows = starts.map(|start| start..episode.rows().min(start + STRETCH_SKILLS * length));
            pieces.extend(rows.filter(|rows| rows.len() >= length).map(|rows| (reader, episode, rows)));
        }
    }
    ensure!(!pieces.is_empty(), "no episode has the {length} rows of one skill. Give longer demonstrations");
    let stride = pieces.iter().map(|piece| piece.2.len()).sum::<usize>().div_ceil(MAX_ROWS);
    Ok(pieces.into_iter().step_by(stride).map(|(reader, episode, rows)| reader.read(episode, rows)).collect())
}
