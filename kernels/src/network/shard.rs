//! Some rows of a batch, which one thread takes through every layer while they are in its cache.

use std::ops::Range;

use super::tree::Node;
use crate::fused::{Activation, activate, undo_activation};
use crate::linear::Linear;
use crate::product::{Matrix, Start, multiply_add, product};

/// A layer with its numbers at hand.
pub struct Layer<'a> {
    pub linear: &'a Linear,
    pub from: Node,
    /// [outputs, inputs]
    pub weight: Matrix<'a>,
    pub bias: &'a [f32],
}

pub struct Shard {
    pub rows: Range<usize>,
    /// Each node's [rows × width].
    pub values: Vec<Vec<f32>>,
    /// A normalised node's values before that. Other nodes have none.
    sums: Vec<Vec<f32>>,
}

impl Shard {
    /// `input` holds these rows.
    pub fn forward(layers: &[Layer], rows: Range<usize>, input: &[f32]) -> Self {
        let mut values = vec![input.to_vec()];
        let mut all_sums = vec![Vec::new()];
        for &Layer { linear, from: Node(from), weight, bias } in layers {
            let mut sums = product(Start::Row(bias), Matrix::new(&values[from], linear.inputs()), weight.t());
            if linear.is_residual {
                add(&mut sums, &all_sums[from]);
            }
            values.push(activate(linear.activation, linear.outputs(), &mut sums));
            all_sums.push(sums);
        }
        Self { rows, values, sums: all_sums }
    }

    /// `gradients` comes in with those of the outputs' nodes, and the others empty. It is left with the
    /// gradient of each layer's sums, and with the input's if that is wanted.
    pub fn backward(&self, layers: &[Layer], gradients: &mut [Vec<f32>], wants_input: bool) {
        for (index, &Layer { linear, from: Node(from), weight, .. }) in layers.iter().enumerate().rev() {
            let node = index + 1;
            let mut own = std::mem::take(&mut gradients[node]);
            if linear.activation != Activation::None {
                let seen = if linear.is_normalised() { &self.sums[node] } else { &self.values[node] };
                undo_activation(linear.activation, linear.outputs(), seen, &mut own);
            }
            for (later, gradient) in layers.iter().zip(&gradients[1..]) {
                if later.linear.is_residual && later.from == Node(node) {
                    add(&mut own, gradient);
                }
            }
            let of_sums = Matrix::new(&own, linear.outputs());
            if !gradients[from].is_empty() {
                multiply_add(&mut gradients[from], Start::Output, of_sums, weight);
            } else if from > 0 || wants_input {
                gradients[from] = product(Start::Zero, of_sums, weight);
            }
            gradients[node] = own;
        }
    }
}

#[multiversion::multiversion(targets("x86_64+avx512f+avx512vl", "x86_64+avx2"))]
fn add(sums: &mut [f32], values: &[f32]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
}
