//! Skills from a decoder that was trained in PyTorch.

mod layers;
#[cfg(test)]
mod tests;
mod weights;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use candle_core::Device;
use itertools::Itertools;
use zpolicy_kernels::{State, to_host};

use crate::demos::Column;
use crate::model::{Architecture, Imported, Nonlinearity};
use crate::{Description, Skills};
use layers::Layer;
use weights::Weights;

/// Where the decoder is in its file, and what its weights cannot tell.
#[derive(Clone, Default)]
pub struct Import {
    /// A dictionary inside the file, with dots between levels.
    pub key: Option<String>,
    /// How the names of the decoder's tensors begin.
    pub prefix: Option<String>,
    /// The layers in the order that they run. If empty, it is worked out.
    pub layers: Vec<String>,
    pub columns: Vec<Column>,
    pub rate_hz: f64,
    pub length: Option<usize>,
    pub nonlinearity: Option<Nonlinearity>,
    pub z_at_every_step: Option<bool>,
    /// Each is the name of a tensor, or numbers between commas: one, or one for each column.
    pub mean: Option<String>,
    pub scale: Option<String>,
}

impl Import {
    /// Reads the decoder as skills, and describes each layer, first to last.
    pub fn read(&self, path: &Path) -> Result<(Skills, Vec<String>)> {
        let read = || self.build(weights::read(path, self.key.as_deref())?);
        read().with_context(|| format!("cannot import {}", path.display()))
    }

    fn build(&self, mut weights: Weights) -> Result<(Skills, Vec<String>)> {
        let mean = self.normalisation("--mean", self.mean.as_deref().unwrap_or("0"), &mut weights)?;
        let scale = self.normalisation("--scale", self.scale.as_deref().unwrap_or("1"), &mut weights)?;
        ensure!(
            scale.iter().all(|scale| scale.is_normal()),
            "--scale holds a zero. Give each column's deviation"
        );
        let layers = layers::in_order(self.within_prefix(weights)?, &self.layers)?;
        let architecture = self.architecture(&layers)?;
        // These are the ranges of the `skills.*` settings, which a run fills in from the file.
        let Architecture { length, latent, width, layers: depth, .. } = architecture;
        for (what, size, most) in [
            ("poses", length, 1000),
            ("latents", latent, 1024),
            ("units", width, 2048),
            ("layers", depth, 16),
        ] {
            ensure!(
                (1..=most).contains(&size),
                "the decoder has {size} {what}, and skills may have 1 to {most}"
            );
        }

        let description = Description::unnormalised(architecture, self.columns.clone(), self.rate_hz);
        let skills = Skills::new(Description { mean, scale, ..description }, 0, &Device::Cpu)?;
        let mut state = State::default();
        for (index, layer) in layers.iter().enumerate() {
            let place = match layer.depth {
                Some(_) => "decoder.lstm".to_owned(),
                None if index + 1 == layers.len() => "decoder.output".to_owned(),
                None => format!("decoder.trunk.{index}"),
            };
            state.nest(&place, layer.weights.clone());
        }
        skills.parameters.load(&state)?;
        Ok((skills, layers.iter().map(Layer::to_string).collect()))
    }

    /// A tensor that is used leaves `weights`.
    fn normalisation(&self, flag: &str, text: &str, weights: &mut Weights) -> Result<Vec<f32>> {
        let values = match weights.remove(text) {
            Some(tensor) => to_host(&layers::finite(text, &tensor)?)?,
            None => text
                .split(',')
                .map(|word| word.trim().parse().ok().filter(|x: &f32| x.is_finite()))
                .collect::<Option<_>>()
                .with_context(|| format!("{flag} {text} is neither numbers nor the full name of a tensor"))?,
        };
        let count = values.len();
        let columns = self.columns.len();
        ensure!(
            count == 1 || count == columns,
            "{flag} has {count} numbers. Give 1, or {columns}: one for each column"
        );
        Ok(values.repeat(columns / count))
    }

    fn within_prefix(&self, weights: Weights) -> Result<Weights> {
        ensure!(!weights.is_empty(), "it holds no weights. Save the decoder's state_dict()");
        let Some(prefix) = &self.prefix else { return Ok(weights) };
        let modules = weights.keys().map(|name| name.rsplit_once('.').map_or(&**name, |parts| parts.0));
        let part = State(weights.clone()).part(prefix.trim_end_matches('.')).0;
        ensure!(
            !part.is_empty(),
            "no tensor lies under --prefix {prefix}. It has {}",
            modules.sorted().dedup().join(", ")
        );
        Ok(part)
    }

    fn architecture(&self, layers: &[Layer]) -> Result<Architecture> {
        let columns = self.columns.len();
        let latent = layers[0].inputs;
        match layers {
            [Layer { depth: Some(depth), outputs: width, .. }, Layer { depth: None, outputs, .. }] => {
                ensure!(
                    *outputs == columns,
                    "the decoder writes {outputs} columns, and --columns names {columns}"
                );
                ensure!(
                    self.nonlinearity.is_none(),
                    "an LSTM decoder has no activation. Leave --activation out"
                );
                let (Some(length), Some(z_at_every_step)) = (self.length, self.z_at_every_step) else {
                    bail!(
                        "an LSTM's weights do not tell how it is run. Give --length POSES, and --feed-z first \
                         (zeros after, as published) or --feed-z every"
                    );
                };
                let imported = Some(Imported::Lstm { z_at_every_step });
                Ok(Architecture { imported, ..Architecture::new("lstm", length, latent, *width, *depth) })
            }
            [trunk @ .., Layer { outputs, .. }] if layers.iter().all(|layer| layer.depth.is_none()) => {
                let length = self.length.unwrap_or(outputs / columns.max(1));
                ensure!(
                    length.checked_mul(columns) == Some(*outputs),
                    "the decoder writes {outputs} numbers, which are not {length} poses of {columns} columns. \
                     Check --columns and --length"
                );
                ensure!(self.z_at_every_step.is_none(), "an MLP reads z once. Leave --feed-z out");
                let nonlinearity =
                    self.nonlinearity.or(trunk.is_empty().then_some(Nonlinearity::Tanh)).context(
                        "an MLP's weights do not tell what lies between its layers. Give --activation",
                    )?;
                let hidden = trunk.iter().map(|layer| layer.outputs).collect_vec();
                let width = hidden.iter().copied().max().unwrap_or(latent);
                let plain = Architecture::new("mlp", length, latent, width, hidden.len().max(1));
                Ok(Architecture { imported: Some(Imported::Mlp { hidden, nonlinearity }), ..plain })
            }
            _ => bail!(
                "an LSTM decoder is one LSTM and then one linear layer, but this is {}. Choose the two with --layers",
                layers::list(layers)
            ),
        }
    }
}
