//! Pretrains an estimator on frames, which it reads from disk a batch at a time.

use anyhow::{Context, Result};
use candle_core::{Device, Tensor};
use candle_nn::{Module, VarBuilder};
use ndarray::{Array1, Array2, Axis};
use zpolicy_files::picture::{Crop, Shape, adapt};
use zpolicy_kernels::fused::{Activation, mean_squared_error};
use zpolicy_kernels::{Linear, Mlp, Parameters, Stream, sha256_of_parts, to_host};

use super::{Stage, Supervisor, descend};
use crate::SkillsConfig;
use crate::demos::Frame;
use crate::measures::evenly;
use crate::vision::{Augmentation, EncoderForm, Estimator, EstimatorDescription, Layers};

const BATCH: usize = 64;
const BACKBONE_BATCH: usize = 32;
/// Over a backbone, what is known without a camera gets noise of this many deviations. Otherwise the arm's own path
/// foretells the demonstrations, and no point need find an object.
const KNOWN_NOISE: f64 = 0.4;
/// This brings a keypoint's deviation to about 1.
const POINT_GAIN: f64 = 3.0;
const LEARNING_RATE: f64 = 2e-3;
/// A column that varies less than this is not scaled up further, so that its noise does not fill the loss.
const MIN_SCALE: f32 = 0.02;
/// The heads that read the features have two layers of this width.
const HEAD_WIDTH: usize = 256;
/// Images are rebuilt at this many pixels a side.
const REBUILT_SIDE: usize = 24;
/// Errors, and the mean image, are measured on about this many frames.
const SAMPLE: usize = 1024;

/// Holds what an estimator learns from.
pub struct Frames {
    pub images: Vec<(String, Shape)>,
    pub frames: Vec<Frame>,
    pub targets: Targets,
    /// This many of the last frames are only measured on.
    pub held_out: usize,
}

/// Each array has a row for each frame.
pub enum Targets {
    /// Its outputs are these columns themselves.
    State { columns: Vec<String>, values: Array2<f32> },
    /// Its outputs are features of its own, from which heads predict the `actions`, if there are any, and rebuild the
    /// images. The actions' head is also told what is `known` without a camera.
    Features { known: Array2<f32>, actions: Option<Array2<f32>>, rebuilds: bool },
}

struct Standardised {
    values: Array2<f32>,
    mean: Array1<f32>,
    scale: Array1<f32>,
}

impl Standardised {
    fn new(values: &Array2<f32>) -> Self {
        let mean = values.mean_axis(Axis(0)).unwrap_or_default();
        let scale = values.std_axis(Axis(0), 0.0).mapv(|scale| scale.max(MIN_SCALE));
        Self { values: (values - &mean) / &scale, mean, scale }
    }

    fn rows(&self, rows: &[usize], device: &Device) -> Result<Tensor> {
        Ok(Tensor::from_iter(rows.iter().flat_map(|&row| self.values.row(row)).copied(), device)?
            .reshape((rows.len(), self.values.ncols()))?)
    }
}

/// Each is one term of the loss.
enum Term {
    State(Standardised),
    Actions {
        head: Mlp,
        known: Standardised,
        actions: Standardised,
    },
    /// The target is each small image less the `mean` one, over `deviation`.
    Pixels {
        head: Mlp,
        mean: Array1<f32>,
        deviation: f32,
    },
}

impl Frames {
    fn read(&self, rows: &[usize]) -> Result<Vec<Vec<u8>>> {
        rows.iter().map(|&row| self.frames[row].read()).collect()
    }

    /// Returns [frames, the pixels of all the small images].
    fn shrunk(&self, frames: &[Vec<u8>]) -> Result<Array2<f32>> {
        let mut values = Vec::new();
        for mut frame in frames.iter().map(Vec::as_slice) {
            for (_, shape) in &self.images {
                let image = frame.split_off(..shape.iter().product()).context("a frame is cut short")?;
                let small = adapt(image, shape, Crop::WHOLE, [REBUILT_SIDE, REBUILT_SIDE, shape[2]])?;
                values.extend(small.into_iter().map(f32::from));
            }
        }
        Ok(Array2::from_shape_vec((frames.len(), values.len() / frames.len()), values)?)
    }

    fn terms(&self, features: usize, vb: VarBuilder) -> Result<Vec<Term>> {
        let head = |name: &str, inputs: usize, outputs: usize| {
            let layers = Mlp::new(inputs, &[HEAD_WIDTH; 2], Activation::LayerNormRelu, vb.pp(name))?;
            anyhow::Ok(layers.then(Linear::new(HEAD_WIDTH, outputs, vb.pp(name).pp("output"))?))
        };
        let (known, actions, rebuilds) = match &self.targets {
            Targets::State { values, .. } => return Ok(vec![Term::State(Standardised::new(values))]),
            Targets::Features { known, actions, rebuilds } => (known, actions, *rebuilds),
        };
        let mut terms = Vec::new();
        if let Some(actions) = actions {
            terms.push(Term::Actions {
                head: head("actions", features + known.ncols(), actions.ncols())?,
                known: Standardised::new(known),
                actions: Standardised::new(actions),
            });
        }
        if rebuilds {
            let sample = self.shrunk(&self.read(&evenly(0..self.frames.len() - self.held_out, SAMPLE))?)?;
            let mean = sample.mean_axis(Axis(0)).unwrap_or_default();
            let deviation = (sample - &mean).std(0.0).max(1.0);
            terms.push(Term::Pixels { head: head("pixels", features, mean.len())?, mean, deviation });
        }
        Ok(terms)
    }

    /// Returns each term's prediction and its target.
    fn predict(
        &self,
        (network, terms): &(Layers, Vec<Term>),
        rows: &[usize],
        mut augmentation: Option<(Augmentation, &mut Stream)>,
    ) -> Result<Vec<[Tensor; 2]>> {
        let frames = self.read(rows)?;
        let mut outputs = network
            .forward(&frames, augmentation.as_mut().map(|(chosen, stream)| (*chosen, &mut **stream)))?;
        let mut noise = None;
        if let Layers::OnBackbone(_) = network {
            outputs = (outputs * POINT_GAIN)?;
            noise = augmentation.map(|(_, stream)| stream);
        }
        let device = outputs.device();
        let pair = |term: &Term| {
            Ok(match term {
                Term::State(state) => [outputs.clone(), state.rows(rows, device)?],
                Term::Actions { head, known, actions } => {
                    let mut given =
                        (known.values.ncols() > 0).then(|| known.rows(rows, device)).transpose()?;
                    if let Some((given, stream)) = given.as_mut().zip(noise.as_mut()) {
                        *given = (&*given + (stream.noise(given.shape(), device)? * KNOWN_NOISE)?)?;
                    }
                    let inputs = Tensor::cat(&Vec::from_iter([&outputs].into_iter().chain(&given)), 1)?;
                    [head.forward(&inputs)?, actions.rows(rows, device)?]
                }
                Term::Pixels { head, mean, deviation } => {
                    let wanted = Tensor::from_iter((self.shrunk(&frames)? - mean) / *deviation, device)?;
                    [head.forward(&outputs)?, wanted.reshape((rows.len(), ()))?]
                }
            })
        };
        terms.iter().map(pair).collect()
    }

    /// A state's error is in its own units, and any other in its target's deviations.
    fn errors(&self, model: &(Layers, Vec<Term>), columns: &[String]) -> Result<Vec<(String, f32)>> {
        let rows = evenly(self.frames.len() - self.held_out..self.frames.len(), SAMPLE);
        let mut squares = vec![Vec::new(); model.1.len()];
        let mut errors = Vec::new();
        for batch in rows.chunks(BATCH) {
            for (all, [found, wanted]) in squares.iter_mut().zip(self.predict(model, batch, None)?) {
                all.push((found.detach() - wanted)?.sqr()?);
            }
        }
        for (term, squares) in model.1.iter().zip(squares).filter(|_| !rows.is_empty()) {
            let means = Array1::from(to_host(&Tensor::cat(&squares, 0)?.mean(0)?)?);
            let whole = |name: &str| (name.to_owned(), means.mean().unwrap_or_default().sqrt());
            match term {
                Term::State(state) => errors.extend(columns.iter().cloned().zip(means.sqrt() * &state.scale)),
                Term::Actions { .. } => errors.push(whole("actions")),
                Term::Pixels { .. } => errors.push(whole("pixels")),
            }
        }
        Ok(errors)
    }
}

impl Estimator {
    pub fn train(
        frames: &Frames,
        form: EncoderForm,
        config: &SkillsConfig,
        seed: u64,
        device: &Device,
        supervisor: &mut dyn Supervisor,
    ) -> Result<Self> {
        let columns = match &frames.targets {
            Targets::State { columns, .. } => columns.clone(),
            Targets::Features { .. } => {
                (0..config.encoder_features).map(|index| format!("feature{index}")).collect()
            }
        };
        let mut estimator =
            Self::new(&EstimatorDescription::untrained(form, &frames.images, columns), seed, device)?;
        estimator.learn(frames, config, seed, supervisor)?;
        Ok(estimator)
    }

    /// Trains all but its backbone.
    pub(super) fn learn(
        &mut self,
        frames: &Frames,
        config: &SkillsConfig,
        seed: u64,
        supervisor: &mut dyn Supervisor,
    ) -> Result<()> {
        let description = &mut self.description;
        let (parameters, model) = Parameters::build(seed, self.parameters.device(), |vb| {
            Ok((Layers::new(description, &vb)?, frames.terms(description.columns.len(), vb.pp("heads"))?))
        })?;

        let mut stream = Stream::new(seed, "estimator", 0);
        let training = frames.frames.len() - frames.held_out;
        let stage = Stage {
            name: "learning to see",
            data: sha256_of_parts(frames.read(&evenly(0..frames.frames.len(), SAMPLE))?),
            steps: config.encoder_steps,
            learning_rate: LEARNING_RATE,
        };
        let has_backbone = description.backbone.is_some();
        // An absolute error lets the slow, exact moves count beside the large ones.
        let error = |[found, wanted]: &[Tensor; 2]| match has_backbone {
            true => (found - wanted)?.abs()?.mean_all(),
            false => mean_squared_error(found, wanted),
        };
        descend(&stage, &parameters, &mut stream, supervisor, |_, stream| {
            let batch = if has_backbone { BACKBONE_BATCH } else { BATCH };
            let rows = Vec::from_iter((0..batch).map(|_| stream.below(training)));
            let pairs = frames.predict(&model, &rows, Some((config.augmentation, stream)))?;
            Ok(Tensor::stack(&pairs.iter().map(error).collect::<Result<Vec<_>, _>>()?, 0)?.sum_all()?)
        })?;

        description.errors = frames.errors(&model, &description.columns)?;
        if let [Term::State(state)] = &model.1[..] {
            description.mean = state.mean.to_vec();
            description.scale = state.scale.to_vec();
        }
        let mut weights = self.parameters.save()?;
        weights.0.extend(parameters.save()?.0.into_iter().filter(|(name, _)| !name.starts_with("heads.")));
        self.parameters.load(&weights)
    }
}

impl EstimatorDescription {
    pub(super) fn untrained(form: EncoderForm, images: &[(String, Shape)], columns: Vec<String>) -> Self {
        Self {
            form,
            images: images.to_vec(),
            mean: vec![0.0; columns.len()],
            scale: vec![1.0; columns.len()],
            columns,
            errors: Vec::new(),
            backbone: None,
        }
    }
}
