//! The weights, inputs and results in `pytorch.safetensors`, which `scripts/reference/decoder_vectors.py` makes.

use anyhow::Result;
use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;
use zpolicy_kernels::{Parameters, State, to_host};

use crate::model::{Architecture, Segments};

const LENGTH: usize = 6;
const COLUMNS: usize = 2;

pub struct Vectors(State);

impl Vectors {
    pub fn new(decoder: &str) -> Self {
        let file = candle_core::safetensors::load_buffer(include_bytes!("pytorch.safetensors"), &Device::Cpu);
        Self(State(file.unwrap().into_iter().collect()).part(decoder))
    }

    pub fn get(&self, name: &str) -> Tensor {
        self.0.0[name].clone()
    }

    pub fn model<T>(
        &self,
        build: fn(&Architecture, usize, VarBuilder) -> Result<T>,
    ) -> Result<(Parameters, T)> {
        let architecture =
            Architecture { observations: vec!["seen".into()], ..Architecture::new("", LENGTH, 1, 16, 2) };
        let (parameters, model) = Parameters::build(0, &Device::Cpu, |vb| build(&architecture, COLUMNS, vb))?;
        parameters.load(&self.0.part("weights"))?;
        Ok((parameters, model))
    }

    pub fn segments(&self) -> Segments {
        let poses = self.get("poses");
        Segments {
            lengths: vec![LENGTH; poses.dims()[0]],
            poses,
            context: self.get("context"),
            columns: COLUMNS,
        }
    }

    pub fn check(&self, name: &str, found: &Tensor, tolerance: f32) -> Result<()> {
        let worst = to_host(&(found - self.get(name))?.abs()?.max_all()?)?[0];
        assert!(worst <= tolerance, "{name} is off by {worst}");
        Ok(())
    }

    pub fn check_loss(&self, parameters: &Parameters, loss: &Tensor) -> Result<()> {
        self.check("loss", loss, 1e-4)?;
        self.check("gradient", &parameters.gradient(loss)?, 1e-4)
    }
}
