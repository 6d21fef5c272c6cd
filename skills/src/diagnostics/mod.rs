//! What a set of skills does, as numbers that are ready to draw.

mod latents;
mod rebuilt;

use anyhow::{Result, ensure};

pub use latents::{Latents, SWEEP};
pub use rebuilt::Rebuilt;

use crate::Skills;
use crate::demos::{Demonstrations, Role};
use crate::measures::{moving_columns, range, root_mean_square};

pub struct SkillDiagnostics {
    /// Reconstructions in order of increasing error. Empty without an encoder or without data.
    pub rebuilt: Vec<Rebuilt>,
    /// The columns that errors are taken over, from the one that moves most.
    pub moving: Vec<usize>,
    pub latents: Latents,
}

impl SkillDiagnostics {
    /// Diagnoses the skills on `sources`, at the skills' rate, or else on the stretches in the skill file.
    pub fn new(skills: &Skills, sources: &[Demonstrations], seed: u64) -> Result<Self> {
        let architecture = &skills.description.architecture;
        let columns = &skills.description.columns;
        ensure!(!architecture.is_flat(), "flat control has no skills to show. Give pretrained skills");
        ensure!(
            sources.is_empty() || architecture.imported.is_none(),
            "an imported decoder has no encoder, so it cannot reconstruct demonstrations. Leave them out"
        );
        let stretches =
            if sources.is_empty() { skills.held_out() } else { rebuilt::stretches(skills, sources)? };
        let mut rebuilt =
            stretches.into_iter().map(|poses| Rebuilt::new(skills, poses)).collect::<Result<Vec<_>>>()?;
        let latents = Latents::new(skills, &rebuilt, seed)?;

        let paths: Vec<_> = match rebuilt.is_empty() {
            true => latents.draws.iter().map(|draw| &draw[..]).collect(),
            false => rebuilt.iter().map(|stretch| &stretch.truth.poses[..]).collect(),
        };
        let ranges = |column: usize| paths.iter().map(move |path| range(path, columns.len(), column));
        let mut moving = moving_columns(columns, |column, least| ranges(column).any(|range| range > least));
        if moving.is_empty() {
            moving.extend(0..columns.len());
        }
        // A quaternion would outrun any position.
        let is_turn =
            |column: usize| columns[column].role == Role::Hand && columns[column].name.contains(".q");
        let travel = |column: usize| ranges(column).sum::<f32>();
        moving.sort_by(|&a, &b| is_turn(a).cmp(&is_turn(b)).then(travel(b).total_cmp(&travel(a))));
        let error = |stretch: &Rebuilt| root_mean_square(stretch.errors(&moving).map(|(_, error)| error));
        rebuilt.sort_by(|a, b| error(a).total_cmp(&error(b)));
        Ok(Self { rebuilt, moving, latents })
    }

    /// The root mean square over the moving columns, at the steps of each skill that `counts`.
    pub fn error(&self, stretches: &[Rebuilt], counts: impl Fn(usize) -> bool) -> f64 {
        let errors = stretches.iter().flat_map(|stretch| stretch.errors(&self.moving));
        root_mean_square(errors.filter(|(step, _)| counts(*step)).map(|(_, error)| error))
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{Device, Tensor};
    use zpolicy_kernels::State;

    use super::*;
    use crate::Description;
    use crate::demos::Column;
    use crate::model::{Architecture, Imported, Nonlinearity};

    #[test]
    fn latents_are_ranked_by_what_they_move_and_swept_where_they_move_it() {
        // One pose of two joints: (0.5 z₀, 3 z₂). Nothing reads z₁.
        let imported = Some(Imported::Mlp { hidden: Vec::new(), nonlinearity: Nonlinearity::Tanh });
        let architecture = Architecture { imported, ..Architecture::new("mlp", 1, 3, 1, 1) };
        let columns = ["a", "b"].map(|name| Column { name: name.into(), role: Role::Joint }).into();
        let skills =
            Skills::new(Description::unnormalised(architecture, columns, 10.0), 0, &Device::Cpu).unwrap();
        let mut weights = State::default();
        let weight = Tensor::new(&[[0.5f32, 0.0, 0.0], [0.0, 0.0, 3.0]], &Device::Cpu).unwrap();
        weights.put("decoder.output.weight", &weight).unwrap();
        weights.put("decoder.output.bias", &Tensor::new(&[0f32; 2], &Device::Cpu).unwrap()).unwrap();
        skills.parameters.load(&weights).unwrap();

        let sweeps = SkillDiagnostics::new(&skills, &[], 0).unwrap().latents.sweeps;
        assert_eq!(Vec::from_iter(sweeps.iter().map(|sweep| sweep.latent)), [2, 0, 1]);
        assert_eq!((sweeps[0].column, sweeps[1].column), (1, 0));
        assert_eq!(sweeps[0].paths.concat(), [-6.0, -3.0, 0.0, 3.0, 6.0]);
        assert!(
            (sweeps[0].effect - 3.0 / 2f64.sqrt()).abs() < 1e-6 && sweeps[1].is_used && !sweeps[2].is_used
        );
    }
}
