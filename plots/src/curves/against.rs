//! Final scores against a setting, as one curve for each group.

use itertools::Itertools;

use super::align::Aligned;
use super::options::CurveOptions;
use super::{Curve, Curves};

impl Curves {
    /// Returns nothing unless a setting was given.
    pub(super) fn against_setting(&self) -> Option<Self> {
        let same = |a: &Curve, b: &Curve| (a.metric, a.panel, a.group) == (b.metric, b.panel, b.group);
        Some(Self {
            x: self.options.against.clone()?,
            options: CurveOptions { against: None, ..self.options.clone() },
            are_final: true,
            metrics: self.metrics.clone(),
            panels: self.panels.clone(),
            groups: self.groups.clone(),
            curves: self.curves.chunk_by(same).map(joined).collect(),
            runs: self.runs.clone(),
        })
    }
}

/// `points` are in the order of the setting.
fn joined(points: &[Curve]) -> Curve {
    let line = points.iter().filter_map(|own| Some((own.against?, own.score.value))).collect_vec();
    let prior = points.iter().map(|own| own.prior).all_equal_value().ok();
    let priors = points.iter().filter(|_| prior.is_none());
    Curve {
        against: None,
        runs: points.iter().map(|own| own.runs).fold(0, usize::max),
        aligned: Aligned { line: line.into(), spread: points.iter().map(|own| own.score).collect() },
        thins_at: None,
        prior: prior.flatten(),
        priors: priors.filter_map(|own| Some((own.against?, own.prior.unwrap_or(f64::NAN)))).collect(),
        ..points[0]
    }
}
