//! Which layers a set of weights holds, and the order in which they run.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use candle_core::{DType, Tensor};
use itertools::Itertools;
use zpolicy_kernels::{State, to_host};

use super::weights::Weights;

/// Every order of the differently named runs of layers is tried, up to this many runs.
const MAX_RUNS: usize = 8;
const CHOOSE: &str = "Choose the decoder with --prefix, or list its layers in order with --layers";

#[derive(Clone, Default)]
pub struct Layer {
    pub name: String,
    pub inputs: usize,
    pub outputs: usize,
    /// An LSTM's number of layers, or `None` for a linear layer.
    pub depth: Option<usize>,
    /// The weights under PyTorch's names, with zeros for a missing bias.
    pub weights: State,
}

impl std::fmt::Display for Layer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let kind = self.depth.map_or("linear".to_owned(), |depth| format!("{depth}-layer LSTM"));
        write!(formatter, "{} ({kind}, {} to {})", self.name, self.inputs, self.outputs)
    }
}

pub fn list(layers: &[Layer]) -> String {
    layers.iter().join(", ")
}

/// The layers named in `order`, or without it all of them, first to last.
pub fn in_order(weights: Weights, order: &[String]) -> Result<Vec<Layer>> {
    let mut modules: BTreeMap<String, Weights> = BTreeMap::new();
    for (name, tensor) in weights {
        let (module, part) = name.rsplit_once('.').unwrap_or(("", &name));
        modules.entry(module.to_owned()).or_default().insert(part.to_owned(), tensor);
    }
    if order.is_empty() {
        let is_encoder = |name: &&String| name.to_lowercase().contains("encoder");
        if let Some(name) =
            modules.keys().find(is_encoder).filter(|_| !modules.keys().all(|name| is_encoder(&name)))
        {
            bail!("{name} belongs to an encoder. {CHOOSE}");
        }
        return arrange(modules.iter().map(|(name, parts)| layer(name, parts)).try_collect()?);
    }
    let named = |name: &String| {
        let known = || modules.keys().join(", ");
        layer(name, modules.get(name).with_context(|| format!("it has no layer {name}. It has {}", known()))?)
    };
    let layers: Vec<_> = order.iter().map(named).try_collect()?;
    ensure!(is_chain(&layers), "the sizes do not follow on: {}. Check --layers", list(&layers));
    Ok(layers)
}

fn is_chain<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> bool {
    layers.into_iter().tuple_windows().all(|(first, next)| first.outputs == next.inputs)
}

/// Layers whose names differ only in their numbers form a run, in the order of those numbers. The
/// sizes must then allow just one order of the runs.
fn arrange(mut layers: Vec<Layer>) -> Result<Vec<Layer>> {
    let numbers = |name: &str| -> Vec<u64> {
        name.split(|letter: char| !letter.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
    };
    let stem = |name: &str| name.replace(|letter: char| letter.is_ascii_digit() || letter == '.', "");
    layers.sort_by_key(|layer| (stem(&layer.name), numbers(&layer.name)));
    let runs = layers.chunk_by(|a, b| stem(&a.name) == stem(&b.name)).collect_vec();
    let fits = |order: &Vec<&[Layer]>| {
        // An LSTM decoder begins with its LSTM.
        order.iter().skip(1).all(|run| run[0].depth.is_none()) && is_chain(order.iter().copied().flatten())
    };
    let orders = runs.iter().copied().permutations(runs.len()).take_while(|_| runs.len() <= MAX_RUNS);
    match orders.filter(fits).at_most_one() {
        Ok(Some(order)) => Ok(order.concat()),
        Ok(None) => bail!("these layers do not form one decoder: {}. {CHOOSE}", list(&layers)),
        Err(_) => bail!("these layers fit in more than one order: {}. {CHOOSE}", list(&layers)),
    }
}

fn layer(name: &str, parts: &Weights) -> Result<Layer> {
    let has = |text: &str| parts.keys().any(|part| part.contains(text));
    let gates = parts.iter().find(|(part, _)| part.starts_with("weight_hh")).and_then(|(_, weight)| {
        let (rows, width) = weight.dims2().ok()?;
        rows.checked_div(width)
    });
    let unsupported = match (gates, parts.get("weight").map(Tensor::rank)) {
        _ if has("weight_hr") => "an LSTM with a projection",
        (Some(3), _) => "a GRU",
        (Some(1), _) => "a plain RNN",
        _ if has("_reverse") => "a bidirectional LSTM",
        _ if has("running_mean") => "a batch norm layer",
        (_, Some(1)) => "a norm layer or a PReLU",
        (_, Some(3..)) => "a convolution",
        _ => return Parts { module: name, parts: parts.clone() }.layer(gates.is_some()),
    };
    let name = if name.is_empty() { "it" } else { name };
    bail!(
        "{name} is {unsupported}. Only linear layers, or a one-way LSTM and a linear layer, can be imported. \
         If the decoder lies elsewhere in the file, choose it with --prefix"
    )
}

/// The tensors of one module, each of which must be used.
struct Parts<'a> {
    module: &'a str,
    /// These are yet to be taken.
    parts: Weights,
}

impl Parts<'_> {
    fn layer(mut self, is_lstm: bool) -> Result<Layer> {
        let mut layer = Layer { name: self.module.to_owned(), ..Layer::default() };
        if is_lstm {
            // An LSTMCell has one layer, whose names carry no number.
            let is_cell = self.parts.contains_key("weight_hh");
            let stored =
                |part: &str, index: usize| if is_cell { part.to_owned() } else { format!("{part}_l{index}") };
            let depth = self.parts.keys().filter(|part| part.starts_with("weight_hh")).count();
            layer.depth = Some(depth);
            layer.inputs = self.size(&stored("weight_ih", 0))?.1;
            let width = self.size(&stored("weight_hh", 0))?.1;
            layer.outputs = width;
            for index in 0..depth {
                let shapes: [(_, &[usize]); 4] = [
                    ("weight_ih", &[4 * width, if index == 0 { layer.inputs } else { width }]),
                    ("weight_hh", &[4 * width, width]),
                    ("bias_ih", &[4 * width]),
                    ("bias_hh", &[4 * width]),
                ];
                for (part, shape) in shapes {
                    layer
                        .weights
                        .put(&format!("{part}_l{index}"), &self.take(&stored(part, index), shape)?)?;
                }
            }
        } else if self.parts.contains_key("weight") {
            (layer.outputs, layer.inputs) = self.size("weight")?;
            layer.weights.put("weight", &self.take("weight", &[layer.outputs, layer.inputs])?)?;
            layer.weights.put("bias", &self.take("bias", &[layer.outputs])?)?;
        }
        if let Some(part) = self.parts.keys().next() {
            bail!(
                "{} is no part of a linear layer or an LSTM. If it is a normalisation, name it with --mean or --scale. {CHOOSE}",
                self.full_name(part)
            );
        }
        Ok(layer)
    }

    fn full_name(&self, part: &str) -> String {
        format!("{}.{part}", self.module).trim_start_matches('.').to_owned()
    }

    fn size(&self, part: &str) -> Result<(usize, usize)> {
        self.parts
            .get(part)
            .and_then(|weight| weight.dims2().ok())
            .filter(|size| size.0 * size.1 > 0)
            .with_context(|| {
                format!("{} is missing, or is no matrix. Save the whole decoder", self.full_name(part))
            })
    }

    fn take(&mut self, part: &str, shape: &[usize]) -> Result<Tensor> {
        let name = self.full_name(part);
        let Some(tensor) = self.parts.remove(part) else {
            ensure!(part.starts_with("bias"), "{name} is missing. Save the whole decoder");
            return Ok(Tensor::zeros(shape, DType::F32, &candle_core::Device::Cpu)?);
        };
        ensure!(
            tensor.dims() == shape,
            "{name} is {:?}, and its layer needs {shape:?}. {CHOOSE}",
            tensor.dims()
        );
        finite(&name, &tensor)
    }
}

/// Converts a tensor to `f32`, and fails unless it is finite.
pub fn finite(name: &str, tensor: &Tensor) -> Result<Tensor> {
    ensure!(
        matches!(tensor.dtype(), DType::F16 | DType::BF16 | DType::F32 | DType::F64),
        "{name} holds {}, as a quantised model does. Save the decoder in floating point",
        tensor.dtype().as_str()
    );
    let tensor = tensor.to_dtype(DType::F32)?;
    if let Some(value) = to_host(&tensor)?.into_iter().find(|value| !value.is_finite()) {
        bail!("{name} holds {value}, so its training diverged. Import an earlier checkpoint");
    }
    Ok(tensor)
}
