//! A skill model, with the stop that gives its skills their lengths.

use anyhow::Result;
use candle_core::Tensor;
use candle_nn::VarBuilder;
use zpolicy_kernels::Stream;

use crate::decoders::find_decoder;
use crate::model::{Architecture, EVENTS, SegmentBatch, SkillModel, StopHead};

pub struct Coder {
    pub model: Box<dyn SkillModel>,
    /// Skills of one length have none.
    pub stop: Option<StopHead>,
}

impl Coder {
    pub fn new(architecture: &Architecture, columns: usize, vb: VarBuilder) -> Result<Self> {
        let model = (find_decoder(&architecture.decoder)?.build)(architecture, columns, vb.clone())?;
        let inputs = model.latent().size() + architecture.context(columns);
        // Skills between events have a stop of their own, which watches them as they run.
        let stop =
            (architecture.decoder != EVENTS).then(|| StopHead::new(architecture, inputs, vb.pp("stop")));
        Ok(Self { stop: stop.transpose()?.flatten(), model })
    }

    pub fn loss(&self, batch: &SegmentBatch, stream: &mut Stream) -> Result<Tensor> {
        let (loss, summary) = self.model.loss(batch, stream)?;
        let Some(stop) = &self.stop else { return Ok(loss) };
        Ok((loss + stop.loss(&summary, batch)?)?)
    }
}
