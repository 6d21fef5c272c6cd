//! The published decoder: an LSTM that is fed z at its first step and zeros after.

use anyhow::Result;
use candle_core::Tensor;
use candle_nn::{Module, VarBuilder};
use zpolicy_kernels::trace::{Traced, cat};
use zpolicy_kernels::{Linear, Lstm};

use super::DecoderEntry;
use crate::model::{Architecture, Imported, SkillModel, Vae};

/// A recurrent layer has four gates on its input and on its state.
pub const ENTRY: DecoderEntry = DecoderEntry { weights_per_layer: 8, ..DecoderEntry::new("lstm", build) };

struct LstmDecoder {
    lstm: Lstm,
    output: Linear,
    length: usize,
    z_at_every_step: bool,
}

fn build(architecture: &Architecture, columns: usize, vb: VarBuilder) -> Result<Box<dyn SkillModel>> {
    let &Architecture { length, width, layers, .. } = architecture;
    Vae::around_module(architecture, columns, vb, |inputs, vb| {
        Ok(LstmDecoder {
            lstm: Lstm::new(inputs, width, layers, vb.pp("lstm"))?,
            output: Linear::new(width, columns, vb.pp("output"))?,
            length,
            z_at_every_step: architecture.imported == Some(Imported::Lstm { z_at_every_step: true }),
        })
    })
}

impl Module for LstmDecoder {
    fn forward(&self, z: &Tensor) -> candle_core::Result<Tensor> {
        let segments = z.dim(0)?;
        let later = if self.z_at_every_step { z.clone() } else { z.zeros_like()? };
        let inputs = cat(&[vec![z], vec![&later; self.length - 1]].concat(), 0)?;
        let poses =
            self.output.forward(&self.lstm.forward(&inputs, &mut self.lstm.zero_state(segments)?)?)?;
        poses.reshaped((self.length, segments, ()))?.transposed(0, 1)?.reshaped((segments, ()))
    }
}
