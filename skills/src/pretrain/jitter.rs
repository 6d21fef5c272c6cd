//! Chooses how much noise to put on what a decoder reads.

use super::corpus::Corpus;
use crate::measures::evenly;

const FOR_TARGETS: f32 = 0.1;
/// The noise on a history, as a share of the distance between demonstrations.
const SHARE_OF_GAP: f32 = 0.25;
/// Contexts whose nearest neighbours are sought, and the most that are searched.
const QUERIES: usize = 128;
const CANDIDATES: usize = 50_000;

/// Works out `skills.jitter=auto`. Without noise, a decoder with a history learns the demonstrations by
/// heart and fails off their paths. The noise must bridge the gaps between them, as a kernel's width does.
pub fn suited(corpus: &Corpus, has_history: bool) -> f32 {
    let for_history = if has_history { SHARE_OF_GAP * gap(corpus) } else { 0.0 };
    for_history.max(if corpus.has_targets { FOR_TARGETS } else { 0.0 })
}

/// Returns the median distance from a context to the nearest of another training stretch, as a root mean
/// square over its columns, in their deviations. A stretch on its own is compared with its other half.
fn gap(corpus: &Corpus) -> f32 {
    let stretch = |start: usize| match &corpus.training[..] {
        [only] => usize::from(start > only.start + only.len() / 2),
        many => many.partition_point(|rows| rows.end <= start),
    };
    let some = |count: usize| {
        let starts = evenly(corpus.starts.iter(), count).into_iter();
        Vec::from_iter(starts.map(|&start| (stretch(start), corpus.poses.before(start))))
    };
    let candidates = some(CANDIDATES);
    let nearest = |(own, context): (usize, Vec<f32>)| {
        let square = |other: &[f32]| context.iter().zip(other).map(|(a, b)| (a - b) * (a - b)).sum::<f32>();
        let others = candidates.iter().filter(|(stretch, _)| *stretch != own);
        Some((others.map(|(_, other)| square(other)).reduce(f32::min)? / context.len() as f32).sqrt())
    };
    let mut distances = Vec::from_iter(some(QUERIES).into_iter().filter_map(nearest));
    distances.sort_unstable_by(f32::total_cmp);
    distances.get(distances.len() / 2).copied().unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use super::super::corpus::tests::swings;
    use super::*;
    use crate::SkillsConfig;

    #[test]
    fn the_gap_is_to_other_demonstrations_and_shrinks_as_they_grow_in_number() {
        let config = SkillsConfig { held_out: 0.0, ..SkillsConfig::default() };
        let gap_of = |episodes| gap(&Corpus::new(&[swings(episodes, 12)], &config, 0).unwrap());
        assert!(gap_of(60) > 0.0 && gap_of(3) > 5.0 * gap_of(60), "{} and {}", gap_of(3), gap_of(60));
    }
}
