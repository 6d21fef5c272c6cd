//! A network on a GPU, whose blocks of threads each take a few rows through every layer. The forward pass is one launch.
//! The backward pass is one for the rows, and one for the weights' gradients. `cuda/network.cu` has the kernels.
#![allow(unsafe_code)]

use candle_core::{DType, Result, Tensor, bail};

use super::tree::{Network, Node};
use crate::fused::{Activation, LAYER_NORM_EPSILON};
use crate::gpu::{BLOCK_THREADS, Grid, address, launch};
use crate::launch::claim;

const MAX_LAYERS: usize = 12;
const ROWS: usize = 4;
const TILE_COLUMNS: usize = BLOCK_THREADS / ROWS;
/// Every block reads all the weights, so cuBLAS is the faster past either of these.
const MAX_WEIGHTS: usize = 1 << 20;
const MAX_MULTIPLICATIONS: usize = 1 << 28;

/// Each address is that of a matrix with a row for each of the batch's, but for the weight [outputs, inputs] and the bias.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Layer {
    weight: u64,
    bias: u64,
    input: u64,
    /// Only a normalised layer keeps its sums. Another has its values here too.
    sums: u64,
    values: u64,
    /// It is zero if nobody wants it.
    d_input: u64,
    d_values: u64,
    d_sums: u64,
    inputs: u32,
    outputs: u32,
    activation: u16,
    adds_to_d_input: u16,
    /// The layer whose sums a residual one adds to its own, or −1.
    skipped: i32,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Pass {
    layers: [Layer; MAX_LAYERS],
    count: u32,
    rows: u32,
    epsilon: f32,
    unused: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Product {
    left: u64,
    right: u64,
    out: u64,
    rows: u32,
    columns: u32,
    terms: u32,
    row_stride: u32,
    term_stride: u32,
    adds: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Products {
    products: [Product; 2 * MAX_LAYERS],
    ends: [u32; 2 * MAX_LAYERS],
}

pub fn suits(network: &Network, rows: usize) -> bool {
    let weights = network.layers.iter().map(|(layer, _)| layer.weight.elem_count()).sum::<usize>();
    network.layers.len() <= MAX_LAYERS && weights <= MAX_WEIGHTS && rows * weights <= MAX_MULTIPLICATIONS
}

/// Deals out the places of a pass's matrices.
struct Matrices {
    /// It has room for two of each layer's outputs.
    scratch: Tensor,
    next: u64,
    rows: usize,
    /// By node, for those that are the network's outputs.
    of_leaves: Vec<(usize, u64)>,
}

impl Matrices {
    fn new(network: &Network, leaves: &[Tensor]) -> Result<Self> {
        let device = leaves[0].device();
        let rows = leaves[0].dim(0)?;
        let width = network.layers.iter().map(|(layer, _)| 2 * layer.outputs()).sum::<usize>();
        // SAFETY: the kernels write each number before they read it.
        let scratch = unsafe { Tensor::empty(rows * width, DType::F32, device) }?;
        let of_leaf = |((node, _), leaf)| Ok((node, address(leaf, device)?));
        let of_leaves = network.leaves().zip(leaves).map(of_leaf).collect::<Result<_>>()?;
        Ok(Self { next: address(&scratch, device)?, scratch, rows, of_leaves })
    }

    fn take(&mut self, width: u32) -> u64 {
        let own = self.next;
        self.next += (self.rows * width as usize * size_of::<f32>()) as u64;
        own
    }

    fn of_node(&mut self, node: usize, width: u32) -> u64 {
        let leaf = self.of_leaves.iter().copied().find(|(own, _)| *own == node);
        leaf.map_or_else(|| self.take(width), |(_, address)| address)
    }
}

pub fn run(network: Network, input: &Tensor) -> Result<Vec<Tensor>> {
    let device = input.device();
    let rows = input.dim(0)?;
    let x = input.detach().contiguous()?;
    // SAFETY: the kernel writes all of it.
    let output = |(_, width)| unsafe { Tensor::empty((rows, width), DType::F32, device) };
    let values = network.leaves().map(output).collect::<Result<Vec<_>>>()?;
    let mut matrices = Matrices::new(&network, &values)?;
    let count = network.layers.len() as u32;
    let mut pass = Pass { count, rows: rows as u32, epsilon: LAYER_NORM_EPSILON, ..Pass::default() };
    for (index, (layer, Node(from))) in network.layers.iter().enumerate() {
        let outputs = layer.outputs() as u32;
        let values = matrices.of_node(index + 1, outputs);
        pass.layers[index] = Layer {
            weight: address(&layer.weight, device)?,
            bias: address(&layer.bias, device)?,
            input: if *from == 0 { address(&x, device)? } else { pass.layers[from - 1].values },
            sums: if layer.is_normalised() { matrices.take(outputs) } else { values },
            values,
            inputs: layer.inputs() as u32,
            outputs,
            activation: layer.activation as u16,
            skipped: if layer.is_residual { *from as i32 - 1 } else { -1 },
            ..Layer::default()
        };
    }
    // SAFETY: the network has checked its layers' widths.
    unsafe { launch(device, "network_forward", Grid::of_blocks(rows.div_ceil(ROWS)), &pass) }?;

    let wants_input = input.track_op();
    let kept = (x, values.clone(), matrices.scratch);
    network.with_backward(input, values, move |network, given| {
        // The pass holds only their addresses.
        let (x, ..) = &kept;
        backward(network, pass, given, wants_input.then_some(x))
    })
}

/// `input` is given if its gradient is wanted.
fn backward(
    network: &Network,
    mut pass: Pass,
    given: &[Tensor],
    input: Option<&Tensor>,
) -> Result<Option<Tensor>> {
    let device = given[0].device();
    let rows = pass.rows as usize;
    let d_input = input.map(Tensor::zeros_like).transpose()?;
    let mut matrices = Matrices::new(network, given)?;
    let mut products = Vec::new();
    for (index, (layer, Node(from))) in network.layers.iter().enumerate() {
        let of_source = match from {
            0 => d_input.as_ref().map_or(Ok(0), |own| address(own, device))?,
            _ => pass.layers[from - 1].d_values,
        };
        let own = &mut pass.layers[index];
        own.d_input = of_source;
        // Layers are taken from last to first.
        own.adds_to_d_input = network.layers[index + 1..].iter().any(|(_, other)| other.0 == *from).into();
        own.d_values = matrices.of_node(index + 1, own.outputs);
        own.d_sums =
            if layer.activation == Activation::None { own.d_values } else { matrices.take(own.outputs) };

        let of_rows =
            Product { terms: pass.rows, row_stride: 1, term_stride: own.outputs, ..Product::default() };
        let of_weight =
            Product { left: own.d_sums, right: own.input, rows: own.outputs, columns: own.inputs, ..of_rows };
        let of_bias = Product { right: own.d_sums, rows: 1, columns: own.outputs, ..of_rows };
        for (weight, product) in [(&layer.weight, of_weight), (&layer.bias, of_bias)] {
            let Some(destination) = claim(weight)? else { continue };
            let out = address(&destination.view, device)?;
            if products.iter().any(|other: &Product| other.out == out) {
                bail!("the layers of a network must be different ones");
            }
            products.push(Product { out, adds: (!destination.is_blank).into(), ..product });
        }
    }
    if d_input.is_none() && products.is_empty() {
        return Ok(None);
    }
    // SAFETY: each gradient has the shape of its output, and a destination that of its weight.
    unsafe { launch(device, "network_backward", Grid::of_blocks(rows.div_ceil(ROWS)), &pass) }?;

    let mut all = Products::default();
    let mut blocks = 0;
    for (index, product) in products.into_iter().enumerate() {
        blocks += (product.rows as usize).div_ceil(ROWS) * (product.columns as usize).div_ceil(TILE_COLUMNS);
        all.products[index] = product;
        all.ends[index] = blocks as u32;
    }
    if blocks > 0 {
        // SAFETY: likewise.
        unsafe { launch(device, "products", Grid::of_blocks(blocks), &all) }?;
    }
    Ok(d_input)
}
