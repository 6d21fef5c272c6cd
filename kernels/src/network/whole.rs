//! A network on the CPU. Threads meet once in the forward pass and twice in the backward pass: they share
//! out the batch's rows, and then the rows of the weights' gradients.

use std::ops::Range;

use candle_core::{Device, Result, Tensor, bail};
use rayon::prelude::*;

use super::shard::{Layer, Shard};
use super::tree::{Network, Node};
use crate::fused::add_column_sums;
use crate::launch::{Destination, Held, claim, with_values_mut};
use crate::product::{Matrix, Start, multiply_add, shards, split_rows};

pub fn run(network: Network, input: &Tensor) -> Result<Vec<Tensor>> {
    let (rows, inputs) = input.dims2()?;
    let x = input.detach().contiguous()?;
    let work = network.layers.iter().map(|(layer, _)| layer.weight.elem_count()).sum();
    let held = Held::new(&x);
    let x = held.values()?;
    let shards: Vec<_> = with_layers(&network, |layers| {
        let forward = |rows: Range<usize>| Shard::forward(layers, rows.clone(), &x[scaled(&rows, inputs)]);
        shards(rows, work).into_par_iter().map(forward).collect()
    })?;

    let output = |(node, width): (usize, usize)| {
        let parts = Vec::from_iter(shards.iter().map(|shard| &shard.values[node][..]));
        Tensor::from_vec(parts.concat(), (rows, width), &Device::Cpu)
    };
    let values = network.leaves().map(output).collect::<Result<_>>()?;
    let wants_input = input.track_op();
    network.with_backward(input, values, move |network, given| backward(network, &shards, given, wants_input))
}

fn scaled(rows: &Range<usize>, width: usize) -> Range<usize> {
    rows.start * width..rows.end * width
}

fn with_layers<T>(network: &Network, work: impl FnOnce(&[Layer]) -> T) -> Result<T> {
    let held =
        Vec::from_iter(network.layers.iter().map(|(layer, _)| [&layer.weight, &layer.bias].map(Held::new)));
    let mut layers = Vec::new();
    for ((linear, from), [weight, bias]) in network.layers.iter().zip(&held) {
        let weight = Matrix::new(weight.values()?, linear.inputs());
        layers.push(Layer { linear, from: *from, weight, bias: bias.values()? });
    }
    Ok(work(&layers))
}

/// Writes the weights' gradients to their destinations, and returns the input's.
fn backward(
    network: &Network,
    shards: &[Shard],
    given: &[Tensor],
    wants_input: bool,
) -> Result<Option<Tensor>> {
    let mut wanted = Vec::new();
    for (index, (layer, _)) in network.layers.iter().enumerate() {
        wanted.extend(claim(&layer.weight)?.map(|destination| (Part::Weight, index, destination)));
        wanted.extend(claim(&layer.bias)?.map(|destination| (Part::Bias, index, destination)));
    }
    if wanted.is_empty() && !wants_input {
        return Ok(None);
    }
    let held = Vec::from_iter(given.iter().map(Held::new));
    let rows = shards[shards.len() - 1].rows.end;
    let given = held.iter().map(Held::values).collect::<Result<Vec<_>>>()?;
    let gradients: Vec<_> = with_layers(network, |layers| {
        let backward = |shard: &Shard| {
            let mut gradients = vec![Vec::new(); layers.len() + 1];
            for ((node, width), given) in network.leaves().zip(&given) {
                gradients[node] = given[scaled(&shard.rows, width)].to_vec();
            }
            shard.backward(layers, &mut gradients, wants_input);
            gradients
        };
        shards.par_iter().map(backward).collect()
    })?;
    add_weight_gradients(network, shards, &gradients, wanted)?;
    let of_input = || Vec::from_iter(gradients.iter().map(|nodes| &nodes[0][..])).concat();
    wants_input.then(|| Tensor::from_vec(of_input(), (rows, ()), &Device::Cpu)).transpose()
}

#[derive(Clone, Copy)]
enum Part {
    Weight,
    Bias,
}

/// Each number sums the batch's rows in their order, wherever the shards begin. `wanted` names each
/// part's layer by its index.
fn add_weight_gradients(
    network: &Network,
    shards: &[Shard],
    gradients: &[Vec<Vec<f32>>],
    mut wanted: Vec<(Part, usize, Destination)>,
) -> Result<()> {
    let place = |destination: &Destination| destination.view.layout().start_offset();
    wanted.sort_by_key(|(_, _, destination)| place(destination));
    let Some((_, _, first)) = wanted.first() else { return Ok(()) };
    if wanted
        .windows(2)
        .any(|pair| pair[0].2.vector != pair[1].2.vector || place(&pair[0].2) == place(&pair[1].2))
    {
        bail!("the layers of a network must be different ones, of one set of parameters");
    }
    let rows = shards[shards.len() - 1].rows.end;
    with_values_mut(&first.view, |mut rest, _| {
        let mut jobs = Vec::new();
        let mut done = 0;
        for &(part, index, ref destination) in &wanted {
            let gap = place(destination) - done;
            let size = destination.view.elem_count();
            let own = &mut rest.split_off_mut(..gap + size).expect("it is part of the vector")[gap..];
            let inputs = network.layers[index].0.inputs();
            let pieces = match part {
                Part::Weight => split_rows(own, inputs, rows * inputs),
                Part::Bias => vec![(0..size, own)],
            };
            jobs.extend(pieces.into_iter().map(|piece| (part, index, destination.is_blank, piece)));
            done += gap + size;
        }
        // A network too small for shards is too small for this to be shared.
        let job_size = if shards.len() == 1 { jobs.len() } else { 1 };
        jobs.into_par_iter().with_min_len(job_size).with_max_len(job_size).for_each(
            |(part, index, is_blank, (units, out))| {
                if is_blank && matches!(part, Part::Bias) {
                    out.fill(0.0);
                }
                let (layer, Node(from)) = &network.layers[index];
                for (shard, gradients) in shards.iter().zip(gradients) {
                    let of_sums = &gradients[index + 1];
                    let inputs = &shard.values[*from];
                    match part {
                        Part::Weight => multiply_add(
                            out,
                            if is_blank && shard.rows.start == 0 { Start::Zero } else { Start::Output },
                            Matrix::new(of_sums, layer.outputs()).t().rows(units.clone()),
                            Matrix::new(inputs, layer.inputs()),
                        ),
                        Part::Bias => add_column_sums(out, of_sums),
                    }
                }
            },
        );
    })
}
