//! The first two stages of a pretrained ResNet (He et al. 2016), frozen. Later stages know more of what a thing is, and
//! less of where, which is what an arm needs.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, Tensor};
use candle_nn::{Module, VarBuilder};
use serde::{Deserialize, Serialize};
use zpolicy_files::picture::Shape;
use zpolicy_kernels::fused::{Activation, Window, max_pool};
use zpolicy_kernels::trace::Traced;
use zpolicy_kernels::{Convolution, State};

use super::encoder::relu;

pub const WEIGHTS_FILE: &str = "model.safetensors";
/// The channels of the stem and of each stage.
const CHANNELS: [usize; 3] = [64, 64, 128];
/// A cell of its maps is this many pixels a side.
const CELL: usize = 8;
/// ImageNet's, for red, green and blue from 0 to 1.
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];
const BATCH_NORM_EPSILON: f64 = 1e-5;
const MAX_BLOCKS: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BackboneDescription {
    /// The residual blocks of each stage.
    pub blocks: [usize; 2],
    /// Its maps are divided by this, which is their root mean square on the demonstrations.
    pub level: f32,
}

pub struct Backbone {
    stem: Convolution,
    blocks: Vec<Block>,
}

struct Block {
    layers: [Convolution; 2],
    downsample: Option<Convolution>,
}

/// Returns the shape of an image's maps.
pub fn maps_shape([height, width, _]: Shape) -> Shape {
    [height.div_ceil(CELL), width.div_ceil(CELL), CHANNELS[2]]
}

impl Backbone {
    /// Its layers have timm's and torchvision's names.
    pub fn new(blocks: [usize; 2], vb: VarBuilder) -> Result<Self> {
        ensure!(
            blocks.iter().all(|count| (1..=MAX_BLOCKS).contains(count)),
            "the backbone has {blocks:?} blocks"
        );
        let layer = |[inputs, outputs]: [usize; 2], [side, stride]: [usize; 2], activation, vb| {
            Convolution::new(inputs, outputs, Window { side, stride }, activation, vb)
        };
        let mut all = Vec::new();
        for stage in 1..=2 {
            for index in 0..blocks[stage - 1] {
                let vb = vb.pp(format!("layer{stage}")).pp(index);
                let outputs = CHANNELS[stage];
                let inputs = if index == 0 { CHANNELS[stage - 1] } else { outputs };
                let stride = outputs / inputs;
                let downsample =
                    || layer([inputs, outputs], [1, stride], Activation::None, vb.pp("downsample.0"));
                all.push(Block {
                    layers: [
                        layer([inputs, outputs], [3, stride], Activation::Relu, vb.pp("conv1"))?,
                        layer([outputs, outputs], [3, 1], Activation::None, vb.pp("conv2"))?,
                    ],
                    downsample: (stride > 1).then(downsample).transpose()?,
                });
            }
        }
        Ok(Self { stem: layer([3, CHANNELS[0]], [7, 2], Activation::Relu, vb.pp("conv1"))?, blocks: all })
    }

    /// Maps [images, height, width, 3], from −0.5 to 0.5, to their [maps](maps_shape).
    pub fn forward(&self, pixels: &Tensor) -> Result<Tensor> {
        let (_, _, width, _) = pixels.dims4()?;
        // A whole row at a time is far faster than a pixel at a time.
        let row = |values: [f32; 3]| Tensor::from_vec(values.repeat(width), (width, 3), pixels.device());
        let centred = pixels.minus(&row(MEAN.map(|mean| mean - 0.5))?)?.over(&row(DEVIATION)?)?;
        let mut maps = max_pool(&self.stem.forward(&centred)?.detach(), Window { side: 3, stride: 2 })?;
        for Block { layers: [first, second], downsample } in &self.blocks {
            let change = second.forward(&first.forward(&maps)?)?;
            let kept = downsample.as_ref().map_or(Ok(maps.clone()), |layer| layer.forward(&maps))?;
            maps = relu(&change.plus(&kept)?)?.detach();
        }
        Ok(maps)
    }
}

/// Reads the weights in a folder, each batch normalisation folded into its convolution. Returns the stages' blocks too.
pub fn read_backbone(folder: &Path) -> Result<([usize; 2], State)> {
    let path = folder.join(WEIGHTS_FILE);
    let read = || {
        let stored = candle_core::safetensors::load(&path, &Device::Cpu)?;
        let has = |name: String| stored.contains_key(&name);
        let blocks =
            [1, 2].map(|stage| (0..).take_while(|at| has(format!("layer{stage}.{at}.conv1.weight"))).count());
        ensure!(blocks[0] > 0 && !has("layer1.0.conv3.weight".into()), "it is another network");
        let mut weights = State::default();
        let is_used =
            |name: &&str| *name == "conv1" || name.starts_with("layer1.") || name.starts_with("layer2.");
        let layers = stored.iter().filter(|(_, weight)| weight.rank() == 4);
        for layer in layers.filter_map(|(name, _)| name.strip_suffix(".weight")).filter(is_used) {
            let norm = layer.replace("conv", "bn").replace("downsample.0", "downsample.1");
            let get = |layer: &str, part: &str| {
                let name = format!("{layer}.{part}");
                anyhow::Ok(
                    stored.get(&name).with_context(|| format!("it lacks {name}"))?.to_dtype(DType::F32)?,
                )
            };
            let gain =
                (get(&norm, "weight")? / (get(&norm, "running_var")? + BATCH_NORM_EPSILON)?.sqrt()?)?;
            let bias = (get(&norm, "bias")? - (get(&norm, "running_mean")? * &gain)?)?;
            let weight = get(layer, "weight")?.permute((0, 2, 3, 1))?.flatten_from(1)?;
            weights.put(&format!("{layer}.weight"), &weight.broadcast_mul(&gain.unsqueeze(1)?)?)?;
            weights.put(&format!("{layer}.bias"), &bias)?;
        }
        let (parameters, _) =
            zpolicy_kernels::Parameters::build(0, &Device::Cpu, |vb| Backbone::new(blocks, vb))?;
        parameters.load(&weights)?;
        anyhow::Ok((blocks, weights))
    };
    read().map_err(|error| {
        anyhow::anyhow!(
            "cannot use the backbone {}: {error:#}. Give a ResNet-18 or ResNet-34 with timm's or torchvision's names, as safetensors",
            path.display()
        )
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use zpolicy_kernels::{Parameters, to_host};

    use super::*;

    /// The numbers are from `scripts/reference/backbone_vectors.py`.
    #[test]
    fn stored_weights_give_torchvisions_maps() -> Result<()> {
        let waves = |name: &str, shape: &[usize]| {
            let wave = |step: usize| (name.len() as f64 + (step * step) as f64 * 0.37).sin() as f32;
            let values =
                Tensor::from_iter((0..shape.iter().product()).map(wave), &Device::Cpu)?.reshape(shape)?;
            match shape {
                [_, inputs, side, _] => values / ((inputs * side * side) as f64).sqrt(),
                _ if name.ends_with("weight") || name.ends_with("var") => values.affine(0.5, 1.0),
                _ => values * 0.3,
            }
        };
        let mut stored = HashMap::new();
        for (layer, norm, [outputs, inputs, side]) in [
            ("conv1", "bn1", [64, 3, 7]),
            ("layer1.0.conv1", "layer1.0.bn1", [64, 64, 3]),
            ("layer1.0.conv2", "layer1.0.bn2", [64, 64, 3]),
            ("layer2.0.conv1", "layer2.0.bn1", [128, 64, 3]),
            ("layer2.0.conv2", "layer2.0.bn2", [128, 128, 3]),
            ("layer2.0.downsample.0", "layer2.0.downsample.1", [128, 64, 1]),
        ] {
            let parts = ["weight", "bias", "running_mean", "running_var"]
                .map(|part| (format!("{norm}.{part}"), vec![outputs]));
            for (name, shape) in
                [(format!("{layer}.weight"), vec![outputs, inputs, side, side])].into_iter().chain(parts)
            {
                stored.insert(name.clone(), waves(&name, &shape)?);
            }
        }
        let folder = tempfile::tempdir()?;
        candle_core::safetensors::save(&stored, folder.path().join(WEIGHTS_FILE))?;
        let (blocks, weights) = read_backbone(folder.path())?;
        let (parameters, backbone) = Parameters::build(0, &Device::Cpu, |vb| Backbone::new(blocks, vb))?;
        parameters.load(&weights)?;
        let found = to_host(&backbone.forward(&waves("pixels", &[19, 26, 3])?.unsqueeze(0)?)?.mean(3)?)?;
        let wanted =
            [0.1356, 0.2525, 0.2301, 0.1722, 0.2446, 0.2837, 0.2753, 0.2299, 0.1878, 0.2683, 0.2801, 0.2227];
        assert!(
            found.len() == 12 && found.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 2e-4),
            "{found:?}"
        );
        Ok(())
    }
}
