//! The three networks of skills between events.

use anyhow::Result;
use candle_core::{Device, Tensor};
use candle_nn::Module;
use zpolicy_kernels::fused::Activation;
use zpolicy_kernels::{Linear, Mlp, Parameters};

use super::feasibility::Feasibility;
use super::world::World;
use crate::find_decoder;
use crate::model::{Architecture, SkillModel};
use crate::own_settings::OwnSettings;

const STOP_WIDTH: usize = 64;
const FLOW_STEPS: usize = 4;

pub struct Events {
    pub world: World,
    /// It maps noise, the normalised pose and the features to the next two windows of normalised poses.
    pub(super) flow: Box<dyn SkillModel>,
    stop: Mlp,
    pub(super) feasibility: Feasibility,
    /// The weights of the flow, the stop and the feasibility.
    pub(super) parameters: [Parameters; 3],
}

impl Events {
    /// Builds them untrained, for poses of this many `columns`.
    pub(crate) fn new(
        world: &World,
        outer: &Architecture,
        columns: usize,
        seed: u64,
        device: &Device,
    ) -> Result<Self> {
        world.check(outer.context(columns))?;
        let architecture = Architecture {
            observations: vec![String::new(); world.decoder_inputs()],
            settings: OwnSettings(
                [("cosines".into(), world.window.into()), ("flow_steps".into(), FLOW_STEPS.into())].into(),
            ),
            ..Architecture::new("flow", 2 * world.window, 0, outer.width, outer.layers)
        };
        let build = find_decoder(&architecture.decoder)?.build;
        let (of_flow, flow) = Parameters::build(seed, device, |vb| build(&architecture, columns, vb))?;
        let (of_stop, stop) = Parameters::build(seed, device, |vb| {
            let trunk = Mlp::new(world.stop_inputs(), &[STOP_WIDTH; 2], Activation::Relu, vb.pp("trunk"))?;
            Ok(trunk.then(Linear::new(STOP_WIDTH, 1, vb.pp("output"))?))
        })?;
        let (of_feasibility, feasibility) =
            Parameters::build(seed, device, |vb| Feasibility::new(world, vb))?;
        Ok(Self {
            world: world.clone(),
            flow,
            stop,
            feasibility,
            parameters: [of_flow, of_stop, of_feasibility],
        })
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = (&str, &Parameters)> {
        ["events.flow", "events.stop", "events.feasibility"].into_iter().zip(&self.parameters)
    }

    pub(super) fn device(&self) -> &Device {
        self.parameters[0].device()
    }

    /// Maps the stop's features of some rows, end to end, to [rows].
    pub(super) fn stop_log_odds(&self, features: Vec<f32>) -> Result<Tensor> {
        let features = Tensor::from_vec(features, ((), self.world.stop_inputs()), self.device())?;
        Ok(self.stop.forward(&features)?.squeeze(1)?)
    }
}
