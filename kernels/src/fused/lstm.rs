//! One LSTM layer over a sequence, with PyTorch's gate order: input, forget, candidate, output.

use candle_core::{DType, Device, Result, Tensor};

use super::{expect_shape, planes, planes_mut};
use crate::launch::{kernel, with_gradient};
use crate::math::{sigmoid, tanh};
use crate::trace::{is_tracing, layers as traced};

/// Both tensors are [batch, width]. No gradient passes through a state.
#[derive(Clone)]
pub struct LstmState {
    pub hidden: Tensor,
    pub cell: Tensor,
}

impl LstmState {
    pub fn zeros(batch: usize, width: usize, device: &Device) -> Result<Self> {
        let zeros = Tensor::zeros((batch, width), DType::F32, device)?;
        Ok(Self { hidden: zeros.clone(), cell: zeros })
    }

    /// A batch in which every row is this one's `row`.
    pub fn copies_of(&self, row: usize, count: usize) -> Result<Self> {
        let copies = |all: &Tensor| all.narrow(0, row, 1)?.repeat((count, 1));
        Ok(Self { hidden: copies(&self.hidden)?, cell: copies(&self.cell)? })
    }
}

/// `driven` [steps × batch, 4 × width] is the input's share of the gates, biases included, step by
/// step. `recurrent` is [4 × width, width]. Returns the outputs [steps × batch, width] and the
/// last state.
pub fn lstm(driven: &Tensor, recurrent: &Tensor, start: &LstmState) -> Result<(Tensor, LstmState)> {
    let (batch, width) = start.hidden.dims2()?;
    let steps = driven.dim(0)? / batch.max(1);
    expect_shape("the gates", driven, (steps * batch, 4 * width))?;
    expect_shape("the recurrent weights", recurrent, (4 * width, width))?;
    expect_shape("the cell", &start.cell, (batch, width))?;
    if is_tracing() {
        return traced::lstm(driven, recurrent, start);
    }
    let weight = recurrent.detach();
    let threads = batch * width;
    let at = move |rows: &Tensor, step: usize| rows.detach().narrow(0, step * batch, batch);

    let mut states = vec![start.clone()];
    let mut saved = Vec::new();
    for step in 0..steps {
        let LstmState { hidden, cell } = &states[step];
        let inputs = [&at(driven, step)?, &hidden.matmul(&weight.t()?)?, cell];
        let out = lstm_cell().on(threads, &inputs).sizes(&[width]).output((7, batch, width))?;
        states.push(LstmState { hidden: out.get(0)?, cell: out.get(1)? });
        saved.push(out);
    }
    let hiddens =
        |states: &[LstmState]| Tensor::cat(&states.iter().map(|state| &state.hidden).collect::<Vec<_>>(), 0);
    let outputs = hiddens(&states[1..])?;
    let last = states[steps].clone();

    let outputs = with_gradient(outputs, [driven, recurrent], move |gradient| {
        let mut later = LstmState::zeros(batch, width, gradient.device())?;
        let mut d_gates = Vec::new();
        for step in (0..steps).rev() {
            let inputs = [&saved[step], &states[step].cell, &at(gradient, step)?, &later.hidden, &later.cell];
            let out = lstm_cell_backward().on(threads, &inputs).sizes(&[width]).output((5, batch, width))?;
            let gates = out.narrow(0, 0, 4)?.reshape((batch, 4 * width))?;
            if step > 0 {
                later = LstmState { hidden: gates.matmul(&weight)?, cell: out.get(4)? };
            }
            d_gates.push(gates);
        }
        d_gates.reverse();
        let d_gates = Tensor::cat(&d_gates, 0)?;
        let d_recurrent = d_gates.t()?.matmul(&hiddens(&states[..steps])?)?;
        Ok([Some(d_gates), Some(d_recurrent)])
    })?;
    Ok((outputs, last))
}

kernel! {
    /// Writes planes of hidden, cell and tanh(cell), and then the activated gates [batch, 4 × width].
    fn lstm_cell(call, out) {
        let [driven, recurrent, previous, ..] = call.inputs;
        let [width, ..] = call.sizes;
        let (state, gates) = out.split_at_mut(3 * previous.len());
        let [hidden, cell, squashed] = planes_mut(state, previous.len());
        // tanh x = 2 sigmoid(2x) − 1, so one long loop activates all four gates, whatever the width.
        for ((gate, a), b) in gates.iter_mut().zip(driven).zip(recurrent) {
            *gate = a + b;
        }
        for candidate in gates.chunks_exact_mut(width).skip(2).step_by(4) {
            candidate.iter_mut().for_each(|value| *value *= 2.0);
        }
        for gate in gates.iter_mut() {
            *gate = sigmoid(*gate);
        }
        for (row, gates) in gates.chunks_exact_mut(4 * width).enumerate() {
            let [input, forget, candidate, output] = planes_mut(gates, width);
            let cell = &mut cell[row * width..][..width];
            let previous = &previous[row * width..][..width];
            for k in 0..width {
                candidate[k] = 2.0 * candidate[k] - 1.0;
                cell[k] = forget[k] * previous[k] + input[k] * candidate[k];
            }
            hidden[row * width..][..width].copy_from_slice(output);
        }
        for ((hidden, squashed), cell) in hidden.iter_mut().zip(squashed).zip(cell) {
            *squashed = tanh(*cell);
            *hidden *= *squashed;
        }
    }
}

kernel! {
    /// Writes the gradient of the gates [batch, 4 × width], and then that of the previous cell.
    fn lstm_cell_backward(call, out) {
        let [saved, previous, from_above, from_later, d_later_cell, _] = call.inputs;
        let [width, ..] = call.sizes;
        let plane = previous.len();
        let (d_gates, d_previous) = out.split_at_mut(4 * plane);
        let rows = d_gates.chunks_exact_mut(4 * width).zip(d_previous.chunks_exact_mut(width));
        for (row, (d_gates, d_previous)) in rows.enumerate() {
            let [input, forget, candidate, output] = planes(&saved[3 * plane + 4 * row * width..], width);
            let [d_input, d_forget, d_candidate, d_output] = planes_mut(d_gates, width);
            let [squashed, previous, from_above, from_later, d_later_cell] =
                [&saved[2 * plane..], previous, from_above, from_later, d_later_cell].map(|all| &all[row * width..][..width]);
            for k in 0..width {
                let d_hidden = from_above[k] + from_later[k];
                let d_cell = d_later_cell[k] + d_hidden * output[k] * (1.0 - squashed[k] * squashed[k]);
                d_input[k] = d_cell * candidate[k] * input[k] * (1.0 - input[k]);
                d_forget[k] = d_cell * previous[k] * forget[k] * (1.0 - forget[k]);
                d_candidate[k] = d_cell * input[k] * (1.0 - candidate[k] * candidate[k]);
                d_output[k] = d_hidden * squashed[k] * output[k] * (1.0 - output[k]);
                d_previous[k] = d_cell * forget[k];
            }
        }
    }
}
