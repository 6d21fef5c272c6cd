//! Takes rows by their numbers, and sums rows by theirs. Each is the other's backward pass. candle's `index_add` would
//! take a GPU through all the numbers on one thread.

use candle_core::{Device, Result, Tensor, bail};

use crate::launch::{kernel, with_gradient};

/// Returns the slices of `table` [rows, ...] at `places`, as [places, ...].
pub fn rows_at(table: &Tensor, places: &[u32]) -> Result<Tensor> {
    let rows = table.dim(0)?;
    check(places, rows)?;
    let shape = [&[places.len()], &table.dims()[1..]].concat();
    let width = shape[1..].iter().product();
    let numbers = as_bits(places.iter().copied(), table.device())?;
    let out = take_rows().on(places.len() * width, &[table, &numbers]).sizes(&[width]).output(shape)?;
    let places = places.to_vec();
    with_gradient(out, [table], move |gradient| Ok([Some(sums_at(gradient, &places, rows)?)]))
}

/// Returns [rows, ...], in which each slice of `values` [places, ...] is added at its place, in their order.
pub fn sums_at(values: &Tensor, places: &[u32], rows: usize) -> Result<Tensor> {
    check(places, rows)?;
    if values.dim(0)? != places.len() {
        bail!("{:?} cannot be added at {} places", values.shape(), places.len());
    }
    // A counting sort lists each row's terms together, so that no two threads write one sum.
    let mut starts = vec![0_u32; rows + 1];
    places.iter().for_each(|&place| starts[place as usize] += 1);
    (1..=rows).for_each(|row| starts[row] += starts[row - 1]);
    let mut terms = vec![0; places.len()];
    for (term, &place) in places.iter().enumerate().rev() {
        starts[place as usize] -= 1;
        terms[starts[place as usize] as usize] = term as u32;
    }
    let lists = as_bits(starts.into_iter().chain(terms), values.device())?;
    let shape = [&[rows], &values.dims()[1..]].concat();
    let width = shape[1..].iter().product();
    let out = sum_rows().on(rows * width, &[values, &lists]).sizes(&[width, rows]).output(shape)?;
    let places = places.to_vec();
    with_gradient(out, [values], move |gradient| Ok([Some(rows_at(gradient, &places)?)]))
}

fn check(places: &[u32], rows: usize) -> Result<()> {
    match places.iter().max() {
        Some(&last) if last as usize >= rows => bail!("there is no row {last} among {rows}"),
        _ => Ok(()),
    }
}

/// Kernels take only `f32`, so whole numbers travel as its bits.
fn as_bits(numbers: impl Iterator<Item = u32>, device: &Device) -> Result<Tensor> {
    Tensor::from_iter(numbers.map(f32::from_bits), device)
}

kernel! {
    fn take_rows(call, out) {
        let [table, places, ..] = call.inputs;
        let width = call.sizes[0];
        for (out, place) in out.chunks_exact_mut(width).zip(places) {
            out.iter_mut().zip(&table[place.to_bits() as usize * width..]).for_each(|(out, value)| *out = *value);
        }
    }
}

kernel! {
    fn sum_rows(call, out) {
        let [width, rows, ..] = call.sizes;
        let (starts, terms) = call.inputs[1].split_at(rows + 1);
        for (out, ends) in out.chunks_exact_mut(width).zip(starts.windows(2)) {
            for term in &terms[ends[0].to_bits() as usize..ends[1].to_bits() as usize] {
                let values = &call.inputs[0][term.to_bits() as usize * width..];
                out.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
            }
        }
    }
}
