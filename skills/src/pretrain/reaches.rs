//! Finds what each column's poses are best measured from, and how far they reach from there.

use itertools::Itertools;

use super::corpus::Corpus;
use super::observations::SAMPLE_ROWS;
use crate::demos::Role;
use crate::measures::evenly;
use crate::pretrained::{Description, Reach};

/// An action is a target for an observed column that lies within this share of its own deviation.
const NEAR: f32 = 0.5;
/// A column that hardly moves in one skill still reaches this share of its deviation.
const MIN_SHARE: f32 = 0.05;

/// A joint or a hand moves from where it is, and so does whatever an action is the target of. Any other column, such
/// as a speed or a gripper, has no anchor.
pub fn measure(corpus: &Corpus, description: &Description) -> Vec<Reach> {
    let width = description.columns.len();
    let stride = description.architecture.stride();
    let sample = |start: usize| {
        let mean = |column| (start..start + stride).map(|row| corpus.poses.row(row)[column]).sum::<f32>();
        let means = (0..width).map(|column| mean(column) / stride as f32).collect_vec();
        let context = description.denormalised(&corpus.poses.before(start), description.context());
        (description.denormalised(&means, width), context)
    };
    let samples = evenly(corpus.starts.iter().copied(), SAMPLE_ROWS).into_iter().map(sample).collect_vec();
    let reach = |column: usize| {
        let scale = description.scale[column];
        let from = |anchor: usize| {
            let squares = samples.iter().map(|(means, context)| (means[column] - context[anchor]).powi(2));
            let distance = (squares.sum::<f32>() / samples.len() as f32).sqrt();
            Reach { anchor: Some(anchor), distance: distance.max(MIN_SHARE * scale) }
        };
        let observed = width..width + description.architecture.observations.len();
        let anchored = match description.columns[column].role {
            Role::Joint | Role::Hand => Some(from(column)),
            Role::Action => observed
                .map(from)
                .filter(|reach| reach.distance < NEAR * scale)
                .min_by(|a, b| a.distance.total_cmp(&b.distance)),
            _ => None,
        };
        anchored.unwrap_or(Reach { anchor: None, distance: scale })
    };
    (0..width).map(reach).collect()
}

#[cfg(test)]
mod tests {
    use candle_core::Device;
    use ndarray::Array2;

    use super::super::{Pretraining, pretrain};
    use crate::SkillsConfig;
    use crate::demos::{Column, Demonstration, Demonstrations, Role};

    #[test]
    fn a_target_is_measured_from_what_follows_it_and_a_speed_from_its_mean() {
        let value = |(row, column): (usize, usize)| match (0.05 * row as f32, column) {
            (phase, 0) => 100.0 * (phase + 0.1).sin(),
            (phase, 1) => phase.cos(),
            (phase, 2) => 7.0 * (3.0 * phase).sin(),
            (phase, _) => 100.0 * phase.sin(),
        };
        let roles = [
            ("target", Role::Action),
            ("speed", Role::Action),
            ("other", Role::Observation),
            ("place", Role::Observation),
        ];
        let episode = Demonstration {
            times: vec![0.0; 500],
            values: Array2::from_shape_fn((500, 4), value),
            ..Default::default()
        };
        let columns = roles.map(|(name, role)| Column::new(name, role)).into();
        let sources = &[Demonstrations { columns, episodes: vec![episode], ..Default::default() }];
        let config =
            &SkillsConfig { decoder: "flow".into(), length: None, steps: Some(0), ..Default::default() };
        let job =
            Pretraining { sources, rate_hz: 10.0, typical_steps: 120, config, seed: 0, device: &Device::Cpu };
        let description = pretrain(&job, &mut ()).unwrap().0.description;
        assert_eq!(description.architecture.length, 10);
        let [target, speed] = [0, 1].map(|column| description.reach(column));
        assert_eq!([target.anchor, speed.anchor], [Some(3), None]);
        // Five steps lead the place by 0.2 rad on average, which is 20 / √2.
        assert!(
            (target.distance - 14.1).abs() < 1.0 && (speed.distance - 0.71).abs() < 0.05,
            "{target:?} {speed:?}"
        );
    }
}
